"""Reads committed records through librdkafka, for as long as all goes well. It joins no group and commits nothing."""

import logging
import time
from collections.abc import Collection, Generator
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, cast

import confluent_kafka as kafka_api
from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from streamctl.cluster.connection import Address
from streamctl.cluster.continuity import Continuity
from streamctl.cluster.rate_limit import RateLimiter
from streamctl.model.topics import Chunk, Record, Span, payload_size
from streamctl.retry import Retry
from streamctl.settings.connection import Connection

_FIRST_CHUNK, _CHUNK_RECORDS = 20, 500
_POLL, _LOOK_UP = 0.02, 1.0
_LONGEST_SILENCE = 5.0
"""However long the timeout, since a login that is refused looks like silence too."""
_RECORD_OVERHEAD = 10

_LOG = logging.getLogger("streamctl.librdkafka")
_LOG.addHandler(logging.NullHandler())

_SETTINGS = {
    "logger": _LOG,
    "error_cb": _LOG.debug,
    "group.id": "streamctl-reader",  # librdkafka demands one, even of a consumer that never joins.
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "allow.auto.create.topics": False,
    "check.crcs": True,
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 5,
    "fetch.message.max.bytes": 2 << 20,
    "queued.max.messages.kbytes": 8 << 10,
    "queued.min.messages": 30_000,
}


class Reader:
    def __init__(self, connection: Connection, limiter: RateLimiter, brokers: Collection[Address]) -> None:
        """It starts from `brokers` if any are known, since the bootstrap servers may have gone by now."""
        self._patience, self._limiter = min(Retry(connection.timeout).patience, _LONGEST_SILENCE), limiter
        servers = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in brokers]
        # librdkafka reads ahead by itself, so a rate holds only if it has little room to.
        ahead = {"fetch.message.max.bytes": limiter.fetch_size, "queued.max.messages.kbytes": limiter.fetch_size >> 10}
        limits = (
            ahead | {"message.max.bytes": 1000, "fetch.max.bytes": limiter.fetch_size} if limiter.is_limited else {}
        )
        own = {"bootstrap.servers": ",".join(servers) or connection.bootstrap_servers}
        self._consumer = Consumer(connection.consumer.for_librdkafka() | _SETTINGS | limits | own)

    def read(self, span: Span, continuity: Continuity, *, headers: bool) -> Generator[Chunk, None, int]:
        """Returns how far it got: short of the span's stop after an error or a silence, which it does not judge."""
        self._assign(span)
        position, sign_of_life, moved_at = span.start, None, time.monotonic()
        count = _FIRST_CHUNK
        while position < span.stop and time.monotonic() - moved_at < self._patience:
            data, end, has_failed = _sort_out(self._consumer.consume(count, _POLL))
            if data:
                end = max(end, data[-1].offset() + 1)
                continuity.follow(_epoch(data[0]), _epoch(data[-1]), data[-1].offset() + 1)
            records = _records(data, span.stop, headers)
            size = payload_size(records) + _RECORD_OVERHEAD * len(records)
            self._limiter.spend(size)
            if records:  # About one fetch at a time, however large the records are.
                count = min(max(self._limiter.fetch_size * len(records) // size, 1), 2 * count, _CHUNK_RECORDS)
            if end > position:
                position = min(end, span.stop)
                yield Chunk(records, position)
            if has_failed:
                break
            # A long stretch of aborted records yields no message, though the consumer does advance.
            (current,) = self._consumer.position([kafka_api.TopicPartition(*span.partition)])
            if current.offset != sign_of_life:
                sign_of_life, moved_at = current.offset, time.monotonic()
        self._consumer.unassign()
        return position

    def close(self) -> None:
        self._consumer.close()

    def _assign(self, span: Span) -> None:
        self._consumer.assign([kafka_api.TopicPartition(*span.partition, span.start)])
        # Left to itself, librdkafka looks a new topic up only at its next tick, up to a second later.
        with suppress(KafkaException):
            self._consumer.list_topics(span.partition.topic, min(self._patience, _LOOK_UP))


def _sort_out(messages: list[Any]) -> tuple[list[Any], int, bool]:
    """The records up to the first error, the end of the log if it was reached or else 0, and whether one came."""
    if not any(map(Message.error, messages)):
        return messages, 0, False
    data, end = [], 0
    for message in messages:
        if (error := message.error()) is None:
            data.append(message)
        elif error.code() == KafkaError._PARTITION_EOF:  # This is what carries a read past markers.
            end = message.offset()
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            return data, end, True
    return data, end, False


def _records(data: list[Any], stop: int, headers: bool) -> list[Record]:
    # Column by column, so that no Python code runs for each record.
    keys, offsets = list(map(Message.key, data)), cast(list[int], list(map(Message.offset, data)))
    times = map(itemgetter(1), map(Message.timestamp, data))
    all_headers = map(Message.headers, data) if headers else repeat(None)
    records: list[Any] = list(zip(keys, map(Message.value, data), times, all_headers, offsets, strict=False))
    if offsets and (offsets[-1] >= stop or None in keys):
        return [record for record in records if record[0] is not None and record[4] < stop]
    return records


def _epoch(message: Any) -> int:
    return -1 if (epoch := message.leader_epoch()) is None else int(epoch)
