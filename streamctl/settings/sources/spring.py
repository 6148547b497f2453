"""What Spring Boot and Spring Cloud Stream's binder would hand to Kafka Streams."""

import re
from dataclasses import replace

from streamctl.settings.sources.scope import Scope, Settings, squashed
from streamctl.settings.sources.spring_security import jaas_settings, ssl_settings, with_paths
from streamctl.settings.uses import SPRING_CLEANUP

_BINDER = "spring.cloud.stream.kafka.streams.binder"
_BINDINGS = "spring.cloud.stream.kafka.streams.bindings"
_CLIENT = {"bootstrap-servers": "bootstrap.servers", "client-id": "client.id", "security.protocol": "security.protocol"}
_ID = {"application-id": "application.id"}


def spring_settings(scope: Scope) -> Settings:
    """Each layer overrides those before it."""
    layers = [
        scope.unfollowed("spring.config.import"),
        scope.renamed("spring.application", {"name": "application.id"}),
        scope.plain(),
        _brokers(scope, "spring.cloud.stream.kafka.binder"),
        _brokers(scope, _BINDER),
        jaas_settings(scope, "spring.kafka.jaas", scope.get("spring.kafka.jaas.enabled")),
        jaas_settings(scope, f"{_BINDER}.jaas", scope.get(f"{_BINDER}.jaas.login-module")),
        _client(scope, "spring.kafka"),
        scope.renamed("spring.kafka.streams", _ID | {"state-dir": "state.dir"}),
        _client(scope, "spring.kafka.streams"),
        scope.renamed(_BINDER, _ID),
        scope.under(f"{_BINDER}.consumer-properties"),
        scope.under(f"{_BINDER}.configuration"),
        {name: entry for name in SPRING_CLEANUP if (entry := scope.get(name))},
        _named_binders(scope),
    ]
    return with_paths({name: entry for layer in layers for name, entry in layer.items()})


def spring_functions(scope: Scope) -> list[Settings]:
    """The binder runs each function as an application of its own. These are the settings that only it has."""
    functions: dict[str, Settings] = {}
    for rest, entry in scope.under(f"{_BINDER}.functions").items():
        function, _, name = rest.partition(".")
        if squashed(name) == "applicationid":
            functions.setdefault(squashed(function), {})["application.id"] = entry
        elif name.startswith("configuration."):
            functions.setdefault(squashed(function), {})[name.removeprefix("configuration.")] = entry
    for rest, entry in scope.under(_BINDINGS).items():
        binding, _, name = rest.partition(".")
        if squashed(name) == "consumerapplicationid":
            functions.setdefault(squashed(re.sub(r"-in-[0-9]+$", "", binding)), {})["application.id"] = entry
    return [with_paths(settings) for settings in functions.values()]


def _client(scope: Scope, prefix: str) -> Settings:
    return scope.renamed(prefix, _CLIENT) | ssl_settings(scope, prefix) | scope.under(f"{prefix}.properties")


def _brokers(scope: Scope, prefix: str) -> Settings:
    brokers, port = scope.get(f"{prefix}.brokers"), scope.get(f"{prefix}.default-broker-port")
    if brokers and port and not brokers.problem:
        hosts = [host.strip() for host in brokers.value.split(",")]
        value = ",".join(host if re.search(r":[0-9]+$", host) else f"{host}:{port.value}" for host in hosts)
        brokers = port if port.problem else replace(brokers, value=value, parts=(*brokers.parts, port))
    return {"bootstrap.servers": brokers} if brokers else {}


def _named_binders(scope: Scope) -> Settings:
    for rest, entry in scope.under("spring.cloud.stream.binders").items():
        if re.search(r"\.environment\.spring\.(kafka|cloud\.stream\.kafka\.streams)\.", rest):
            failing = entry.failing("a named binder's own environment is not read")
            return {"bootstrap.servers": failing, "security.protocol": failing}
    return {}
