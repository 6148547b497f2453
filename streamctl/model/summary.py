"""What a partition of a log holds, counted exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class SummaryRule(NamedTuple):
    stable: int
    """The last stable offset."""
    age_limits: Sequence[int] = ()
    """Ascending timestamps. Each starts a bucket, and a first bucket holds what is older than all."""
    most_rewritten: int = 0
    """How many keys to rank."""


@dataclass
class SegmentSummary:
    base_offset: int
    size: int = 0
    """Bytes, as they are stored."""
    records: int = 0
    first_timestamp: int = -1
    """The largest of its first batch. The broker counts segment.ms from there."""
    max_timestamp: int = -1
    supersedes: int = 0
    """The records, here or earlier, whose next write is here and below the stable offset."""
    tombstones: int = 0
    """Those here that are the last record of their key."""
    rejected: int = 0
    """Those here that were aborted or have no key."""
    next_offset: int = 0


class Horizon(NamedTuple):
    """The cleaner has been over these offsets, and drops their tombstones when it next comes by after `time`."""

    start: int
    stop: int
    time: int


class Tombstone(NamedTuple):
    key: bytes
    offset: int
    timestamp: int
    older_values: int
    """Committed values of the key that can still be read before it."""
    rewritten: bool
    """A committed value follows it."""
    is_last: bool
    """No committed record of the key follows it."""


@dataclass
class Summary:
    """Each record that is not a marker counts in exactly one of the first six fields."""

    live_keys: int = 0
    tombstones: int = 0
    """Those that are the last record of their key."""
    superseded: int = 0
    """Values and tombstones that a later committed record of their key has replaced."""
    null_keys: int = 0
    aborted: int = 0
    open: int = 0
    markers: int = 0
    held_by_transaction: int = 0
    """The superseded records whose next write is at or beyond the stable offset."""
    live_bytes: int = 0
    """Of keys and values, uncompressed, as are the next."""
    open_bytes: int = 0
    garbage_bytes: int = 0
    oldest_superseded: int | None = None
    """A timestamp, as is the next."""
    oldest_tombstone: int | None = None
    live_by_age: list[int] = field(default_factory=list)
    garbage_by_age: list[int] = field(default_factory=list)
    """Superseded records and tombstones."""
    most_rewritten: list[tuple[bytes, int]] = field(default_factory=list)
    """Keys with the number of their records: the largest first, and equals in key order."""
    segments: list[SegmentSummary] = field(default_factory=list)
    horizons: list[Horizon] = field(default_factory=list)

    @property
    def records(self) -> int:
        return self.live_keys + self.open + self.garbage

    @property
    def garbage(self) -> int:
        """The records that compaction removes in the end."""
        return self.superseded + self.tombstones + self.null_keys + self.aborted

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)
