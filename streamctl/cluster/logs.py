"""Every read of a cluster's logs goes through here, and ends with the check that it was of one topic."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from streamctl.cluster.brokers import Brokers, Leaders, LogCutError, PartitionRead
from streamctl.cluster.continuity import Continuity, Identity, last_batch
from streamctl.cluster.rate_limit import RateLimiter
from streamctl.cluster.read_ahead import ReadAhead, offsets_per_fetch
from streamctl.cluster.small_reads import SmallReads
from streamctl.errors import StreamctlError
from streamctl.fold.batches import whole_batches
from streamctl.log.batch import PREFIX, is_old_format, split_batches, too_old
from streamctl.log.scan import StartMovedError, Transactions, committed_chunks
from streamctl.model.topics import NO_TOPIC_ID, Bounds, Chunk, RawChunk, Span, TopicPartition
from streamctl.settings.connection import Connection

if TYPE_CHECKING:
    from streamctl.cluster.reader import Reader


Identities: TypeAlias = dict[str, Identity]
"""Of each topic, as it was when its bounds were last taken."""
T = TypeVar("T")

_WORTH_READING_AHEAD = 4
"""Fetches that a read must have left."""
_SAMPLE_SIZE, _MOST_EXPANSION = 16 << 10, 12
_BEFORE_THE_END = 3
"""A log may end in transaction markers."""


class Logs:
    def __init__(
        self, connection: Connection, leaders: Leaders, refresh: Callable[[], Leaders], identities: Identities
    ) -> None:
        self._connection, self._identities = connection, identities
        self._brokers = Brokers(connection, RateLimiter(connection.max_rate), leaders, refresh)
        self._small = SmallReads(self._brokers, lambda partition: self._continuity(partition).check_topic())

    def remember(self, ids: Mapping[str, str | None], bounds: Mapping[TopicPartition, Bounds]) -> None:
        """Which topics the bounds are of. The ids must have been read first."""
        by_topic: dict[str, dict[TopicPartition, Bounds]] = defaultdict(dict)
        for partition, each in bounds.items():
            by_topic[partition.topic][partition] = each
        for topic, of_topic in by_topic.items():
            identity = last_batch(self._brokers, of_topic) if ids[topic] in (None, NO_TOPIC_ID) else ids[topic]
            if identity:
                self._identities[topic] = identity

    def expect(self, spans: Iterable[Span]) -> None:
        self._small.expect(spans)

    def raw(self, span: Span, *, is_stable: bool) -> Iterator[RawChunk]:
        if is_stable or self._small.expects(span):
            return self._stable(span)
        return self._checked(span, partial(_fetch_raw, self._brokers, span, is_stable=False))

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        return self._checked(span, lambda continuity: self._records(span, continuity, headers))

    def close(self) -> None:
        self._close_reader()
        self._brokers.close()

    @cached_property
    def _reader(self) -> "Reader":
        from streamctl.cluster.reader import Reader  # confluent-kafka is slow to import.

        return Reader(self._connection, self._brokers.limiter, set(filter(None, self._brokers.leaders.values())))

    def _continuity(self, partition: TopicPartition) -> Continuity:
        return Continuity(self._brokers, partition, self._identities.get(partition.topic))

    def _stable(self, span: Span) -> Iterator[RawChunk]:
        held, continuity = self._small.take(span), self._continuity(span.partition)
        for chunk, epochs in held.chunks:
            continuity.follow(*epochs, chunk.position)
            yield chunk
        yield from self._checked(held.rest, partial(_fetch_stable, self._brokers, held.rest), continuity)

    def _checked(
        self, span: Span, read: Callable[[Continuity], Iterator[T]], so_far: Continuity | None = None
    ) -> Iterator[T]:
        if span.length <= 0:
            return
        continuity = so_far or self._continuity(span.partition)
        try:
            yield from read(continuity)
        except (StartMovedError, LogCutError):
            continuity.check()  # An offset is also out of range in a topic that was made anew.
            raise
        continuity.check_topic()

    def _records(self, span: Span, continuity: Continuity, headers: bool) -> Iterator[Chunk]:
        """librdkafka parses faster, but only our own connection keeps to the retry policy and can name a cause."""
        position = span.start
        if not _expands_much(self._brokers, span):
            position = yield from self._reader.read(span, continuity, headers=headers)
        if position < span.stop:
            self._close_reader()
            rest = span._replace(start=position)
            yield from committed_chunks(_fetch_raw(self._brokers, rest, continuity, is_stable=True), rest)

    def _close_reader(self) -> None:
        if reader := vars(self).pop("_reader", None):
            reader.close()


def _expands_much(brokers: Brokers, span: Span) -> bool:
    """librdkafka decompresses a whole fetch at once, so such a log would take many times the memory.

    The batches at the start, the middle and the end stand for the span.
    """
    with closing(PartitionRead(brokers, span.partition, committed=True)) as read:
        read.size = _SAMPLE_SIZE
        position = span.start
        for offset in (span.start, span.start + span.length // 2, max(span.stop - _BEFORE_THE_END, span.start)):
            if offset < position:
                continue
            data = read.fetch(offset).data
            size, end, _ = whole_batches(data)
            sample = RawChunk(data[:size], str(span.partition), offset, position := max(end, offset + 1))
            if any(batch.expands_beyond(_MOST_EXPANSION) for batch in split_batches(sample)):
                return True
    return False


def _fetch_stable(brokers: Brokers, span: Span, continuity: Continuity) -> Iterator[RawChunk]:
    """A long way from the leader it reads ahead. Whenever that stops, a plain fetch deals with the cause."""
    size, rest, plain_fetches = brokers.limiter.fetch_size, span, 1
    while rest.length > 0:
        with closing(_fetch_raw(brokers, rest, continuity, is_stable=True)) as chunks:
            for count, chunk in enumerate(chunks, start=1):
                yield chunk
                rest = rest._replace(start=chunk.position)
                step = offsets_per_fetch(chunk.data, size)
                is_long = count >= plain_fetches and 0 < _WORTH_READING_AHEAD * step < rest.length
                if is_long and (connect := brokers.distant_leader(span.partition)):
                    break
            else:
                return
        plain_fetches *= 2  # What stops it at once may last, as a quota or a limit of connections does.
        for count, chunk in enumerate(ReadAhead(connect, rest, size, continuity).chunks(step), start=1):
            yield chunk
            rest = rest._replace(start=chunk.position)
            plain_fetches = 1 if count > plain_fetches + _WORTH_READING_AHEAD else plain_fetches


def _fetch_raw(brokers: Brokers, span: Span, continuity: Continuity, *, is_stable: bool) -> Generator[RawChunk]:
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
                read.wait(f"the leader sends nothing from offset {position}")
            elif must_end:
                continuity.check()
                read.wait(f"the leader has reached only offset {limit}")
            else:
                break
    return position, segment


def _goes_on_beyond(brokers: Brokers, rest: Span) -> bool:
    """Whether compaction has emptied the rest, and the next batch is hidden in an open transaction."""
    with closing(PartitionRead(brokers, rest.partition, committed=False)) as read:
        data = read.fetch(rest.start).data
    return len(data) >= PREFIX.size and PREFIX.unpack_from(data)[0] >= rest.stop
