"""Appends records to a partition, each exactly once however often a request has to be repeated.

librdkafka's producer is not used. It replaces the timestamp 0 with the clock, and has a retry policy of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Final

from kafka.protocol.producer import InitProducerIdRequest, ProduceRequest

from streamctl.cluster.answers import is_ok, whole
from streamctl.cluster.calls import Calls
from streamctl.errors import StaleError
from streamctl.log.encoding import encode_batch
from streamctl.log.records import AnyRecord
from streamctl.model.topics import TopicPartition

DEFAULT_LARGEST_BATCH: Final = 1_000_000
"""Within a broker's default for max.message.bytes."""

_ALL_REPLICAS = -1
_SEQUENCES = 2**31
_RECORD_OVERHEAD = 16


class Producer:
    """Writes to one partition, which ends at offset `end`. It is idempotent, so the broker drops a repeated batch."""

    def __init__(self, calls: Calls, partition: TopicPartition, end: int, largest_batch: int | None) -> None:
        self._calls, self._partition, self.end = calls, partition, end
        self._largest = min(largest_batch or DEFAULT_LARGEST_BATCH, DEFAULT_LARGEST_BATCH)
        self._sequence = 0

    def append(self, blocks: Iterable[Sequence[AnyRecord]]) -> None:
        """Returns once every replica in sync has the records. Raises StaleError if another producer writes too."""
        for records in _gathered(blocks, self._largest // 2):
            self._append(records)

    @cached_property
    def _identity(self) -> tuple[int, int]:
        def attempt() -> tuple[int, int]:
            request = InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=60_000)
            is_ok(answer := self._calls.ask(None, request, 0, 4), "an idempotent producer")
            return answer.producer_id, answer.producer_epoch

        return self._calls.run("starting a producer", attempt)

    def _append(self, records: Sequence[AnyRecord]) -> None:
        batch = encode_batch(records, self._identity, self._sequence)
        if len(batch) > self._largest and len(records) > 1:
            self._append(records[: len(records) // 2])
            self._append(records[len(records) // 2 :])
            return
        if len(batch) > self._largest:  # The limit applies after compression, which the application may have used.
            batch = min(batch, encode_batch(records, self._identity, self._sequence, compress=True), key=len)
        offset = self._calls.run(f"writing to {self._partition}", lambda: self._send(batch))
        if offset != self.end:
            raise StaleError(f"Another producer has written to {self._partition}, at offset {self.end}.")
        self.end, self._sequence = offset + len(records), (self._sequence + len(records)) % _SEQUENCES

    def _send(self, batch: bytes) -> int:
        (topic, number), calls = self._partition, self._calls
        (leader,) = calls.by_leader([self._partition])
        data = ProduceRequest.TopicProduceData
        request = ProduceRequest(
            transactional_id=None,
            acks=_ALL_REPLICAS,
            timeout_ms=int(calls.patience * 1000),
            topic_data=[data(name=topic, partition_data=[data.PartitionProduceData(index=number, records=batch)])],
        )
        topics = calls.ask(leader, request, 3, 9).responses
        answers = {(each.name, part.index): part for each in topics for part in each.partition_responses}
        answer = whole([(topic, number)], answers)[topic, number]
        is_ok(answer, self._partition)
        return int(answer.base_offset)


def _gathered(blocks: Iterable[Sequence[AnyRecord]], size: int) -> Iterator[list[AnyRecord]]:
    """Each request waits for the replicas, so small blocks are sent together."""
    waiting: list[AnyRecord] = []
    filled = 0
    for block in blocks:
        waiting += block
        filled += sum([_RECORD_OVERHEAD + len(record[0] or b"") + len(record[1] or b"") for record in block])
        if filled >= size:
            yield waiting
            waiting, filled = [], 0
    if waiting:
        yield waiting
