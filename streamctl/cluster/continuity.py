"""Holds a read to one log: the topic whose bounds were taken, and one history of each partition."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple, TypeAlias

from streamctl.cluster import lookups
from streamctl.cluster.brokers import Brokers, LogCutError, PartitionRead, log_was_cut
from streamctl.errors import DeniedError, StaleError
from streamctl.log.batch import PREFIX, Batch
from streamctl.log.scan import StartMovedError
from streamctl.model.topics import Bounds, TopicPartition


class KnownBatch(NamedTuple):
    """Stands in for the id of a topic that has none: a log may lose the record at an offset, but never changes it."""

    partition: TopicPartition
    offset: int
    data: bytes


Identity: TypeAlias = str | KnownBatch
"""A topic's id, or a batch of the topic."""


def last_batch(brokers: Brokers, bounds: Mapping[TopicPartition, Bounds]) -> KnownBatch | None:
    """Of the longest of a topic's partitions. It is the last that retention or the cleaner would remove."""
    partition = max(bounds, key=lambda each: bounds[each].end - bounds[each].start)
    start, _, end = bounds[partition]
    # Bounds are also taken of topics that the login may not read, and of those that are purged all the time.
    with suppress(DeniedError, StartMovedError):
        return KnownBatch(partition, end - 1, _batch_at(brokers, partition, end - 1)) if start < end else None
    return None


class Continuity:
    """Of one read of one partition. Each check raises StaleError."""

    def __init__(self, brokers: Brokers, partition: TopicPartition, identity: Identity | None) -> None:
        self._brokers, self._partition, self._identity = brokers, partition, identity
        self._epoch, self._position = -1, 0

    @property
    def epoch(self) -> int:
        """The leader epoch of the last batch that was read."""
        return self._epoch

    def follow(self, first_epoch: int, last_epoch: int, position: int) -> None:
        """Takes the leader epochs of the batches that lead up to `position`, before their records are used.

        Whatever is written after a log was cut has a new epoch, so only a change of epoch needs a question.
        """
        if self._epoch >= 0 and not first_epoch == last_epoch == self._epoch:
            self.check()
        self._epoch, self._position = last_epoch, position

    def check(self) -> None:
        """That the leader still has what was read."""
        self.check_topic()
        if self._epoch >= 0:
            partition, epoch = self._partition, self._epoch
            found, end = self._brokers.ask(partition, lambda broker: lookups.end_of_epoch(broker, partition, epoch))
            if found != epoch or end < self._position:
                raise log_was_cut(partition)

    def check_topic(self) -> None:
        topic, known = self._partition.topic, self._identity
        if isinstance(known, str):
            if self._brokers.ask(self._partition, lambda broker: lookups.topic_id(broker, topic)) != known:
                raise _recreated(topic, "")
        elif known and not _is_still_there(self._brokers, known):
            raise _recreated(topic, ", or has lost its latest records")


def _is_still_there(brokers: Brokers, known: KnownBatch) -> bool:
    """Or has gone in the way that retention and the cleaner remove records."""
    try:
        data = _batch_at(brokers, known.partition, known.offset)
    except StartMovedError:
        return True
    except LogCutError:
        return False
    if data == known.data:
        return True
    before, now = (Batch(each, f"A batch of {known.partition}") for each in (known.data, data))
    if now.base_offset >= before.next_offset:
        return True
    kept = before.all_records(before.base_offset, before.next_offset)
    return _outline(now) == _outline(before) and all(
        record in kept for record in now.all_records(now.base_offset, now.next_offset)
    )


def _outline(batch: Batch) -> tuple[int, int, int]:
    """What the cleaner leaves as it is."""
    return batch.base_offset, batch.next_offset, batch.producer_id


def _batch_at(brokers: Brokers, partition: TopicPartition, offset: int) -> bytes:
    with closing(PartitionRead(brokers, partition, committed=False)) as read:
        read.size = 1  # A broker sends the first batch whole, however little is asked for.
        while len(data := read.fetch(offset).data) < PREFIX.size:
            read.wait(f"the leader sends nothing from offset {offset}")
    return data[: PREFIX.size + PREFIX.unpack_from(data)[1]]


def _recreated(topic: str, otherwise: str) -> StaleError:
    return StaleError(
        f"Topic {topic} was deleted while it was being read and has been made anew{otherwise}.",
        "Run the command again, to read the topic as it is now.",
    )
