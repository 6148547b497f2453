"""Fetches from a partition's leader, through leader changes, broker restarts and throttling."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from typing import TypeAlias

from streamctl.cluster.channel import Address, Channel, Fetched
from streamctl.cluster.pace import Pace
from streamctl.errors import DeniedError, StaleError, StreamctlError, UnreachableError
from streamctl.model.topics import TopicPartition
from streamctl.settings.connection import Connection

Leaders: TypeAlias = Mapping[TopicPartition, Address | None]

_PAUSE = 0.1
_PATIENCE = 0.5
"""Seconds for which a broker may hold back its answer, once it has given an empty one."""
_OUT_OF_RANGE, _DENIED = 1, 29
_PASSING = {3, 5, 6, 7, 9, 56, 74, 75, 78, 100}
"""Kafka's error codes for a partition that is moving, or whose broker has only just started."""


class Brokers:
    """Where the leaders are, and a spare connection to each."""

    def __init__(self, connection: Connection, pace: Pace, leaders: Leaders, refresh: Callable[[], Leaders]) -> None:
        self.timeout, self.pace = connection.timeout, pace
        self._connection, self._leaders, self._refresh = connection, leaders, refresh
        self._idle: dict[Address, Channel] = {}

    def connect(self, partition: TopicPartition, *, anew: bool) -> Channel:
        if anew or partition not in self._leaders:
            self._leaders = self._refresh()
        if (address := self._leaders.get(partition)) is None:
            if partition not in self._leaders:
                raise LookupError("the topic is gone")
            raise ConnectionError("it has no leader")
        return self._idle.pop(address, None) or Channel(address, self._connection.consumer, self.timeout)

    def release(self, channel: Channel) -> None:
        if other := self._idle.pop(channel.address, None):
            other.close()
        self._idle[channel.address] = channel

    def sizes(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """As their leaders have them. They only add detail, so a failure leaves them out."""
        if any(partition not in self._leaders for partition in partitions):
            self._leaders = self._refresh()
        by_leader = defaultdict(list)
        for partition in partitions:
            by_leader[self._leaders.get(partition)].append(partition)
        sizes: dict[TopicPartition, int] = {}
        for led in by_leader.values():
            with suppress(OSError, LookupError), closing(self.connect(led[0], anew=False)) as channel:
                sizes |= channel.sizes(led)
        return sizes

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()


class PartitionRead:
    """Asks for the next answer while the last is being worked on, and tries again for as long as the timeout."""

    def __init__(self, brokers: Brokers, partition: TopicPartition, committed: bool) -> None:
        self._brokers, self._partition, self._committed = brokers, partition, committed
        self.size = brokers.pace.fetch_size
        self._channel: Channel | None = None
        self._is_asked = self._has_failed = False
        self._stuck_since: float | None = None

    def fetch(self, offset: int) -> Fetched:
        while True:
            try:
                fetched = self._answer(offset)
            except (OSError, LookupError) as error:
                self._drop()
                self.wait(str(error) or type(error).__name__, is_gone=isinstance(error, LookupError))
                continue
            if fetched.error:
                self._handle(fetched.error)
            elif fetched.data or not fetched.throttle:
                self._stuck_since = None if fetched.data else self._stuck_since
                return fetched

    def prefetch(self, offset: int) -> None:
        try:
            self._ask(offset)
        except OSError:
            self._drop()

    def wait(self, cause: str, *, is_gone: bool = False) -> None:
        self._stuck_since = self._stuck_since or time.monotonic()
        if time.monotonic() - self._stuck_since < self._brokers.timeout:
            time.sleep(_PAUSE)
        elif is_gone:
            raise StaleError(f"Topic {self._partition.topic} was deleted while it was being read.")
        else:
            raise UnreachableError(
                f"Cannot read {self._partition}: {cause}.", "Check its brokers, or allow more time with --timeout."
            )

    def close(self) -> None:
        if self._channel and not self._is_asked:
            self._brokers.release(self._channel)
        else:
            self._drop()

    def _ask(self, offset: int) -> Channel:
        self._channel = self._channel or self._brokers.connect(self._partition, anew=self._has_failed)
        if not self._is_asked:
            self._is_asked = True
            patience = min(self._brokers.timeout / 2, _PATIENCE) if self._stuck_since else 0
            self._channel.ask_fetch(self._partition, offset, self.size, patience, committed=self._committed)
        return self._channel

    def _answer(self, offset: int) -> Fetched:
        fetched = self._ask(offset).read_fetch()
        self._is_asked = False
        self._brokers.pace.spend(len(fetched.data))
        if fetched.throttle:
            time.sleep(fetched.throttle)
        return fetched

    def _handle(self, code: int) -> None:
        if code == _OUT_OF_RANGE:
            raise records_deleted(self._partition)
        if code == _DENIED:
            raise DeniedError(
                f"Access was denied while reading {self._partition}.", "The login needs Read on the topic."
            )
        if code not in _PASSING:
            raise StreamctlError(f"The broker refused to read {self._partition}, with Kafka's error code {code}.")
        self._drop()
        self.wait(f"its broker answers with Kafka's error code {code}")

    def _drop(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel, self._is_asked, self._has_failed = None, False, True


def records_deleted(partition: TopicPartition) -> StaleError:
    return StaleError(
        f"Records of {partition} were deleted while it was being read.",
        "Retention or a reset moved the log. Run the command again.",
    )
