"""Asks a partition's leader, through leader changes, broker restarts, silence and throttling."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import TypeAlias, TypeVar

from streamctl.cluster.connection import Address, BrokerConnection, Fetched
from streamctl.cluster.lookups import RefusalError, log_start, raise_for
from streamctl.cluster.rate_limit import RateLimiter
from streamctl.errors import DeniedError, StaleError, StreamctlError, UnreachableError
from streamctl.formats.binary import MalformedError
from streamctl.log.scan import StartMovedError
from streamctl.model.topics import TopicPartition
from streamctl.retry import Retry, passes
from streamctl.settings.connection import Connection

Leaders: TypeAlias = Mapping[TopicPartition, Address | None]
T = TypeVar("T")

_FIRST_HOLD = 0.5
_DISTANT = 0.004
"""A round trip in seconds: about as long as one fetch takes to fold."""
_OUT_OF_RANGE, _DENIED = 1, 29


class LogCutError(StaleError):
    """A log no longer has records that it had, at its end."""


class _UnlistedError(ConnectionError):
    """The cluster does not list the partition. A broker that has only just started lists none."""


class Brokers:
    """Where the leaders are, and a spare connection to each."""

    def __init__(
        self, connection: Connection, limiter: RateLimiter, leaders: Leaders, refresh: Callable[[], Leaders]
    ) -> None:
        self.timeout, self.limiter, self.leaders = connection.timeout, limiter, leaders
        self._connection, self._refresh = connection, refresh
        self._idle: dict[Address, BrokerConnection] = {}
        self._is_distant: dict[Address, bool] = {}

    def ask(self, partition: TopicPartition, question: Callable[[BrokerConnection], T]) -> T:
        with closing(PartitionRead(self, partition, committed=False)) as read:
            return read.ask(question)

    def connect(self, partition: TopicPartition, patience: float, *, anew: bool) -> BrokerConnection:
        if anew or partition not in self.leaders:
            self.leaders = self._refresh()
        if partition not in self.leaders:
            raise _UnlistedError
        if (address := self.leaders[partition]) is None:
            raise ConnectionError("the partition has no leader")
        return self._idle.pop(address, None) or BrokerConnection(address, self._connection.consumer, patience)

    def distant_leader(self, partition: TopicPartition) -> Callable[[], BrokerConnection] | None:
        """If round trips would hold up a read of the partition, a way for any thread to connect to its leader."""
        if (address := self.leaders.get(partition)) is None or self.limiter.is_limited:
            return None
        if address not in self._is_distant:
            # A busy machine makes one look long.
            trips = (self.ask(partition, BrokerConnection.round_trip) for _ in range(2))
            self._is_distant[address] = all(each > _DISTANT for each in trips)
        connect = partial(BrokerConnection, address, self._connection.consumer, Retry(self.timeout).patience)
        return connect if self._is_distant[address] else None

    def release(self, broker: BrokerConnection) -> None:
        if other := self._idle.pop(broker.address, None):
            other.close()
        self._idle[broker.address] = broker

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()


class PartitionRead:
    """Asks for the next answer while the last is being worked on, and tries again for as long as the timeout."""

    def __init__(self, brokers: Brokers, partition: TopicPartition, committed: bool) -> None:
        self._brokers, self._partition, self._committed = brokers, partition, committed
        self.size = brokers.limiter.fetch_size
        self._retry = Retry(brokers.timeout)
        self._broker: BrokerConnection | None = None
        self._is_asked = self._has_failed = False
        self._hold = 0.0
        """Seconds for which the broker may hold back its answer while it has no records at hand."""

    def ask(self, question: Callable[[BrokerConnection], T]) -> T:
        while True:
            try:
                return question(self._connected())
            except (OSError, MalformedError, RefusalError) as error:
                self._drop()
                self._require_passing(error)
                if not self._retry.again(error):
                    raise self._given_up(error) from error

    def fetch(self, offset: int) -> Fetched:
        while True:
            fetched = self.ask(lambda broker: self._answer(broker, offset))
            if fetched.error:
                start = self.ask(lambda broker: log_start(broker, self._partition))
                raise StartMovedError.of(self._partition, start) if start > offset else log_was_cut(self._partition)
            if fetched.data:
                self._retry.succeeded()
            if fetched.data or not fetched.throttle:
                return fetched

    def prefetch(self, offset: int) -> None:
        try:
            self._request(self._connected(), offset)
        except OSError:
            self._drop()

    def wait(self, cause: str) -> None:
        """After an empty answer. Kafka 3.6 and 3.7 give up a read from remote storage when the hold ends."""
        self._hold = min(max(2 * self._hold, _FIRST_HOLD), self._brokers.timeout / 2)
        if not self._retry.again():
            raise self._given_up(ConnectionError(cause))

    def close(self) -> None:
        if self._broker and not self._is_asked:
            self._brokers.release(self._broker)
        else:
            self._drop()

    def _connected(self) -> BrokerConnection:
        patience = self._retry.patience
        self._broker = self._broker or self._brokers.connect(self._partition, patience, anew=self._has_failed)
        self._broker.set_patience(patience + self._hold)
        return self._broker

    def _request(self, broker: BrokerConnection, offset: int) -> None:
        if not self._is_asked:
            self._is_asked = True
            broker.ask_fetch({self._partition: offset}, self.size, self._hold, committed=self._committed)

    def _answer(self, broker: BrokerConnection, offset: int) -> Fetched:
        """Its error is none, or that the offset is out of range."""
        self._request(broker, offset)
        fetched = broker.read_fetch()[self._partition]
        self._is_asked = False
        self._brokers.limiter.spend(len(fetched.data))
        if fetched.throttle:
            time.sleep(fetched.throttle)
        if fetched.error != _OUT_OF_RANGE:
            raise_for(fetched.error)
        return fetched

    def _require_passing(self, error: Exception) -> None:
        if not isinstance(error, RefusalError) or passes(error.code):
            return
        if error.code == _DENIED:
            raise DeniedError(
                f"Access was denied while reading {self._partition}.", "The login needs Read on the topic."
            )
        raise StreamctlError(f"The broker refused to read {self._partition}, with Kafka's error code {error.code}.")

    def _given_up(self, error: Exception) -> StreamctlError:
        if isinstance(error, _UnlistedError):
            return StaleError(f"Topic {self._partition.topic} was deleted while it was being read.")
        return UnreachableError(
            f"Cannot read {self._partition}: {str(error) or type(error).__name__}.",
            "Check that the partition's leader is up, or allow more time with --timeout.",
        )

    def _drop(self) -> None:
        if self._broker:
            self._broker.close()
        self._broker, self._is_asked, self._has_failed = None, False, True


def log_was_cut(partition: TopicPartition) -> LogCutError:
    return LogCutError(
        f"The log of {partition} lost its latest records while it was being read, as in an unclean leader election.",
        "Run the command again, to read what the new leader has.",
    )
