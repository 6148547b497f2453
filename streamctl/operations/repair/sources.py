"""Where the records of a write come from. A source is a part of the plan, and so only says where to find them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from streamctl.errors import StaleError
from streamctl.fold.context import Folded, JobContext, Watcher
from streamctl.fold.packed import in_blocks, unpack
from streamctl.fold.records import fold, in_log_order
from streamctl.formats.kinds import FORMATS
from streamctl.model.topics import Record, Span, TopicPartition
from streamctl.operations.repair.source_base import BaseSource, Blocks
from streamctl.operations.repair.spread import Spread
from streamctl.operations.repair.waiting import BackupUnprocessed, LiveUnprocessed, SpreadUnprocessed
from streamctl.operations.sources import open_log_dirs
from streamctl.snapshots.layers import StoreLayers
from streamctl.snapshots.manifest import SavedRule
from streamctl.snapshots.repository import Snapshot, open_repository
from streamctl.state.directory import read_store_dir
from streamctl.stores.records import store_records
from streamctl.stores.snapshot_rows import SnapshotStart

UNWATCHED = Watcher(lambda read: None, lambda record: None)


class Nothing(BaseSource, frozen=True):
    pass


class Logged(Struct, frozen=True):
    """A changelog record, less its key."""

    value: bytes | None
    timestamp: int
    headers: tuple[tuple[str, bytes | None], ...] = ()

    def record(self, key: bytes) -> Record:
        return key, self.value, self.timestamp, self.headers, 0


class KeyChange(Struct, frozen=True):
    key: bytes
    """As the changelog has it."""
    old: Logged | None
    new: Logged


class Edits(BaseSource, frozen=True):
    kind: str
    changes: tuple[KeyChange, ...]

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        yield in_blocks(each.new.record(each.key) for each in self.changes)


class _Folding(BaseSource, frozen=True):
    rule: SavedRule

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        """A history keeps the order of its log, since a versioned store drops a record that comes too late."""
        half = JobContext(context.source, context.scratch, context.memory // 2)
        with self.by_key(half if self.rule.history else context) as folded:
            if not self.rule.history:
                yield folded.blocks
                return
            with in_log_order(folded.blocks, half) as blocks:
                yield blocks


@lru_cache(maxsize=1)
def _snapshot(url: str, snapshot_id: str) -> Snapshot:
    """A manifest never changes, and each partition needs it."""
    return open_repository(url).snapshot(snapshot_id)


class SnapshotStore(_Folding, frozen=True):
    url: str
    snapshot: str
    store: str
    partition: int

    def by_key(self, context: JobContext) -> AbstractContextManager[Folded]:
        snapshot = _snapshot(self.url, self.snapshot)
        saved = snapshot.manifest.store(self.store)
        if saved is None or (partition := saved.partition(self.partition)) is None:
            raise StaleError(f"Partition {self.partition} of store {self.store} is not in {snapshot}.")
        return SnapshotStart.of(snapshot, saved, [partition]).fold_with([], context, UNWATCHED)


class SnapshotUnprocessed(BaseSource, frozen=True):
    """The records that a repartition topic held beyond the group's commit."""

    url: str
    snapshot: str
    topic: str
    partition: int

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        snapshot, wanted = _snapshot(self.url, self.snapshot), (self.topic, self.partition)
        saved = [each for each in snapshot.manifest.unprocessed if (each.topic, each.partition) == wanted]
        layers = StoreLayers(snapshot.repository, snapshot.id, self.topic, [(self.partition, e.layer) for e in saved])
        with layers.streams(context.scratch, context.memory) as streams:
            yield ([record] for stream in streams for record in unpack(stream))


class BackupLog(_Folding, frozen=True):
    directory: str
    topic: str
    partition: int

    @contextmanager
    def by_key(self, context: JobContext) -> Iterator[Folded]:
        partition = TopicPartition(self.topic, self.partition)
        with ExitStack() as stack:
            logs = stack.enter_context(open_log_dirs([Path(self.directory)]))
            start, stable, _ = logs.bounds([partition])[partition]
            in_backup = JobContext(logs, context.scratch, context.memory)
            yield stack.enter_context(fold([Span(partition, start, stable)], self.rule.fold_rule, in_backup, UNWATCHED))


class LiveLog(_Folding, frozen=True):
    """A changelog partition of another application, which the repair does not change."""

    topic: str
    partition: int
    start: int
    stop: int

    def by_key(self, context: JobContext) -> AbstractContextManager[Folded]:
        span = Span(TopicPartition(self.topic, self.partition), self.start, self.stop)
        return fold([span], self.rule.fold_rule, context, UNWATCHED)


class SpreadLog(BaseSource, frozen=True):
    """What one partition gets of a changelog whose records move. The jobs of `spread_jobs` must have run."""

    spread: Spread
    partition: int

    @property
    def directory(self) -> str:
        return self.spread.directory

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        with self.spread.share(self.partition, context) as blocks:
            yield blocks


class LocalRows(BaseSource, frozen=True):
    """One store of one task on disk."""

    path: str
    kind: str
    time: int
    """The timestamp for rows that show none."""

    @contextmanager
    def by_key(self, context: JobContext) -> Iterator[Folded]:
        with self._records(context, by_key=True) as blocks:
            yield Folded(blocks, 0, -1)

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        with self._records(context, by_key=False) as blocks:
            yield blocks

    def _records(self, context: JobContext, *, by_key: bool) -> AbstractContextManager[Iterator[list[Record]]]:
        if not Path(self.path).is_dir():
            raise StaleError(f"The store {self.path} no longer exists.")
        databases = read_store_dir(Path(self.path)).databases
        return store_records(databases, FORMATS[self.kind], self.time, context, by_key=by_key)


Source: TypeAlias = (
    Nothing
    | Edits
    | SnapshotStore
    | SnapshotUnprocessed
    | BackupLog
    | BackupUnprocessed
    | LocalRows
    | LiveLog
    | LiveUnprocessed
    | SpreadLog
    | SpreadUnprocessed
)
