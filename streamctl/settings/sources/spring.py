"""What Spring Boot and Spring Cloud Stream's binder would hand to Kafka Streams."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final

from streamctl.errors import UsageError
from streamctl.settings.sources.documents import Document
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.scope import Scope, Settings, as_variable, other_profile_files, profile_files, variables
from streamctl.settings.sources.spring_binder import BINDER, STREAMS, binder_brokers, binding_defaults, named_binders
from streamctl.settings.sources.spring_security import jaas_settings, ssl_settings, with_paths
from streamctl.settings.sources.unread import setting_meant_by
from streamctl.settings.uses import SPRING_CLEANUP, is_for_registry, is_used

_SERVERS = "bootstrap.servers"
_CLIENT = {"bootstrap-servers": _SERVERS, "client-id": "client.id", "security.protocol": "security.protocol"}
_CONSUMER = {"auto-offset-reset": "auto.offset.reset", "isolation-level": "isolation.level"}
_ID = {"application-id": "application.id"}

ACTIVE: Final = "spring.profiles.active"

_CONDITIONS = ("spring.config.activate.on-profile", "spring.profiles")
_PLATFORM = "spring.config.activate.on-cloud-platform"
_VARIABLE = re.compile(r"SPRING_[A-Z0-9_]+")
"""As in a file that a container takes its environment from."""


def spring_settings(scope: Scope) -> Settings:
    """Each layer overrides those before it."""
    for_consumers = scope.under(f"{BINDER}.consumer-properties")
    layers = [
        scope.fallbacks("spring.application.name", "spring.config.import"),
        scope.plain(),
        {name: entry for name, entry in for_consumers.items() if is_for_registry(name)},
        jaas_settings(scope, "spring.kafka.jaas", scope.get("spring.kafka.jaas.enabled")),
        jaas_settings(scope, f"{BINDER}.jaas", scope.get(f"{BINDER}.jaas.login-module")),
        _boot(scope),
        scope.renamed(BINDER, _ID),
        scope.under(f"{BINDER}.configuration"),
        binding_defaults(scope),
        {name: entry for name in SPRING_CLEANUP if (entry := scope.get(name))},
        named_binders(scope),
    ]
    settings = {name: entry for layer in layers for name, entry in layer.items()}
    return with_paths(settings | _binder_consumer_settings(scope, settings))


def _boot(scope: Scope) -> Settings:
    own = scope.renamed("spring.kafka.streams", _ID | {"state-dir": "state.dir"})
    settings = _client(scope, "spring.kafka") | own | _client(scope, "spring.kafka.streams")
    if "application.id" in settings and "application.id" not in own:
        settings |= scope.renamed("spring.application", {"name": "application.id"})
    return settings | _servers(scope, settings.get(_SERVERS))


def _servers(scope: Scope, found: Entry | None) -> Settings:
    brokers = binder_brokers(scope)
    if found is None or (brokers and found.value == "localhost:9092"):
        return brokers  # The binder takes Boot's default for no choice at all.
    named = scope.get("spring.kafka.streams.bootstrap-servers") or scope.get("spring.kafka.bootstrap-servers")
    if named and _addresses(named) != _addresses(found) and not scope.under(STREAMS):
        problem = f"Spring Boot 2 uses it, but Spring Boot 3.2 and later use {named.name} ({named.source})"
        return {_SERVERS: found.failing(f"{problem}, so choose the cluster with --bootstrap-server")}
    return {}


def _addresses(entry: Entry) -> set[str]:
    return {each.strip() for each in entry.value.split(",")}


def _binder_consumer_settings(scope: Scope, common: Settings) -> Settings:
    """The binder gives them Boot's consumer settings too. What -X sets still holds for every client."""
    if not scope.under(STREAMS):
        return {}
    default = Entry("spring.kafka.consumer.isolation-level", "read_uncommitted", "Spring Boot's default")
    layers = [
        {"isolation.level": default} if "isolation.level" in common else {},
        _client(scope, "spring.kafka"),
        scope.renamed("spring.kafka.consumer", _CONSUMER),
        _client(scope, "spring.kafka.consumer"),
        scope.under(f"{BINDER}.configuration"),
        scope.under(f"{BINDER}.consumer-properties"),
    ]
    settings = {name: entry for layer in layers for name, entry in layer.items()}
    return {
        prefixed: entry
        for name, entry in settings.items()
        if is_used(prefixed := f"consumer.{name.removeprefix('consumer.')}")
        and entry != common.get(name)
        and not scope.assigned(name)
    }


def _client(scope: Scope, prefix: str) -> Settings:
    return scope.renamed(prefix, _CLIENT) | ssl_settings(scope, prefix) | scope.under(f"{prefix}.properties")


def spring_scope(file: Path | None, documents: Sequence[Document], given: Document) -> tuple[Scope, list[str]]:
    documents = [[as_variable(each) if _VARIABLE.fullmatch(each.name) else each for each in one] for one in documents]
    above = [variables("SPRING_"), given]
    unconditional = [each for each in documents if not any(map(Scope([each]).get, (*_CONDITIONS, _PLATFORM)))]
    profiles = _profiles(Scope([*unconditional, *above]))
    every = [*documents, *(profile_files(file, profiles) if file else [])]
    return Scope([*(each for each in every if _is_active(Scope([each]), profiles)), *above]), profiles


def set_by_other_profiles(file: Path, documents: Sequence[Document], profiles: Sequence[str]) -> Settings:
    others = [each for each in documents if not _is_active(Scope([each]), profiles)]
    entries = [entry for document in (*others, *other_profile_files(file, profiles)) for entry in document]
    return {name: entry for entry in entries if (name := setting_meant_by(entry.name))}


def _profiles(scope: Scope) -> list[str]:
    waiting = [*scope.words("spring.profiles.include"), *scope.words(ACTIVE)]
    waiting = waiting or scope.words("spring.profiles.default") or ["default"]
    profiles: list[str] = []
    while waiting:
        if (profile := waiting.pop(0)) not in profiles:
            profiles.append(profile)
            waiting[:0] = scope.words(f"spring.profiles.group.{profile}")
    return profiles


def _is_active(document: Scope, profiles: Collection[str]) -> bool:
    platform = "kubernetes" if {"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"} <= set(os.environ) else "none"
    if document.text(_PLATFORM).lower() not in ("", platform):
        return False
    conditions = [word for name in _CONDITIONS for word in document.words(name)]
    return not conditions or any(matches(condition, profiles) for condition in conditions)


def matches(expression: str, profiles: Collection[str]) -> bool:
    """As in `prod & !(eu | us)`. Spring does not let & and | be mixed without brackets."""
    text = re.sub(r"[^\s!&|()]+", lambda name: "1" if name[0] in profiles else "0", expression)
    text, before = "(" + "".join(text.split()) + ")", ""
    while text != before and len(text) < 1000:
        before, text = text, text.replace("!0", "1").replace("!1", "0")
        text = re.sub(r"\([01](&[01])*\)", lambda group: "0" if "0" in group[0] else "1", text)
        text = re.sub(r"\([01](\|[01])+\)", lambda group: "1" if "1" in group[0] else "0", text)
    if text not in ("0", "1"):
        raise UsageError(f"{_CONDITIONS[0]} is malformed: {expression[:80]!r}.", "Write it as in a & (b | !c).")
    return text == "1"
