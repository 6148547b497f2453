"""Settings from a properties file and from -X, which flags and variables then override."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from streamctl.errors import UsageError
from streamctl.settings.connection import DEFAULT_HEARTBEAT, Connection
from streamctl.settings.files import read_text
from streamctl.settings.registry import RegistryAddress

_GUARANTEES = ("at_least_once", "exactly_once", "exactly_once_beta", "exactly_once_v2")


@dataclass(frozen=True)
class Properties:
    values: Mapping[str, str] = field(repr=False)

    @classmethod
    def load(cls, file: Path | None, assignments: Sequence[str] = ()) -> Self:
        return cls((_read_properties(file) if file else {}) | parse_assignments(assignments, "--command-property"))

    def connection(self, servers: str | None, timeout: float, max_rate: int | None = None) -> Connection | None:
        servers = servers or self.values.get("bootstrap.servers")
        return Connection(servers, self.values, timeout, max_rate) if servers else None

    def application_id(self, flag: str | None) -> str | None:
        return flag if flag is not None else self.values.get("application.id")

    def state_dir(self, flag: Path | None) -> Path | None:
        written = self.values.get("state.dir")
        return flag or (Path(written) if written else None)

    def registry(self, flag: str | None, timeout: float) -> RegistryAddress | None:
        url = flag or self.values.get("schema.registry.url")
        login = self.values.get("basic.auth.user.info") or self.values.get("schema.registry.basic.auth.user.info")
        return RegistryAddress(url, login, timeout) if url else None

    @property
    def heartbeat(self) -> float:
        """In seconds."""
        names = [f"{prefix}heartbeat.interval.ms" for prefix in ("main.consumer.", "consumer.", "")]
        text = next((self.values[name] for name in names if name in self.values), None)
        if text is None:
            return DEFAULT_HEARTBEAT
        if not (text.isascii() and text.isdecimal()):
            raise UsageError(f"heartbeat.interval.ms is {text!r}, and must be a number.")
        return int(text) / 1000

    @property
    def is_at_least_once(self) -> bool:
        """Only if the file says so: silence may just mean that it is not the application's own file."""
        return self.values.get("processing.guarantee") == "at_least_once"

    def exactly_once(self, flag: str | None) -> bool | None:
        """None if nothing tells. The application's own file may leave the guarantee to Streams' default."""
        default = "at_least_once" if "application.id" in self.values else None
        written = flag if flag is not None else self.values.get("processing.guarantee", default)
        if written is None:
            return None
        if (name := written.strip().lower().replace("-", "_")) not in _GUARANTEES:
            raise UsageError(f"{written!r} is not a processing guarantee.", "Choose at_least_once or exactly_once_v2.")
        return name != "at_least_once"

    @property
    def transactional_stores(self) -> bool:
        return self.values.get("enable.transactional.statestores", "").lower() == "true"


def parse_assignments(assignments: Sequence[str], flag: str) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            # The text is not repeated, as it may be a password whose name was forgotten.
            raise UsageError(f"A {flag} is not of the form name=value.")
        values[name.strip()] = value
    return values


def _read_properties(file: Path) -> dict[str, str]:
    import javaproperties  # Most runs have no file, and the import is slow.

    try:
        values: dict[str, str] = javaproperties.loads(read_text(file, "settings file"))
    except javaproperties.InvalidUEscapeError as error:
        raise UsageError(
            f"The settings file {file} has a malformed \\u escape.",
            "Write a backslash twice, as in C:\\\\users.",
        ) from error
    return {name: value.strip() for name, value in values.items()}
