"""Fetches many small partitions in one request, since each request costs a round trip."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from streamctl.cluster.brokers import Brokers
from streamctl.cluster.connection import BrokerConnection, Fetched
from streamctl.fold.batches import whole_batches
from streamctl.model.topics import RawChunk, Span, TopicPartition

_MOST_OFFSETS = 20_000
"""Of a span that counts as small."""
_MOST_PARTITIONS = 64
_ROOM = 4
"""For all that is held, in fetches of one partition."""


@dataclass
class Held:
    """The start of a span, or all of it. Its topic has been checked since it was fetched."""

    span: Span
    chunks: list[tuple[RawChunk, tuple[int, int]]] = field(default_factory=list)
    """Each with the leader epochs of its first and last batches."""
    has_stalled: bool = False
    """A read of its own has to deal with the cause."""

    @property
    def rest(self) -> Span:
        return self.span._replace(start=self.chunks[-1][0].position) if self.chunks else self.span

    @property
    def wants_more(self) -> bool:
        return self.rest.length > 0 and not self.has_stalled


class SmallReads:
    def __init__(self, brokers: Brokers, check_topic: Callable[[TopicPartition], None]) -> None:
        self._brokers, self._check_topic = brokers, check_topic
        self._expected: dict[TopicPartition, Held] = {}
        self._size = 0
        """Of all that is held."""

    def expect(self, spans: Iterable[Span]) -> None:
        """In the order in which they will be read. No transaction in them is open."""
        small = () if self._brokers.limiter.is_limited else (each for each in spans if 0 < each.length <= _MOST_OFFSETS)
        self._expected, self._size = {span.partition: Held(span) for span in small}, 0

    def expects(self, span: Span) -> bool:
        held = self._expected.get(span.partition)
        return held is not None and held.span == span

    def take(self, span: Span) -> Held:
        """As much of the span as could be fetched along with the spans that follow."""
        if not self.expects(span):
            return Held(span)
        held = self._expected.pop(span.partition)
        topics: dict[str, TopicPartition] = {}
        # An answer ends with a segment, so a compacted partition takes several.
        while held.wants_more and (others := self._companions(span.partition)):
            topics |= {each.topic: each for each in self._fetch([held, *others])}
        for partition in topics.values():
            self._check_topic(partition)
        self._size -= sum(len(chunk.data) for chunk, _ in held.chunks)
        return held

    def _companions(self, partition: TopicPartition) -> list[Held]:
        leaders = self._brokers.leaders
        if self._size > (_ROOM - 1) * self._brokers.limiter.fetch_size:
            return []
        same = (held for each, held in self._expected.items() if leaders.get(each) == leaders.get(partition))
        return [held for held in islice(same, _MOST_PARTITIONS - 1) if held.wants_more]

    def _fetch(self, wanted: list[Held]) -> list[TopicPartition]:
        """Returns the partitions of which records came. The first is served first, and the last may find no room."""

        def ask(broker: BrokerConnection) -> dict[TopicPartition, Fetched]:
            offsets = {held.span.partition: held.rest.start for held in wanted}
            broker.ask_fetch(offsets, size, 0, committed=True, total=_ROOM * size - self._size)
            return broker.read_fetch()

        size, first, served = self._brokers.limiter.fetch_size, wanted[0], []
        answers = self._brokers.ask(first.span.partition, ask)
        time.sleep(answers[first.span.partition].throttle)
        for held in wanted:
            partition, start, _ = held.rest
            fetched = answers[partition]
            _, end, epochs = whole_batches(fetched.data)
            if end > start and not fetched.error:
                held.chunks.append((RawChunk(fetched.data, str(partition), start, end, fetched.aborted), epochs))
                self._size += len(fetched.data)
                served.append(partition)
            elif fetched.error or held is first:
                held.has_stalled = True
        return served
