"""Carries out the write to one partition."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from streamctl.cluster.cluster import Cluster
from streamctl.errors import DamagedError
from streamctl.fold.context import JobContext
from streamctl.fold.packed import in_blocks
from streamctl.formats.binary import MalformedError
from streamctl.model.topics import Bounds, Span
from streamctl.operations.repair.differences import compare
from streamctl.operations.repair.source_base import Blocks
from streamctl.operations.repair.values import Write, WriteMethod
from streamctl.snapshots.manifest import SavedRule


class Written(NamedTuple):
    first: int
    end: int


@dataclass(frozen=True)
class WriteJob:
    write: Write
    bounds: Bounds
    """Of the partition just before the write. The records that it replaces are deleted by then."""
    largest_batch: int | None

    @property
    def length(self) -> int:
        return self.write.records or 0

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Written:
        assert isinstance(job_context.source, Cluster)
        first = self.bounds.end
        producer = job_context.source.topic_admin.producer(self.write.partition, first, self.largest_batch)

        def reported(blocks: Blocks) -> Blocks:
            for block in blocks:
                yield block
                report(min(producer.end - first, self.length))

        try:
            with self._blocks(job_context) as blocks:
                producer.append(reported(blocks))
        except MalformedError as error:
            raise DamagedError(f"A record for {self.write.partition} does not fit its store: {error}.") from error
        return Written(first, producer.end)

    @contextmanager
    def _blocks(self, context: JobContext) -> Iterator[Blocks]:
        method, source = self.write.method, self.write.source
        logged = Span(self.write.partition, self.bounds.start, self.bounds.end)
        if method not in (WriteMethod.MATCH, WriteMethod.FILL) or not logged.length:
            with source.in_order(context) as blocks:
                yield blocks
            return
        rule: SavedRule = getattr(source, "rule", SavedRule())
        with compare(source, logged, rule.fold_rule, context) as found:
            expired_before = rule.expired_before(found.wanted.stream_time)
            yield in_blocks(found.changes(expired_before) if method is WriteMethod.MATCH else found.missing())
