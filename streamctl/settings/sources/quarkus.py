"""What Quarkus would hand to Kafka Streams."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.settings.sources.documents import Document
from streamctl.settings.sources.scope import Scope, Settings, as_path, profile_files, variables

_STREAMS = "quarkus.kafka-streams"


def quarkus_scope(file: Path | None, documents: Sequence[Document], given: Document) -> tuple[Scope, list[str]]:
    above = [variables("QUARKUS_", "KAFKA_"), given]
    plain = Scope([*documents, *above])
    profiles = [*plain.words("quarkus.config.profile.parent"), *(plain.words("quarkus.profile") or ["prod"])]
    layers = [*documents, *(profile_files(file, profiles) if file else []), *above]
    return Scope(each for layer in layers for each in _by_profile(layer, profiles)), profiles


def _by_profile(document: Document, profiles: Sequence[str]) -> list[Document]:
    """The entries of every profile, and then those of each active one, as in %prod,test.name."""
    layers = [[entry for entry in document if not entry.name.startswith("%")]]
    marked = [(entry, *entry.name[1:].partition(".")) for entry in document if entry.name.startswith("%")]
    for profile in profiles:
        active = [(names.split(","), replace(entry, name=name, parts=(entry,))) for entry, names, _, name in marked]
        # An entry for this profile alone beats one that it shares.
        layers += [[entry for names, entry in sorted(active, key=lambda each: -len(each[0])) if profile in names]]
    return layers


def quarkus_settings(scope: Scope) -> Settings:
    """Each layer overrides those before it."""
    # Quarkus spells Kafka's names with dashes, as in sasl.jaas-config.
    own = {name.replace("-", "."): entry for name, entry in scope.under(_STREAMS).items()}
    layers = [
        scope.fallbacks("quarkus.application.name", "quarkus.config.locations"),
        scope.plain(),
        scope.under("kafka"),
        scope.under("kafka-streams"),
        own,
    ]
    # To Quarkus, an empty value is an absent one.
    settings = {name: entry for layer in layers for name, entry in layer.items() if entry.value or entry.problem}
    if registry := settings.pop("tls-configuration-name", None) or settings.pop("tls.configuration.name", None):
        settings["ssl.truststore.location"] = registry.failing("streamctl does not read Quarkus' TLS registry")
    return {name: as_path(entry) if name.endswith("store.location") else entry for name, entry in settings.items()}
