"""A setting, together with where it came from."""

import re
from dataclasses import dataclass, field, replace
from typing import Self

from streamctl.errors import UsageError

_BLANKS = "".join(map(chr, range(33)))


@dataclass(frozen=True)
class Entry:
    name: str
    """As it was written, which in a framework's file is not Kafka's name."""
    value: str = field(repr=False)
    source: str
    """A file and line, -X or a variable."""
    through: tuple[str, ...] = ()
    """The providers and placeholders that supplied the value. It may then be a secret, whatever its name."""
    problem: str | None = None
    """Why there is no value. That is an error only once the setting is needed."""
    parts: tuple["Entry", ...] = ()
    """The other entries that went into the value."""
    unset: tuple[str, ...] = ()
    """The placeholders whose defaults were taken. Where the application runs, they may well be set."""
    refers_to: tuple[str, ...] = ()
    """The sources of the entries that its placeholders name."""

    def failing(self, problem: str) -> Self:
        return replace(self, value="", problem=self.problem or problem)

    def error(self, kafka_name: str) -> UsageError:
        return UsageError(
            f"Cannot use {self.name} ({self.source}): {self.problem}.",
            f"Correct the setting, or override it with -X {kafka_name}=VALUE.",
        )


class UnresolvedError(Exception):
    """Becomes an entry's problem. The message holds no value."""


def trimmed(value: str) -> str:
    """As Kafka trims every value: of spaces and control characters, but not of Unicode's other spaces."""
    return value.strip(_BLANKS)


def relaxed_name(name: str) -> str:
    """Without case, dots, dashes and underscores, so that all spellings of one name are equal."""
    return re.sub(r"[-_.\[\]]", "", name).lower()
