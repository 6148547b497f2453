"""Reads a span's batches as they lie in the log."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial

from streamctl.cluster.brokers import Brokers, PartitionRead
from streamctl.cluster.continuity import Continuity
from streamctl.errors import StreamctlError
from streamctl.log.batch import PREFIX, is_old_format, split_batches, too_old, whole_batches
from streamctl.log.transactions import Transactions
from streamctl.model.topics import RawChunk, Span


def fetch_raw(brokers: Brokers, span: Span, continuity: Continuity, *, is_stable: bool) -> Iterator[RawChunk]:
    """Below the stable offset the broker says what was aborted. Beyond it, only the markers do."""
    chunks = partial(_chunks, brokers, continuity)
    position, segment = yield from chunks(span, span.start, committed=True, must_end=is_stable)
    rest, transactions = span._replace(start=position), Transactions()
    for chunk in chunks(rest, segment, committed=False, must_end=True):
        for batch in split_batches(chunk):
            if batch.base_offset < span.stop:
                transactions.follow(batch)
    for chunk in chunks(rest, segment, committed=False, must_end=True):
        yield transactions.describe(chunk, position, chunk.position)
        position = chunk.position


def _chunks(
    brokers: Brokers, continuity: Continuity, span: Span, segment: int, *, committed: bool, must_end: bool
) -> Generator[RawChunk, None, tuple[int, int]]:
    """Returns where the log goes on: the offset, and the segment."""
    position = span.start
    with closing(PartitionRead(brokers, span.partition, committed)) as read:
        while position < span.stop:
            fetched = read.fetch(position)
            limit = fetched.stable if committed else fetched.high_watermark
            size, following, epochs = whole_batches(fetched.data)
            if following > position:
                continuity.follow(*epochs, following)
                # A broker answers from one segment, and stops short of what was asked for only at its end.
                ends_segment = size == len(fetched.data) < read.size and following < limit
                read.size = 4 * size if size > read.size else read.size
                if following < span.stop:
                    read.prefetch(following)
                yield RawChunk(fetched.data, str(span.partition), segment, following, fetched.aborted)
                position, segment = following, following if ends_segment else segment
            elif is_old_format(fetched.data):
                raise too_old(f"The record at offset {position} of {span.partition}")
            elif fetched.data:
                raise StreamctlError(f"The broker's answer for {span.partition} at offset {position} has no batch.")
            elif limit >= span.stop:
                # Silence is no end: a broker also answers so while it reads from remote storage.
                if committed and _goes_on_beyond(brokers, span._replace(start=position)):
                    return span.stop, segment
                read.wait(f"its leader sends nothing from offset {position}")
            elif must_end:
                continuity.check()
                read.wait(f"its leader has reached only offset {limit}")
            else:
                break
    return position, segment


def _goes_on_beyond(brokers: Brokers, rest: Span) -> bool:
    """Whether compaction has emptied the rest, and the next batch is hidden in an open transaction."""
    with closing(PartitionRead(brokers, rest.partition, committed=False)) as read:
        data = read.fetch(rest.start).data
    return len(data) >= PREFIX.size and PREFIX.unpack_from(data)[0] >= rest.stop
