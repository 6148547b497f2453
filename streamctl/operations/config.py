"""The settings in force, where each comes from, and whether they reach the cluster and the registry."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from streamctl.errors import StreamctlError, UsageError
from streamctl.model.units import counted
from streamctl.operations.sources import open_cluster
from streamctl.settings.connection import Connection
from streamctl.settings.masking import shown_name, shown_value
from streamctl.settings.properties import Properties
from streamctl.settings.registry import RegistryAddress
from streamctl.settings.sources.entries import Entry
from streamctl.settings.uses import is_used

_DEFAULTS = {"security.protocol": "PLAINTEXT", "client.id": "streamctl"}


@dataclass(frozen=True)
class Setting:
    name: str
    value: str | None
    """Masked, if it could be a secret."""
    source: str
    written_as: str | None
    through: tuple[str, ...]
    problem: str | None


@dataclass(frozen=True)
class Ignored:
    name: str
    source: str
    reason: str


@dataclass(frozen=True)
class Check:
    service: str
    answer: str
    failure: StreamctlError | None = None


def effective_settings(properties: Properties, flags: Mapping[str, Entry]) -> list[Setting]:
    return [
        Setting(
            name,
            None if entry.problem else shown_value(name, entry),
            entry.source,
            None if entry.name == name else entry.name,
            entry.through,
            entry.problem,
        )
        for name, entry in sorted(_in_force(properties, flags).items())
    ]


def ignored_settings(properties: Properties, flags: Mapping[str, Entry]) -> list[Ignored]:
    """Names only, since nothing tells which of their values are secrets."""
    resolution, in_force = properties.resolution, _in_force(properties, flags)
    taken = {place for entry in in_force.values() for place in _places(entry)}
    referred = {source for entry in in_force.values() for source in entry.refers_to} - {"-X"}
    overridden = {
        place for name in flags if name in resolution.settings for place in _places(resolution.settings[name])
    }
    return [
        Ignored(
            shown_name(entry),
            entry.source,
            "overridden" if entry.name in in_force or place in overridden else "not used",
        )
        for entry in resolution.written
        if (place := (entry.name, entry.source)) not in taken
        and entry.source not in referred
        and not entry.name.startswith(("spring.profiles.", "spring.config.activate.", "quarkus.profile"))
    ]


def check_services(
    properties: Properties, connection: Connection | None, registry: RegistryAddress | None
) -> list[Check]:
    """The registry is tried even if the cluster fails, so that one run tells all."""
    if connection is None:
        raise UsageError(
            "--check has no cluster to connect to.", "Pass --bootstrap-server HOST:PORT, or set bootstrap.servers."
        )
    checks = [_attempt("cluster", properties, lambda: _ask_cluster(connection))]
    if registry:
        checks.append(_attempt("registry", properties, lambda: _ask_registry(registry)))
    return checks


def _in_force(properties: Properties, flags: Mapping[str, Entry]) -> dict[str, Entry]:
    defaults = {name: Entry(name, value, "default") for name, value in _DEFAULTS.items()}
    return (
        defaults
        | {name: entry for name, entry in properties.resolution.settings.items() if is_used(name)}
        | dict(flags)
    )


def _places(entry: Entry) -> Iterator[tuple[str, str]]:
    yield entry.name, entry.source
    for part in entry.parts:
        yield from _places(part)


def _attempt(service: str, properties: Properties, ask: Callable[[], str]) -> Check:
    try:
        with properties.masking_errors():
            return Check(service, ask())
    except StreamctlError as error:
        return Check(service, error.message, error)


def _ask_cluster(connection: Connection) -> str:
    with open_cluster(connection) as cluster:
        return f"Cluster {cluster.cluster_id()} shows {counted(len(cluster.topics()), 'topic')}."


def _ask_registry(address: RegistryAddress) -> str:
    from streamctl.registry.client import Registry

    return f"The registry shows {counted(len(Registry(address).subjects()), 'subject')}."
