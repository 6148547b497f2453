"""The end of a changelog that a running application has not flushed to its store yet."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from streamctl.errors import UndecidedError
from streamctl.fold.context import JobContext
from streamctl.formats.base import RowBlock, StoreFormat
from streamctl.model.offsets import UNKNOWN_OFFSET, next_to_read
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.state.directory import DatabaseDir
from streamctl.state.overlay import as_change
from streamctl.stores import health
from streamctl.stores.local import LocalStore
from streamctl.stores.log_agreement import compare_with_log
from streamctl.stores.rows import ChangelogRows, StoreRows


@dataclass(frozen=True)
class TailRows(ChangelogRows):
    """The rows of a changelog's tail, in the segments that the application has. So no retention is needed."""

    segments: Sequence[int]
    """The start times of those on disk. Streams makes a segment with its first row, and has dropped any older one."""
    is_overlay: bool
    """Whether the rows are changes to those on disk, or all that the store has."""

    @contextmanager
    def read(
        self,
        job_context: JobContext,
        report: Callable[[int], None],
        existing: Sequence[DatabaseDir] = (),
        stream_time: int = -1,
    ) -> Iterator[StoreRows]:
        with super().read(job_context, report) as rows:
            yield rows._replace(blocks=self._arranged(rows.blocks))

    def _arranged(self, blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
        for segment, rows in blocks:
            if self.is_overlay:
                rows = [(key, as_change(value)) for key, value in rows]
            if not (self.segments and self.store_format.expires):
                yield RowBlock(segment, rows)
                continue
            placed: dict[int, list[tuple[bytes, bytes | None]]] = defaultdict(list)
            for row in rows:
                placed[bisect_right(self.segments, self.store_format.row_time(row[0]) or 0)].append(row)
            yield from (RowBlock(self.segments[number - 1], each) for number, each in placed.items() if number)


def flushed_to(
    store: LocalStore,
    store_format: StoreFormat,
    info: TopicInfo,
    bounds: Mapping[TopicPartition, Bounds],
    source: LogSource,
    scratch: Path | None,
) -> dict[TopicPartition, int] | None:
    """For each partition, an offset before which every record is on disk. None if the changelog must give all rows.

    The disk may be further, which does no harm where a record that is applied twice gives the same row.
    """
    saved = _saved_offsets(store, next(iter(bounds)).topic)
    if not store.samples or not all(saved.get(partition, UNKNOWN_OFFSET) >= 0 for partition in bounds):
        return None
    positions = {partition: next_to_read(store.task.id, saved[partition]) for partition in bounds}
    for partition, position in positions.items():
        if position > bounds[partition].end:
            raise _another_log(store, f"it is at offset {position} of {partition}, beyond that log's end")
    logs = {partition: (position, bounds[partition]) for partition, position in positions.items()}
    if (agreement := compare_with_log(store, store_format, info, logs, source, scratch)).mostly_differs:
        raise _another_log(store, f"{agreement.differing} of the last {agreement.compared} keys have other values")
    # Versions and the duplicates of a join are kept under other keys than they are logged.
    if any(store_format.identity(row.key) != row.key for row, _ in store.samples):
        return None
    unread = [Span(each, max(at, bounds[each].start), bounds[each].stable) for each, at in positions.items()]
    return None if health.why_tombstones_may_be_missed(store, info, source, unread) else positions


def _saved_offsets(store: LocalStore, topic: str) -> dict[TopicPartition, int]:
    """From 4.3 each segment flushes when it likes, with its own offset, so the one that is furthest behind counts."""
    if not store.stored or store.own_file is not None:
        return store.applied_offsets(topic)
    each_database = [
        store.stored[path].offsets if path in store.stored else {} for _, path in store.directory.databases
    ]
    return {
        partition: min(offsets.get(partition, UNKNOWN_OFFSET) for offsets in each_database)
        for partition in store.applied_offsets(topic)
    }


def _another_log(store: LocalStore, reason: str) -> UndecidedError:
    return UndecidedError(
        f"Store {store.name} of task {store.task.id} was not made from the changelog in this cluster: {reason}.",
        "Check that this is the application's cluster.",
    )
