"""Settings from a file and from -X, which flags and variables then override."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from streamctl.errors import UsageError
from streamctl.settings.connection import DEFAULT_HEARTBEAT, Connection
from streamctl.settings.masking import masking_errors, shown_value
from streamctl.settings.registry import RegistryAddress
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.resolution import Resolution, id_of, resolve
from streamctl.settings.uses import TOPIC_PREFIX, is_for_cluster, is_for_registry, is_used, security_layer_of

AT_LEAST_ONCE = "at_least_once"
_NAMES = (AT_LEAST_ONCE, "exactly_once", "exactly_once_beta", "exactly_once_v2")


@dataclass(frozen=True)
class Guarantee:
    written: str
    """As the flag or the settings spell it. Streams itself accepts only the spelling of `name`."""
    is_stated: bool
    """False for a default, which the application's code, variables or profile may replace."""

    def __post_init__(self) -> None:
        if self.name not in _NAMES:
            raise UsageError(
                f"{self.written!r} is not a processing guarantee.", "Choose at_least_once or exactly_once_v2."
            )

    @property
    def name(self) -> str:
        return self.written.strip().lower().replace("-", "_")

    @property
    def is_exactly_once(self) -> bool:
        return self.name != AT_LEAST_ONCE


class _Values(Mapping[str, str]):
    """Lists the settings that have a value. Asking for one that could not be resolved is an error."""

    def __init__(self, settings: Mapping[str, Entry]) -> None:
        self._settings = settings

    def __getitem__(self, name: str) -> str:
        if (entry := self._settings[name]).problem:
            raise entry.error(name)
        return entry.value

    def __iter__(self) -> Iterator[str]:
        return (name for name, entry in self._settings.items() if not entry.problem)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True)
class Properties:
    resolution: Resolution = field(repr=False)

    @classmethod
    def load(cls, file: Path | None, assignments: Sequence[str] = (), application_id: str | None = None) -> Self:
        """`application_id` chooses among the applications of a file that has several."""
        return cls(resolve(file, parse_assignments(assignments, "--command-property"), application_id, is_used))

    @property
    def values(self) -> Mapping[str, str]:
        """By Kafka's names, with Streams' prefixes still on."""
        return _Values(self.resolution.settings)

    def connection(self, servers: str | None, timeout: float, max_rate: int | None = None) -> Connection | None:
        if not (servers := servers or self.values.get("bootstrap.servers")):
            return None
        self._require(lambda name: is_for_cluster(name) and self._is_switched_on(security_layer_of(name)))
        with self.masking_errors():
            return Connection(servers, dict(self.values), timeout, max_rate)

    def registry(self, flag: str | None, timeout: float) -> RegistryAddress | None:
        if not (flag or self.values.get("schema.registry.url")):
            return None
        inherits = any(
            name.endswith("credentials.source") and value.upper().endswith("_INHERIT")
            for name, value in self.values.items()
        )
        self._require(lambda name: name.startswith("sasl.") and inherits)
        self._require(lambda name: is_for_registry(name) and name != "schema.registry.url")
        with self.masking_errors():
            return RegistryAddress.from_properties(flag, dict(self.values), timeout)

    def masking_errors(self) -> AbstractContextManager[None]:
        return masking_errors({name: entry for name, entry in self.resolution.settings.items() if is_used(name)})

    def application_id(self, flag: str | None, *, names_topics: bool = True) -> str | None:
        """`names_topics` is False where the command takes no topic's name from the id."""
        chosen = self._chosen_id(flag)
        if names_topics and (prefix := self.values.get(TOPIC_PREFIX)) and prefix != chosen:
            raise UsageError(
                f"{TOPIC_PREFIX} ({self.resolution.settings[TOPIC_PREFIX].source}) gives the internal topics a prefix "
                "other than the application id. streamctl finds internal topics by the id, and so would miss these.",
                "You can still read this application's local state, with `streamctl inspect-store`.",
            )
        return chosen

    def _chosen_id(self, flag: str | None) -> str | None:
        applications = self.resolution.applications
        if flag is None and applications:
            ids = [each["application.id"] for each in applications if id_of(each)]
            names = ", ".join(dict.fromkeys(shown_value("application.id", entry) for entry in ids))
            raise UsageError(
                f"The settings file describes several applications: {names or 'unnamed'}.",
                "Choose one with --application-id.",
            )
        own = {name for each in applications if id_of(each) == flag for name in each if is_used(name)}
        if own := own - {"application.id"}:
            raise UsageError(
                f"In the settings file, application {flag} has its own {', '.join(sorted(own))}.",
                f"Pass -X application.id={flag}, so that streamctl uses that application's settings.",
            )
        return flag if flag is not None else self.values.get("application.id")

    def state_dir(self, flag: Path | None) -> Path | None:
        if flag:
            return flag
        written = self.values.get("state.dir")
        return Path(written) if written else None

    def consumer(self, name: str) -> str | None:
        """A setting as Streams' main consumer has it."""
        names = [prefix + name for prefix in ("main.consumer.", "consumer.", "")]
        return next((self.values[each] for each in names if each in self.values), None)

    @property
    def heartbeat(self) -> float:
        """In seconds."""
        text = self.consumer("heartbeat.interval.ms")
        if text is None:
            return DEFAULT_HEARTBEAT
        if not (text.isascii() and text.isdecimal() and len(text) <= 10):
            with self.masking_errors():
                raise UsageError(f"heartbeat.interval.ms is {text!r}, and must be a number of milliseconds.")
        return int(text) / 1000

    def guarantee(self, flag: str | None = None) -> Guarantee | None:
        """None if nothing tells. Streams' default is assumed only of settings that name an application."""
        if flag is not None:
            return Guarantee(flag, is_stated=True)
        if entry := self.resolution.settings.get("processing.guarantee"):
            varies = entry.unset or (entry.source != "-X" and "processing.guarantee" in self.resolution.by_profile)
            with self.masking_errors():
                return Guarantee(self.values["processing.guarantee"], is_stated=not varies)
        is_own_file = "application.id" in self.resolution.settings or self.resolution.applications
        return Guarantee(AT_LEAST_ONCE, is_stated=False) if is_own_file else None

    def states_at_least_once(self, flag: str | None = None, *, unreadable_ok: bool = False) -> bool:
        """For what changes state: an assumed guarantee is not enough to trust a store that was left open."""
        try:
            guarantee = self.guarantee(flag)
        except UsageError:
            if unreadable_ok:
                return False
            raise
        return guarantee is not None and guarantee.is_stated and not guarantee.is_exactly_once

    @property
    def transactional_stores(self) -> bool:
        return self.values.get("enable.transactional.statestores", "").lower() == "true"

    def _require(self, is_needed: Callable[[str], bool]) -> None:
        for name, entry in self.resolution.settings.items():
            if entry.problem and is_needed(name):
                raise entry.error(name)

    def _is_switched_on(self, layer: str | None) -> bool:
        """Only a protocol that is spelled out switches a layer off."""
        protocols = [value.upper() for name, value in self.values.items() if name.endswith("security.protocol")]
        return layer is None or not protocols or any(layer in protocol for protocol in protocols)


def parse_assignments(assignments: Sequence[str], flag: str) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            # The text is not repeated, as it may be a password whose name was forgotten.
            raise UsageError(f"A value of {flag} is not of the form name=value.")
        values[name.strip()] = value
    return values
