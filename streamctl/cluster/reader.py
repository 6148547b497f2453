"""Reads committed records of one partition at a time. It joins no group and commits nothing."""

import time
from collections.abc import Iterator
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any, cast

import confluent_kafka as kafka_api
from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from streamctl.cluster.brokers import records_deleted
from streamctl.cluster.failures import Failures, is_transient
from streamctl.cluster.pace import Pace
from streamctl.model.topics import Chunk, Record, Span, payload_size
from streamctl.settings.connection import Connection

_FIRST_CHUNK, _CHUNK_RECORDS = 20, 500
_POLL, _LOOK_UP = 0.02, 1.0
_RECORD_OVERHEAD = 10

_SETTINGS = {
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
    def __init__(self, connection: Connection, pace: Pace) -> None:
        self._timeout, self._pace = connection.timeout, pace
        self._failures = Failures(connection.consumer)
        # librdkafka reads ahead by itself, so a rate holds only if it has little room to.
        ahead = {"fetch.message.max.bytes": pace.fetch_size, "queued.max.messages.kbytes": pace.fetch_size >> 10}
        limits = ahead | {"message.max.bytes": 1000, "fetch.max.bytes": pace.fetch_size} if pace.is_limited else {}
        self._consumer = Consumer(self._failures.client_settings() | _SETTINGS | limits)

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        if not span.length:
            return
        self._assign(span)
        position, sign_of_life, moved_at = span.start, None, time.monotonic()
        count = _FIRST_CHUNK
        while position < span.stop:
            records, reached = self._take(self._consumer.consume(count, _POLL), span, headers)
            size = payload_size(records) + _RECORD_OVERHEAD * len(records)
            self._pace.spend(size)
            if records:  # About one fetch at a time, however large the records are.
                count = min(max(self._pace.fetch_size * len(records) // size, 1), 2 * count, _CHUNK_RECORDS)
            if reached > position:
                position = min(reached, span.stop)
                yield Chunk(records, position)
            # A long stretch of aborted records yields no message, though the consumer does advance.
            (current,) = self._consumer.position([kafka_api.TopicPartition(*span.partition)])
            if current.offset != sign_of_life:
                sign_of_life, moved_at = current.offset, time.monotonic()
                continue
            self._failures.raise_if_hopeless()
            if time.monotonic() - moved_at > self._timeout:
                raise self._failures.unanswered(f"reading {span.partition} at offset {position}")
        self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()

    def _assign(self, span: Span) -> None:
        self._consumer.assign([kafka_api.TopicPartition(*span.partition, span.start)])
        try:
            # Left to itself, librdkafka looks a new topic up only at its next tick, up to a second later.
            self._consumer.list_topics(span.partition.topic, min(self._timeout, _LOOK_UP))
        except KafkaException as error:
            # The read goes on waiting, and there hears of a refused login.
            if not is_transient(error.args[0]):
                raise self._failures.explain(error.args[0], f"reading {span.partition}") from error

    def _take(self, messages: list[Any], span: Span, headers: bool) -> tuple[list[Record], int]:
        """The records before the span's stop, and the next offset to read if the messages tell, or 0."""
        reached, data = 0, list(filterfalse(Message.error, messages))
        if len(data) < len(messages):
            reached = max(self._end_of_log(message, span) for message in messages if message.error() is not None)
        # Column by column, so that no Python code runs for each record.
        keys, offsets = list(map(Message.key, data)), cast(list[int], list(map(Message.offset, data)))
        times = map(itemgetter(1), map(Message.timestamp, data))
        all_headers = map(Message.headers, data) if headers else repeat(None)
        records: list[Any] = list(zip(keys, map(Message.value, data), times, all_headers, offsets, strict=False))
        if offsets:
            reached = max(reached, offsets[-1] + 1)
        if reached > span.stop or None in keys:
            records = [record for record in records if record[0] is not None and record[4] < span.stop]
        return records, reached

    def _end_of_log(self, message: Any, span: Span) -> int:
        """The offset of an end-of-log event, which is what carries a read past markers. Raises real errors."""
        error: KafkaError = message.error()
        if error.code() == KafkaError._PARTITION_EOF:
            return int(message.offset())
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            raise records_deleted(span.partition)
        if error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED and not is_transient(error):
            raise self._failures.explain(error, f"reading {span.partition}")
        return 0
