"""What a store format asks of the fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, runtime_checkable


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


class Omitted(NamedTuple):
    """The folded records that a snapshot no longer needs."""

    tombstones: bool = False
    """Only where the latest record of each key is kept."""
    before_offset: int = 0
    before_time: int = 0
    """Records whose key has an earlier time, or in a history the versions that ended earlier. 0 omits none."""


class SegmentRule(NamedTuple):
    key_time_at: int
    """The time that picks a row's segment starts this many bytes before the end of its key."""
    interval: int
    oldest: int
    """The id of the first segment that is kept."""


class RowRule(NamedTuple):
    """How a folded record becomes a row under the same key, as plain data for the kernel."""

    has_timestamp: bool
    has_headers: bool
    segments: SegmentRule | None = None
    only_segment: int | None = None
    """Without a rule for segments, the one that has all rows."""
    padding: int = 0
    """How many bytes at the end of a record's value are not in the row."""


@runtime_checkable
class WritesRows(Protocol):
    """Folded blocks that can also go straight into SST files, with no Python object for each record."""

    def write_rows(self, rule: RowRule, files_of: Callable[[int | None], Sequence[Any]]) -> None:
        """`files_of` gives the kernel's `SstFiles` of a database, by the start of its segment."""


@runtime_checkable
class Packs(Protocol):
    """Folded blocks that can also be had packed, with no Python object for each record."""

    def next_packed(
        self, tombstones: bool, before_offset: int, before_key_time: tuple[int, int] | None
    ) -> tuple[bytes, int] | None:
        """Some records, less the omitted ones, and their number. None at the end."""


@runtime_checkable
class Pairs(Protocol):
    """Folded blocks that can also be had without a tuple of five and two numbers for each record."""

    def next_pairs(self, stamped: bool) -> list[tuple[bytes, bytes | None]]:
        """Keys and values, and none at the end. With `stamped` a value follows its record's timestamp, an i64."""
