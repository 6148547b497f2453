"""Spring Cloud Stream's binder for Kafka Streams: its brokers, its functions and their bindings."""

import re
from dataclasses import replace
from typing import Final

from streamctl.settings.sources.entries import relaxed_name
from streamctl.settings.sources.scope import Scope, Settings
from streamctl.settings.sources.spring_security import with_paths
from streamctl.settings.sources.unread import setting_meant_by
from streamctl.settings.uses import is_used

STREAMS: Final = "spring.cloud.stream.kafka.streams"
BINDER: Final = f"{STREAMS}.binder"

_OWN = re.compile(r"application[-_.]?id|configuration\.(?P<name>.+)", re.IGNORECASE)
_INPUT = re.compile(r"(?P<function>.+)[-_.]in[-_.]?(?P<index>[0-9]+)")


def binder_brokers(scope: Scope) -> Settings:
    return _brokers(scope, "spring.cloud.stream.kafka.binder") | _brokers(scope, BINDER)


def binding_defaults(scope: Scope) -> Settings:
    """They hold for every binding, and so override what a function has of its own."""
    return _own(scope.under(f"{STREAMS}.default.consumer"))


def spring_functions(scope: Scope) -> list[Settings]:
    """The binder runs each function as an application of its own. These are the settings that only it has."""
    functions: dict[str, Settings] = {}
    for rest, entry in scope.under(f"{BINDER}.functions").items():
        function, _, name = rest.partition(".")
        functions.setdefault(relaxed_name(function), {})[name] = entry
    bindings: dict[str, Settings] = {}
    renamed = scope.under("spring.cloud.stream.function.bindings")
    inputs = {relaxed_name(entry.value): name for name, entry in renamed.items()}
    for rest, entry in scope.under(f"{STREAMS}.bindings").items():
        binding, _, name = rest.partition(".consumer.")
        found = _INPUT.fullmatch(inputs.get(relaxed_name(binding), binding))
        # Only a function's first input configures the application.
        if found is None or found["index"] == "0":
            bindings.setdefault(relaxed_name(found["function"] if found else binding), {})[name] = entry
    defaults = scope.under(f"{STREAMS}.default.consumer")
    return [
        with_paths(_own(functions.get(name, {})) | _own(defaults | bindings.get(name, {})))
        for name in functions | bindings
        if _own(functions.get(name, {})) or any(map(is_used, _own(bindings.get(name, {}))))
    ]


def named_binders(scope: Scope) -> Settings:
    """What stands in the environment of one overrides the rest of the file."""
    unread: Settings = {}
    for rest, entry in scope.under("spring.cloud.stream.binders").items():
        if re.search(r"\.environment\.spring\.(kafka|cloud\.stream\.kafka\.streams)\.", rest):
            failing = entry.failing("streamctl does not read the environment of a named binder")
            names = ("bootstrap.servers", "security.protocol", setting_meant_by(rest))
            unread = dict.fromkeys(filter(None, names), failing) | unread
    return unread


def _own(written: Settings) -> Settings:
    """Of a function or a binding. Its application-id beats one in its configuration."""
    found = [(match, entry) for name, entry in written.items() if (match := _OWN.fullmatch(name))]
    found.sort(key=lambda each: each[0]["name"] is None)
    return {match["name"] or "application.id": entry for match, entry in found}


def _brokers(scope: Scope, prefix: str) -> Settings:
    brokers, port = scope.get(f"{prefix}.brokers"), scope.get(f"{prefix}.default-broker-port")
    if brokers and port and not brokers.problem:
        hosts = [host.strip() for host in brokers.value.split(",")]
        value = ",".join(host if re.search(r":[0-9]+$", host) else f"{host}:{port.value}" for host in hosts)
        brokers = port if port.problem else replace(brokers, value=value, parts=(*brokers.parts, port))
    return {"bootstrap.servers": brokers} if brokers else {}
