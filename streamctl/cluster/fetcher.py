"""Reads a partition's batches as they lie in the log."""

from collections.abc import Iterator

from streamctl.cluster.admin import Admin
from streamctl.cluster.wire import Fetched, Wire
from streamctl.log.batch import split_batches, whole_batches
from streamctl.log.transactions import Transactions
from streamctl.model.topics import RawChunk, Span, TopicPartition


class Fetcher:
    def __init__(self, admin: Admin, wire: Wire) -> None:
        self._wire, self._leaders = wire, admin.leaders()

    def raw(self, span: Span) -> Iterator[RawChunk]:
        """Below the stable offset the broker says what was aborted. Beyond it, only the markers do."""
        position, segment = span.start, None
        for chunk, next_segment in self._chunks(span, None, committed=True):
            position, segment = chunk.position, next_segment
            yield chunk
        rest, transactions = span._replace(start=position), Transactions()
        for chunk, _ in self._chunks(rest, segment, committed=False):
            for batch in split_batches(chunk):
                if batch.base_offset < span.stop:
                    transactions.follow(batch)
        for chunk, _ in self._chunks(rest, segment, committed=False):
            yield transactions.describe(chunk, position, chunk.position)
            position = chunk.position

    def _chunks(self, span: Span, segment: int | None, *, committed: bool) -> Iterator[tuple[RawChunk, int]]:
        """Each with the segment in which the log goes on after it."""
        position = span.start
        segment = position if segment is None else segment
        while position < span.stop:
            fetched = self._fetch(span.partition, position, committed)
            size, following = whole_batches(fetched.data)
            if not size:
                return
            chunk = RawChunk(fetched.data[:size], str(span.partition), segment, following, fetched.aborted)
            # A broker answers from one segment, and cuts a batch in two only where the answer is full.
            if size == len(fetched.data) and not fetched.is_full and following < fetched.limit:
                segment = following
            position = following
            yield chunk, segment

    def _fetch(self, partition: TopicPartition, offset: int, committed: bool) -> Fetched:
        leader = self._leaders[partition.topic][partition.partition]
        return self._wire.fetch(partition, offset, leader, committed=committed)
