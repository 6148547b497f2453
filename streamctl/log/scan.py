"""Goes through a log as it lies on the broker, with what consumers hide."""

from collections.abc import Iterator
from enum import Enum, auto

from streamctl.log.batch import Batch, split_batches
from streamctl.model.topics import LogSource, RawChunk, Span


class Fate(Enum):
    COMMITTED = auto()
    """Also what was written outside any transaction."""
    ABORTED = auto()
    OPEN = auto()
    MARKER = auto()


def scan(source: LogSource, span: Span) -> Iterator[tuple[Batch, Fate]]:
    """The first and the last batch may reach beyond the span."""
    return (judged for chunk in source.raw(span) for judged in judge(chunk, span))


def judge(chunk: RawChunk, span: Span) -> Iterator[tuple[Batch, Fate]]:
    """As a consumer does: a producer's records are aborted from a listed offset up to its next abort marker."""
    ahead = sorted(chunk.aborted, key=lambda transaction: -transaction[1])
    still_open = dict(chunk.open)
    aborting: set[int] = set()
    for batch in split_batches(chunk):
        while ahead and ahead[-1][1] < batch.next_offset:
            aborting.add(ahead.pop()[0])
        fate = Fate.COMMITTED
        if batch.is_marker:
            fate = Fate.MARKER
            if batch.producer_id in aborting and batch.is_abort_marker():
                aborting.remove(batch.producer_id)
        elif batch.is_transactional and batch.producer_id in aborting:
            fate = Fate.ABORTED
        elif batch.is_transactional and batch.base_offset >= still_open.get(batch.producer_id, batch.next_offset):
            fate = Fate.OPEN
        if batch.base_offset < span.stop and batch.next_offset > span.start:
            yield batch, fate
