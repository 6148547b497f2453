"""Keeps several fetches of one partition in flight, for a broker that is far away.

A fetch can only name an offset, so the offsets of the later ones are estimated, and each answer is cut where the next
begins. Each has a connection of its own, because a broker's send buffer limits what one connection has under way.
"""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

from streamctl.cluster.connection import BrokerConnection, Fetched
from streamctl.cluster.continuity import Continuity
from streamctl.errors import StreamctlError
from streamctl.fold.batches import whole_batches
from streamctl.log.batch import PREFIX
from streamctl.model.topics import RawChunk, Span

_IN_FLIGHT = 6
_FEWEST_BATCHES = 8
"""That a fetch must have room for."""
_FILL = 0.9
"""The share of a fetch that the offsets up to the next one are expected to take."""


def offsets_per_fetch(data: bytes, fetch_size: int) -> int:
    """How many offsets a fetch will surely cover, to go by an answer. It repeats a batch of the fetch before.

    0 where batches are so large that reading ahead would fetch too much twice.
    """
    size, end, _ = whole_batches(data)
    base_offset, batch_size = PREFIX.unpack_from(data)
    if batch_size * _FEWEST_BATCHES > fetch_size:
        return 0
    return int((_FILL * fetch_size - batch_size) * (end - base_offset) / size)


class _Asked(NamedTuple):
    offset: int
    answer: Future[Fetched | None]


class ReadAhead:
    """Reads committed records for as long as all goes well. It tries nothing twice, and judges no failure."""

    def __init__(self, connect: Callable[[], BrokerConnection], span: Span, size: int, continuity: Continuity) -> None:
        """`size` is that of a fetch."""
        self._connect, self._span, self._size, self._continuity = connect, span, size, continuity
        self._waiting: SimpleQueue[_Asked | None] = SimpleQueue()
        self._asked: deque[_Asked] = deque()

    def chunks(self, step: int) -> Generator[RawChunk]:
        """They follow each other from the span's start, and may end before its stop. See `offsets_per_fetch`."""
        for _ in range(_IN_FLIGHT):
            Thread(target=self._fetch_each, daemon=True).start()
        try:
            yield from self._chunks(step)
        finally:
            self._forget()
            for _ in range(_IN_FLIGHT):
                self._waiting.put(None)

    def _chunks(self, step: int) -> Generator[RawChunk]:
        self._asked.append(self._ask(self._span.start))
        while self._asked:
            while len(self._asked) < _IN_FLIGHT and (offset := self._asked[-1].offset + step) < self._span.stop:
                self._asked.append(self._ask(offset))
            start, answer = self._asked.popleft()
            if (fetched := answer.result()) is None:
                return
            _, end, epochs = whole_batches(fetched.data)
            # An epoch that falls is of an answer from before the log was cut.
            if end <= start or epochs[0] < self._continuity.epoch:
                return
            if not (step := offsets_per_fetch(data := fetched.data, self._size)):
                return
            following = self._asked[0].offset if self._asked else self._span.stop
            if end < following:
                if following - end > step:
                    self._forget()  # The estimate was far off, as where a log's compacted part ends.
                self._asked.appendleft(self._ask(end))
            elif self._asked:
                # Only the end may be cut: the list of aborted transactions holds from the start.
                size, end, epochs = whole_batches(data, until=following)
                data = data[:size]
            if data:
                self._continuity.follow(*epochs, end)
                yield RawChunk(data, str(self._span.partition), self._span.start, end, fetched.aborted)

    def _ask(self, offset: int) -> _Asked:
        self._waiting.put(asked := _Asked(offset, Future()))
        return asked

    def _forget(self) -> None:
        while self._asked:
            self._asked.pop().answer.cancel()

    def _fetch_each(self) -> None:
        broker = None
        for offset, answer in iter(self._waiting.get, None):
            if not answer.set_running_or_notify_cancel():
                continue
            fetched = None
            try:
                with suppress(OSError, StreamctlError):
                    broker = broker or self._connect()
                    broker.ask_fetch({self._span.partition: offset}, self._size, 0, committed=True)
                    fetched = broker.read_fetch()[self._span.partition]
            finally:
                answer.set_result(fetched if fetched and not (fetched.error or fetched.throttle) else None)
            if broker and not fetched:
                broker.close()
                broker = None
        if broker:
            broker.close()
