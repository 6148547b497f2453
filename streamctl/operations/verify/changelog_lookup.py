"""What else the log can say of rows that differ. Each answer is read only once it is needed."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice

from streamctl.fold.context import JobContext
from streamctl.fold.records import Folded, Watcher, fold
from streamctl.formats.binary import MalformedError
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.retention import FOREVER, KEEP_EVERYTHING
from streamctl.model.topics import Record, Span
from streamctl.operations.verify.comparison import Comparison
from streamctl.state.directory import DatabaseDir
from streamctl.stores.rows import find_stream_time

_PROBE = 200


class ChangelogLookup:
    def __init__(self, comparison: Comparison, job_context: JobContext) -> None:
        self._comparison, self._bench = comparison, job_context

    @cached_property
    def has_gaps(self) -> bool:
        """Whether compaction has removed anything. Between copies, only records that one has yet to apply matter."""
        comparison = self._comparison
        is_local = comparison.is_between_copies and not comparison.store_format.has_versions
        spans = [*(comparison.changes if is_local else comparison.applied), *comparison.pending]
        return any(self._bench.source.count_present(span) < span.length for span in spans if span.length)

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
        ends = [span._replace(start=max(span.start, span.stop - _PROBE)) for span in self._comparison.applied]
        last = max((time for span in ends for time in self._timestamps(span)), default=0)
        return last - self._comparison.expiry.retention.period

    def stream_time_of(self, databases: Sequence[DatabaseDir]) -> int:
        try:
            return find_stream_time(self._comparison.store_format, databases, self._bench.scratch)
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
        """Those that a replay refuses. A versioned store takes them after a restart, which resets its stream time."""
        spans, rule = (
            self._comparison.applied,
            self._comparison.store_format.fold_rule(self._comparison.expiry.for_replay),
        )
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
        job_context = replace(self._bench, memory=self._bench.memory // 2)
        return fold(spans, rule, job_context, Watcher(lambda _: None, self._comparison.store_format.check_record))

    def _timestamps(self, span: Span) -> list[int]:
        """Of the span's first records."""
        chunks = self._bench.source.read(span, headers=False)
        return [record[2] for record in islice(chain.from_iterable(chunk.records for chunk in chunks), _PROBE)]
