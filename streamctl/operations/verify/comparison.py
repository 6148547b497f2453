"""What one store is compared with, and what more its changelog can tell about the rows that differ."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from streamctl.fold.context import JobContext
from streamctl.fold.records import Folded, Watcher, fold
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.retention import FOREVER, KEEP_EVERYTHING, Retention
from streamctl.model.topics import Record, Span
from streamctl.operations.verify.merge import Block
from streamctl.state.directory import DatabaseDir
from streamctl.stores.rows import find_stream_time

_PROBED_RECORDS = 200


class Expiry(NamedTuple):
    retention: Retention
    """If the retention is not known, its interval still puts each row into the segment that the store has for it."""
    is_known: bool

    @property
    def for_replay(self) -> Retention:
        return self.retention if self.is_known else Retention(FOREVER, self.retention.segment_interval)


@dataclass(frozen=True)
class Comparison:
    """One store in one task, and what its rows should be, as a value that can be sent to a worker process."""

    kind: str
    expiry: Expiry
    databases: tuple[DatabaseDir, ...]
    baseline: tuple[DatabaseDir, ...] | None
    """Another copy of the store, or None to start from nothing."""
    changes: tuple[Span, ...]
    """The records that take the baseline to the store's offsets."""
    applied: tuple[Span, ...]
    """The changelog up to the store's offsets. Empty, as is `pending`, if there is no log to read."""
    pending: tuple[Span, ...]
    """The changelog beyond the store's offsets."""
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


class ChangelogLookup:
    """Reads the changelog again to tell whether compaction, retention or later records explain a differing row.

    Each answer is read only when it is first needed.
    """

    def __init__(self, comparison: Comparison, job_context: JobContext) -> None:
        self._comparison, self._job_context = comparison, job_context

    @cached_property
    def has_gaps(self) -> bool:
        """Whether compaction has removed anything. Between copies, only records that one has yet to apply matter."""
        comparison = self._comparison
        is_local = comparison.is_between_copies and not comparison.store_format.has_versions
        spans = [*(comparison.changes if is_local else comparison.applied), *comparison.pending]
        return any(self._job_context.source.count_present(span) < span.length for span in spans if span.length)

    @cached_property
    def trimmed_before(self) -> int | None:
        """The time below which a row's record may have been deleted by retention, if any were."""
        trimmed = [span for span in self._comparison.applied if span.start]
        if not trimmed:
            return None
        times = [time for span in trimmed for time in self._timestamps(span)]
        # Timestamps are out of order by up to a retention, or the store would not have taken the record.
        return max(times, default=FOREVER) + self._comparison.expiry.for_replay.period

    @cached_property
    def skipped_before(self) -> int:
        """The time below which Streams' own restore may have left a row out."""
        if not self._comparison.may_have_skipped:
            return 0
        ends = [span._replace(start=max(span.start, span.stop - _PROBED_RECORDS)) for span in self._comparison.applied]
        last = max((time for span in ends for time in self._timestamps(span)), default=0)
        return last - self._comparison.expiry.retention.period

    def stream_time_of(self, databases: Sequence[DatabaseDir]) -> int:
        try:
            return find_stream_time(self._comparison.store_format, databases, self._job_context.scratch)
        except MalformedError:
            return -1  # The row will be reported.

    def latest_stream_time(self) -> int:
        """The furthest that the store can have got. A tombstone moves that on, and leaves only a segment."""
        databases, interval = self._comparison.databases, self._comparison.expiry.retention.segment_interval
        newest = databases[-1].segment if databases else None
        return self.stream_time_of(databases) if newest is None else newest + interval - 1

    def pending(self) -> AbstractContextManager[Folded]:
        """Every record beyond the store's offset. A versioned store may have applied even late ones."""
        store_format = self._comparison.store_format
        rule = replace(store_format.fold_rule(KEEP_EVERYTHING), keep=Keep.HISTORY, headers=store_format.reads_headers)
        return self._fold(self._comparison.pending, rule)

    def late_records(self) -> Iterator[list[Record]]:
        """The records that a replay refuses as late. A versioned store takes them after a restart resets its time."""
        spans = self._comparison.applied
        rule = self._comparison.store_format.fold_rule(self._comparison.expiry.for_replay)
        with self._fold(spans, rule) as kept, self._fold(spans, replace(rule, grace=None)) as every:
            in_time = chain.from_iterable(kept.blocks)
            following = next(in_time, None)
            for block in every.blocks:
                late = []
                for record in block:
                    if following and record[4] == following[4]:
                        following = next(in_time, None)
                    else:
                        late.append(record)
                yield late

    def _fold(self, spans: Sequence[Span], rule: FoldRule) -> AbstractContextManager[Folded]:
        job_context = replace(self._job_context, memory=self._job_context.memory // 2)
        return fold(spans, rule, job_context, Watcher(lambda _: None, self._comparison.store_format.check_record))

    def _timestamps(self, span: Span) -> list[int]:
        """The timestamps of the span's first records."""
        chunks = self._job_context.source.read(span, headers=False)
        return [record[2] for record in islice(chain.from_iterable(chunk.records for chunk in chunks), _PROBED_RECORDS)]
