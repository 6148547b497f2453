"""Folds a log into counts: what is live, and what is garbage."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import TypeAlias

from streamctl.fold.context import JobContext, OnTombstones
from streamctl.fold.path import is_native
from streamctl.fold.sorter import Sorter
from streamctl.log.batch import Batch
from streamctl.log.scan import BatchStatus, with_status
from streamctl.model.summary import Horizon, SegmentSummary, Summary, SummaryRule, Tombstone
from streamctl.model.topics import Span

_RecordInfo: TypeAlias = tuple[bytes, int, int, int]
"""A record without its value: key, offset, timestamp, and the value's length or -1."""
_BLOCK = 1_000


def summarize(
    span: Span,
    rule: SummaryRule,
    job_context: JobContext,
    report: Callable[[int], None],
    on_tombstones: OnTombstones | None = None,
) -> Summary:
    """`report` is told how many offsets have been read. `on_tombstones` gets every committed one, in key order."""
    if is_native():
        from streamctl.fold import native

        return native.summarize(span, rule, job_context, report, on_tombstones)
    buckets = len(rule.age_limits) + 1
    summary = Summary(live_by_age=[0] * buckets, garbage_by_age=[0] * buckets)
    with Sorter[_RecordInfo](job_context.scratch, job_context.memory, latest_only=False) as sorter:
        for chunk in job_context.source.raw(span):
            if not summary.segments or summary.segments[-1].base_offset != chunk.segment:
                summary.segments.append(SegmentSummary(chunk.segment, next_offset=chunk.segment))
            for batch, status in with_status(chunk, span):
                sorter.add(_count_batch(summary, batch, status, span))
            report(span.read_by(chunk))
        tombstones = _KeyCounter(summary, rule).of_keys(chain.from_iterable(sorter.blocks()))
        while block := list(islice(tombstones, _BLOCK)):
            if on_tombstones:
                on_tombstones(block)
    return summary


def _count_batch(summary: Summary, batch: Batch, status: BatchStatus, span: Span) -> list[_RecordInfo]:
    """Returns the committed records with a key, which only the sort can show to be live or superseded."""
    segment = summary.segments[-1]
    if not segment.size:
        segment.first_timestamp = batch.max_timestamp
    segment.size += len(batch.data)
    segment.max_timestamp = max(segment.max_timestamp, batch.max_timestamp)
    segment.next_offset = batch.next_offset
    records = batch.all_records(span.start, span.stop)
    if status is BatchStatus.MARKER:
        summary.markers += len(records)
        return []
    segment.records += len(records)
    _note_horizon(summary.horizons, batch)
    unsorted = [each for each in records if status is not BatchStatus.COMMITTED or each[0] is None]
    size = sum(len(key or b"") + len(value or b"") for key, value, _, _, _ in unsorted)
    if status is BatchStatus.OPEN:
        summary.open, summary.open_bytes = summary.open + len(records), summary.open_bytes + size
        return []
    summary.garbage_bytes += size
    segment.rejected += len(unsorted)
    if status is BatchStatus.ABORTED:
        summary.aborted += len(records)
        return []
    summary.null_keys += len(unsorted)
    return [
        (key, offset, timestamp, -1 if value is None else len(value))
        for key, value, timestamp, _, offset in records
        if key is not None
    ]


def _note_horizon(horizons: list[Horizon], batch: Batch) -> None:
    """One round of the cleaner gives all its batches one time, so neighbours that share it are joined."""
    if (time := batch.delete_horizon) is None:
        return
    start = horizons.pop().start if horizons and horizons[-1].time == time else batch.base_offset
    horizons.append(Horizon(start, batch.next_offset, time))


class _KeyCounter:
    def __init__(self, summary: Summary, rule: SummaryRule) -> None:
        self._summary, self._rule = summary, rule
        self._bases = [segment.base_offset for segment in summary.segments]

    def of_keys(self, records: Iterable[_RecordInfo]) -> Iterator[Tombstone]:
        ranking: list[tuple[int, int, bytes]] = []
        for number, (key, history) in enumerate(groupby(records, itemgetter(0))):
            count, tombstones = self._of_key(key, history)
            yield from tombstones
            if count > 1:
                heapq.heappush(ranking, (count, -number, key))
                if len(ranking) > self._rule.most_rewritten:
                    heapq.heappop(ranking)
        self._summary.most_rewritten = [(key, count) for count, _, key in sorted(ranking, reverse=True)]

    def _of_key(self, key: bytes, history: Iterator[_RecordInfo]) -> tuple[int, Iterator[Tombstone]]:
        last, count, values, last_value = None, 0, 0, -1
        deletions = []
        for record in history:
            if last:
                self._superseded(last, record[1])
            last, count = record, count + 1
            if record[3] < 0:
                deletions.append((record[1], record[2], values))
            else:
                values, last_value = values + 1, record[1]
        end = last[1] if last else -1
        if last:
            self._last(last)
        return count, (Tombstone(key, at, time, older, at < last_value, at == end) for at, time, older in deletions)

    def _superseded(self, record: _RecordInfo, by: int) -> None:
        summary = self._summary
        summary.superseded += 1
        summary.oldest_superseded = _earlier(summary.oldest_superseded, record[2])
        self._garbage(record)
        if by >= self._rule.stable:
            summary.held_by_transaction += 1
        else:
            self._segment(by).supersedes += 1

    def _last(self, record: _RecordInfo) -> None:
        summary = self._summary
        key, offset, timestamp, length = record
        if length < 0:
            summary.tombstones += 1
            summary.oldest_tombstone = _earlier(summary.oldest_tombstone, timestamp)
            self._segment(offset).tombstones += 1
            self._garbage(record)
        else:
            summary.live_keys += 1
            summary.live_bytes += len(key) + length
            summary.live_by_age[bisect_right(self._rule.age_limits, timestamp)] += 1

    def _garbage(self, record: _RecordInfo) -> None:
        self._summary.garbage_bytes += len(record[0]) + max(record[3], 0)
        self._summary.garbage_by_age[bisect_right(self._rule.age_limits, record[2])] += 1

    def _segment(self, offset: int) -> SegmentSummary:
        return self._summary.segments[max(bisect_right(self._bases, offset) - 1, 0)]


def _earlier(known: int | None, timestamp: int) -> int | None:
    """A negative timestamp is none."""
    return known if timestamp < 0 or (known is not None and known <= timestamp) else timestamp
