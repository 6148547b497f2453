"""Every read of a cluster's logs goes through here, and ends with the check that it was of one topic."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from streamctl.cluster.brokers import Brokers, Leaders, LogCutError
from streamctl.cluster.continuity import Continuity, Identity, last_batch
from streamctl.cluster.fetcher import fetch_raw
from streamctl.cluster.lookups import NO_TOPIC_ID
from streamctl.cluster.rate_limit import RateLimiter
from streamctl.log.scan import StartMovedError, committed_chunks
from streamctl.model.topics import Bounds, Chunk, RawChunk, Span, TopicPartition
from streamctl.settings.connection import Connection

if TYPE_CHECKING:
    from streamctl.cluster.reader import Reader

Identities: TypeAlias = dict[str, Identity]
"""Of each topic, as it was when its bounds were last taken."""
T = TypeVar("T")


class Logs:
    def __init__(
        self, connection: Connection, leaders: Leaders, refresh: Callable[[], Leaders], identities: Identities
    ) -> None:
        self._connection, self._identities = connection, identities
        self._brokers = Brokers(connection, RateLimiter(connection.max_rate), leaders, refresh)

    def remember(self, ids: Mapping[str, str | None], bounds: Mapping[TopicPartition, Bounds]) -> None:
        """Which topics the bounds are of. The ids must have been read first."""
        by_topic: dict[str, dict[TopicPartition, Bounds]] = defaultdict(dict)
        for partition, each in bounds.items():
            by_topic[partition.topic][partition] = each
        for topic, of_topic in by_topic.items():
            identity = last_batch(self._brokers, of_topic) if ids[topic] in (None, NO_TOPIC_ID) else ids[topic]
            if identity:
                self._identities[topic] = identity

    def raw(self, span: Span, *, is_stable: bool) -> Iterator[RawChunk]:
        return self._checked(span, lambda continuity: fetch_raw(self._brokers, span, continuity, is_stable=is_stable))

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        return self._checked(span, lambda continuity: self._records(span, continuity, headers))

    def close(self) -> None:
        self._close_reader()
        self._brokers.close()

    @cached_property
    def _reader(self) -> "Reader":
        from streamctl.cluster.reader import Reader  # confluent-kafka is slow to import.

        return Reader(self._connection, self._brokers.limiter, set(filter(None, self._brokers.leaders.values())))

    def _checked(self, span: Span, read: Callable[[Continuity], Iterator[T]]) -> Iterator[T]:
        if span.length <= 0:
            return
        continuity = Continuity(self._brokers, span.partition, self._identities.get(span.partition.topic))
        try:
            yield from read(continuity)
        except (StartMovedError, LogCutError):
            continuity.check()  # An offset is also out of range in a topic that was made anew.
            raise
        continuity.check_topic()

    def _records(self, span: Span, continuity: Continuity, headers: bool) -> Iterator[Chunk]:
        """librdkafka parses faster, but only our own connection keeps to the retry policy and can name a cause."""
        position = yield from self._reader.read(span, continuity, headers=headers)
        if position < span.stop:
            self._close_reader()
            rest = span._replace(start=position)
            yield from committed_chunks(fetch_raw(self._brokers, rest, continuity, is_stable=True), rest)

    def _close_reader(self) -> None:
        if reader := vars(self).pop("_reader", None):
            reader.close()
