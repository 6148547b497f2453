"""Reads a log batch by batch, with the aborted records, open transactions and markers that a consumer hides."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from operator import itemgetter
from typing import Self, TypeVar

from streamctl.errors import StaleError
from streamctl.log.batch import Batch, split_batches
from streamctl.model.names import listed
from streamctl.model.topics import Chunk, LogSource, RawChunk, Record, Span, TopicPartition, payload_size
from streamctl.model.units import counted

T = TypeVar("T")

_CHUNK_RECORDS, _CHUNK_SIZE = 1_000, 2 << 20
_FIRST_OFFSET, _MARKER_OFFSET = itemgetter(0), itemgetter(1)


class StartMovedError(StaleError):
    """The log's start has passed the reader."""

    start: int

    @classmethod
    def of(cls, partition: TopicPartition, start: int) -> Self:
        error = cls(
            f"Records of {partition} were deleted while it was being read.",
            f"Retention, a purge or a reset moved the log's start to offset {start}. Run the command again.",
        )
        error.start = start
        return error


class BatchStatus(Enum):
    COMMITTED = auto()
    """Also what was written outside any transaction."""
    ABORTED = auto()
    OPEN = auto()
    MARKER = auto()


def scan(source: LogSource, span: Span) -> Iterator[tuple[Batch, BatchStatus]]:
    """The first and the last batch may reach beyond the span."""
    return (each for chunk in source.raw(span) for each in with_status(chunk, span))


def read_remaining(span: Span, read: Callable[[Span], T]) -> tuple[Span, T]:
    """For a question about the log as it is: reads from the new start if the start passes the reader.

    No work is lost by beginning again, since all that had been read has then been deleted.
    """
    while True:
        try:
            return span, read(span)
        except StartMovedError as error:
            span = span._replace(start=min(error.start, span.stop))


def skip_warnings(skipped: Mapping[TopicPartition, int]) -> Iterator[str]:
    """Takes the number of offsets that `what_remains` skipped in each partition."""
    if moved := [partition for partition, count in skipped.items() if count]:
        yield (
            f"Retention or a purge moved the start of {listed(moved, 3)} during the read. "
            f"That leaves out {counted(sum(skipped.values()), 'offset')}, whose records no longer exist."
        )


def committed_chunks(chunks: Iterable[RawChunk], span: Span) -> Iterator[Chunk]:
    """What a consumer would get of the span."""
    records: list[Record] = []
    size = 0
    for batch, status in (each for chunk in chunks for each in with_status(chunk, span)):
        if status is BatchStatus.COMMITTED:
            records += (more := batch.records(span.start, span.stop))
            size += payload_size(more)
        if len(records) >= _CHUNK_RECORDS or size >= _CHUNK_SIZE:
            yield Chunk(records, min(batch.next_offset, span.stop))
            records, size = [], 0
    yield Chunk(records, span.stop)


def committed_records(source: LogSource, span: Span) -> Iterator[Record]:
    """For a short look: raw batches need no consumer, which takes a while to start on each partition."""
    chunks = committed_chunks(source.raw(span), span) if span.length > 0 else ()
    return (record for records, _ in chunks for record in records)


def with_status(chunk: RawChunk, span: Span) -> Iterator[tuple[Batch, BatchStatus]]:
    """Gives each batch its status. A producer's records are aborted from a listed offset to its next abort marker."""
    ahead = sorted(chunk.aborted, key=lambda transaction: -transaction[1])
    still_open = dict(chunk.open)
    aborting: set[int] = set()
    for batch in split_batches(chunk):
        while ahead and ahead[-1][1] < batch.next_offset:
            aborting.add(ahead.pop()[0])
        status = BatchStatus.COMMITTED
        if batch.is_marker:
            status = BatchStatus.MARKER
            if batch.producer_id in aborting and batch.is_abort_marker():
                aborting.remove(batch.producer_id)
        elif batch.is_transactional and batch.producer_id in aborting:
            status = BatchStatus.ABORTED
        elif batch.is_transactional and batch.base_offset >= still_open.get(batch.producer_id, batch.next_offset):
            status = BatchStatus.OPEN
        if batch.base_offset < span.stop and batch.next_offset > span.start:
            yield batch, status


class Transactions:
    """The aborted and open transactions of a log, learnt by following its batches in order."""

    def __init__(self) -> None:
        self._aborted: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each producer: the first offset of each aborted transaction, and the offset of its marker."""
        self.open: dict[int, int] = {}
        """For each producer: the first offset of its open transaction."""

    def follow(self, batch: Batch) -> None:
        if batch.is_marker:
            first = self.open.pop(batch.producer_id, None)
            if first is not None and batch.is_abort_marker():
                self._aborted[batch.producer_id].append((first, batch.base_offset))
        # The cleaner may keep an emptied batch, for its producer's sake, and drop the marker after it.
        elif batch.is_transactional and not batch.is_empty:
            self.open.setdefault(batch.producer_id, batch.base_offset)

    def describe(self, chunk: RawChunk, start: int, stop: int) -> RawChunk:
        """The chunk with the transactions that reach into its offsets, from `start` up to `stop`."""
        aborted = [
            (producer, first)
            for producer, spans in self._aborted.items()
            for first, _ in spans[
                bisect_left(spans, start, key=_MARKER_OFFSET) : bisect_right(spans, stop, key=_FIRST_OFFSET)
            ]
        ]
        return chunk._replace(aborted=aborted, open=list(self.open.items()))
