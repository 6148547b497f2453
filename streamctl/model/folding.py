"""What a store format asks of the fold."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol, runtime_checkable


class Keep(Enum):
    LATEST = auto()
    """The last record of each key, also when it is a tombstone."""
    HISTORY = auto()
    """Every record of each key, in the order in which they were read."""


@dataclass(frozen=True)
class FoldRule:
    """Plain data rather than callbacks, so that a fold need not be written in Python."""

    keep: Keep = Keep.LATEST
    key_time_at: int | None = None
    """Stream time is the largest i64 that starts this many bytes before the end of a key."""
    grace: int | None = None
    """Stream time is the largest timestamp, and a record is dropped if it lags by more than this."""
    headers: bool = False
    """If not, the records' headers may be left out."""


@runtime_checkable
class Pairs(Protocol):
    """Folded blocks that can also be had without a tuple of five and two numbers for each record."""

    def next_pairs(self, stamped: bool) -> list[tuple[bytes, bytes | None]]:
        """Keys and values, and none at the end. With `stamped` a value follows its record's timestamp, an i64."""
