"""What a store format asks of the fold."""

from dataclasses import dataclass
from enum import Enum, auto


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
