"""The rows of a store, from a snapshot's layers and the changelog records that came after them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from streamctl.fold.context import Folded, JobContext, Watcher
from streamctl.fold.packed import merge, pack
from streamctl.fold.records import fold, fold_records, in_log_order
from streamctl.formats.base import StoreFormat
from streamctl.model.folding import FoldRule
from streamctl.model.retention import Retention
from streamctl.model.topics import Record, Span
from streamctl.snapshots.layers import StoreLayers
from streamctl.snapshots.manifest import SavedPartition, SavedRule, SavedStore
from streamctl.snapshots.repository import Snapshot
from streamctl.stores.rows import ChangelogRows, RowSource

_SHARE_FOR_DOWNLOADS = 4
"""One part in so many of a job's memory."""


@dataclass(frozen=True)
class SnapshotStart:
    """What a snapshot has of one store of one task, from which the changelog is read on."""

    layers: StoreLayers
    rule: SavedRule
    stream_time: int

    @classmethod
    def of(cls, snapshot: Snapshot, store: SavedStore, partitions: Sequence[SavedPartition]) -> "SnapshotStart":
        layers = [(each.partition, layer) for each in partitions for layer in each.layers]
        stream_time = max((each.stream_time for each in partitions), default=-1)
        return cls(StoreLayers(snapshot.repository, snapshot.id, store.name, layers), store.rule, stream_time)

    @property
    def snapshot_id(self) -> str:
        return self.layers.snapshot_id

    @property
    def records(self) -> int:
        return sum(layer.records for _, layer in self.layers.layers)

    @property
    def size(self) -> int:
        """The bytes to download."""
        return sum(layer.size for _, layer in self.layers.layers)

    @property
    def plain_size(self) -> int:
        return sum(layer.plain_size for _, layer in self.layers.layers)

    @contextmanager
    def fold_with(self, spans: Sequence[Span], job_context: JobContext, watcher: Watcher) -> Iterator[Folded]:
        """The layers and then the spans, as one fold under the snapshot's rule. Only the spans' records are counted."""
        rule, for_downloads = self.rule.fold_rule, job_context.memory // _SHARE_FOR_DOWNLOADS
        to_sort_in = replace(job_context, memory=job_context.memory - for_downloads)
        with ExitStack() as stack:
            streams = stack.enter_context(self.layers.streams(job_context.scratch, for_downloads))
            newer = Folded(iter(()), 0, self.stream_time)
            if any(span.length for span in spans):
                newer = stack.enter_context(fold(spans, rule, to_sort_in, watcher, self.stream_time))
                if not streams:
                    yield newer
                    return
                streams.append(block.data for block in pack(newer.blocks, rule))
            yield replace(newer, blocks=merge(streams, rule.keep, job_context.scratch))


@dataclass(frozen=True)
class SnapshotRows(ChangelogRows):
    """A `RowSource` for a store that is built from nothing. The spans start where the snapshot ends."""

    start: SnapshotStart

    @property
    def name(self) -> str:
        return f"{super().name} in snapshot {self.start.snapshot_id}"

    @property
    def length(self) -> int:
        return self.start.records + super().length

    @contextmanager
    def _fold(self, rule: FoldRule, job_context: JobContext, watcher: Watcher, stream_time: int) -> Iterator[Folded]:
        is_same_rule = replace(rule, headers=True) == self.start.rule.fold_rule
        job_context = job_context if is_same_rule else replace(job_context, memory=job_context.memory // 3)
        progress = _Progress(self.start, super().length, watcher.report)
        start = replace(self.start, layers=replace(self.start.layers, on_read=progress.add))
        with start.fold_with(self.spans, job_context, watcher) as folded:
            if is_same_rule:
                yield folded
                return
            # The store's kind or retention was not known when the snapshot was taken.
            with (
                in_log_order(folded.blocks, job_context) as blocks,
                fold_records(_checked(blocks, watcher), rule, job_context) as again,
            ):
                yield replace(again, records=folded.records)


def rows_from(
    start: SnapshotStart | None, store_format: StoreFormat, retention: Retention, spans: Sequence[Span]
) -> RowSource:
    return (
        SnapshotRows(store_format, retention, spans, start) if start else ChangelogRows(store_format, retention, spans)
    )


class _Progress:
    """Counts the layers' records as read in step with their bytes. The spans are read before the layers."""

    def __init__(self, start: SnapshotStart, before: int, report: Callable[[int], None]) -> None:
        self._before, self._report = before, report
        self._records_per_byte, self._read = start.records / (start.plain_size or 1), 0

    def add(self, size: int) -> None:
        self._read += size
        self._report(self._before + round(self._read * self._records_per_byte))


def _checked(blocks: Iterable[list[Record]], watcher: Watcher) -> Iterator[list[Record]]:
    for block in blocks:
        watcher.check(block[0])
        yield block
