"""What one store is compared with, as a value that a worker process can be sent."""

from dataclasses import dataclass
from typing import NamedTuple

from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.retention import FOREVER, Retention
from streamctl.model.topics import Span
from streamctl.operations.verify.merge import Block
from streamctl.state.directory import DatabaseDir


class Expiry(NamedTuple):
    retention: Retention
    """If it is not known, the interval still puts each row into the segment that the store has for it."""
    is_known: bool

    @property
    def for_replay(self) -> Retention:
        return self.retention if self.is_known else Retention(FOREVER, self.retention.segment_interval)


@dataclass(frozen=True)
class Comparison:
    kind: str
    expiry: Expiry
    databases: tuple[DatabaseDir, ...]
    baseline: tuple[DatabaseDir, ...] | None
    """Another copy of the store, or None to start from nothing."""
    changes: tuple[Span, ...]
    """What takes the baseline to the store's offsets."""
    applied: tuple[Span, ...]
    """The changelog up to the store's offsets. Empty, as is the next, if there is no log to read."""
    pending: tuple[Span, ...]
    """The rest of it."""
    is_input: bool
    """The changelog is an input topic."""
    may_have_skipped: bool
    """4.4 starts to restore a segmented store one retention before the log's last timestamp."""

    @property
    def store_format(self) -> StoreFormat:
        return FORMATS[self.kind]

    @property
    def is_between_copies(self) -> bool:
        return self.baseline is not None

    def oldest_segment(self, stream_time: int) -> int:
        """The start time below which segments have expired. Without a retention, the disk is believed."""
        retention, interval = self.expiry.retention, self.expiry.retention.segment_interval
        if self.expiry.is_known:
            return retention.oldest_live_segment(stream_time) * interval
        copies = [self.databases] if self.baseline is None else [self.databases, self.baseline]
        oldest = max((copy[0].segment or 0) if copy else FOREVER for copy in copies)
        return min(oldest, max(stream_time, 0) // interval * interval)

    def count_maybe_lost(self, expected: Block, held: Block, stream_time: int) -> int:
        """Of rows below the oldest segment, those that one side lacks although it may have had to keep them."""
        if self.expiry.is_known:
            return 0
        lacking = dict(expected).keys() ^ dict(held) if self.is_between_copies else dict(expected).keys() - dict(held)
        # Streams cuts a retention into two segments, so a guess that rests on their length is the longest possible.
        oldest = self.store_format.oldest_visible(self.expiry.retention, stream_time)
        return sum((self.store_format.row_time(key) or 0) >= oldest for key in lacking)
