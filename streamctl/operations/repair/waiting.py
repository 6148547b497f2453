"""The sources of records that waited in a repartition topic."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streamctl.fold.context import JobContext
from streamctl.formats.routing import subscriber_key, with_subscriber_partition
from streamctl.log.records import AnyRecord
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.topics import LogSource, Span, TopicPartition
from streamctl.operations.repair.source_base import BaseSource, Blocks
from streamctl.operations.repair.spread import Route
from streamctl.operations.sources import open_log_dirs


def committed_blocks(source: LogSource, span: Span) -> Blocks:
    """With their headers, and with the records that have no key."""
    committed = (batch for batch, status in scan(source, span) if status is BatchStatus.COMMITTED)
    return (batch.all_records(span.start, span.stop) for batch in committed)


class LiveUnprocessed(BaseSource, frozen=True):
    """The records that wait in a repartition topic of another application."""

    topic: str
    partition: int
    start: int
    stop: int

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        yield committed_blocks(context.source, Span(TopicPartition(self.topic, self.partition), self.start, self.stop))


class BackupUnprocessed(BaseSource, frozen=True):
    """The records that a repartition topic held from offset `start`, where the group's commit was."""

    directory: str
    topic: str
    partition: int
    start: int

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        partition = TopicPartition(self.topic, self.partition)
        with open_log_dirs([Path(self.directory)]) as logs:
            yield committed_blocks(logs, Span(partition, self.start, logs.bounds([partition])[partition].stable))


class SpreadUnprocessed(BaseSource, frozen=True):
    """Of the records that waited in a repartition topic, those that belong in one of its new partitions."""

    directory: str
    waiting: tuple[BackupUnprocessed, ...]
    partition: int
    route: Route
    subscribers: Route | None = None
    """If the records are the subscriptions of a foreign-key join, where the referring rows go."""

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        with closing(self._blocks(context)) as blocks:
            yield blocks

    def _blocks(self, context: JobContext) -> Generator[list[AnyRecord]]:
        for old in self.waiting:
            with old.in_order(context) as blocks:
                for block in blocks:
                    targets = self.route.destinations(block, old.partition)
                    yield [self._moved(e) for e, target in zip(block, targets, strict=True) if target == self.partition]

    def _moved(self, record: AnyRecord) -> AnyRecord:
        key, value, time, headers, offset = record
        if value and self.subscribers:
            value = with_subscriber_partition(value, *self.subscribers.partitions([subscriber_key(value)]))
        return key, value, time, headers, offset
