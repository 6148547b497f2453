"""The application's processing guarantee, and how sure it is."""

from dataclasses import dataclass

from streamctl.errors import UsageError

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
