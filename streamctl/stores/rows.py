"""Where the rows of a store come from. `restore` writes these rows, and `verify` compares them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, Protocol

from streamctl.fold.context import Folded, JobContext
from streamctl.fold.records import Watcher, fold
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import Replay, RowBlock, StoreFormat
from streamctl.formats.table import Rows
from streamctl.model.folding import FoldRule, RowRule, WritesRows
from streamctl.model.retention import Retention
from streamctl.model.topics import Span
from streamctl.state.database import open_database
from streamctl.state.directory import DatabaseDir
from streamctl.state.tables import SstFiles


class StoreRows(NamedTuple):
    blocks: Iterator[RowBlock]
    """The rows to put or delete. Blocks of different segments alternate, and within each segment the keys ascend."""
    records: int
    """How many records were read."""
    stream_time: int
    """The store's, once it has these rows."""


@dataclass(frozen=True)
class KernelRows(Iterator[RowBlock]):
    """Rows that are still folded records in the kernel. They can be had once: as blocks, or in SST files."""

    blocks: Iterator[RowBlock]
    folded: WritesRows
    rule: RowRule

    def __next__(self) -> RowBlock:
        return next(self.blocks)

    def write(self, files_of: Callable[[int | None], Sequence[SstFiles]]) -> None:
        from streamctl.fold import native

        native.write_rows(self.folded, self.rule, files_of)


class RowSource(Protocol):
    """The sorted rows of one store of one task. A source is sent to a worker, so it must be picklable."""

    @property
    def store_format(self) -> StoreFormat: ...

    @property
    def retention(self) -> Retention: ...

    @property
    def spans(self) -> Sequence[Span]:
        """What it reads of changelogs."""

    @property
    def name(self) -> str:
        """What messages call the source."""

    @property
    def length(self) -> int:
        """How many offsets it reads."""

    def read(
        self,
        job_context: JobContext,
        report: Callable[[int], None],
        existing: Sequence[DatabaseDir] = (),
        stream_time: int = -1,
    ) -> AbstractContextManager[StoreRows]:
        """The changes to the `existing` databases, which are at `stream_time` and are only read.

        `report` is told how many offsets have been read. Raises MalformedError if the records do not fit the format.
        """


@dataclass(frozen=True)
class ChangelogRows:
    """The `RowSource` that folds a range of a changelog."""

    store_format: StoreFormat
    retention: Retention
    spans: Sequence[Span]
    """One for a task's store; one per partition for a global store."""

    @property
    def name(self) -> str:
        return str(self.spans[0].partition)

    @property
    def length(self) -> int:
        return sum(span.length for span in self.spans)

    @contextmanager
    def read(
        self,
        job_context: JobContext,
        report: Callable[[int], None],
        existing: Sequence[DatabaseDir] = (),
        stream_time: int = -1,
    ) -> Iterator[StoreRows]:
        store_format = self.store_format
        memory = job_context.memory if store_format.rows_come_sorted else job_context.memory // 2
        rule = replace(store_format.fold_rule(self.retention), headers=store_format.reads_headers)
        watcher = Watcher(report, store_format.check_record)
        with ExitStack() as stack:
            folded = stack.enter_context(self._fold(rule, replace(job_context, memory=memory), watcher, stream_time))
            before = None
            if existing and store_format.has_versions:
                before = stack.enter_context(open_database(existing[0].path, job_context.scratch))
            replay = Replay(self.retention, folded.stream_time, before)
            blocks = store_format.rows(folded.blocks, replay)
            if not store_format.rows_come_sorted:
                blocks = sort_rows(blocks, job_context.scratch, memory)
            elif isinstance(folded.blocks, WritesRows) and (row_rule := store_format.row_rule(replay)):
                blocks = KernelRows(blocks, folded.blocks, row_rule)
            yield StoreRows(blocks, folded.records, folded.stream_time)

    def _fold(
        self, rule: FoldRule, job_context: JobContext, watcher: Watcher, stream_time: int
    ) -> AbstractContextManager[Folded]:
        return fold(self.spans, rule, job_context, watcher, stream_time)


def find_stream_time(store_format: StoreFormat, existing: Sequence[DatabaseDir], scratch: Path) -> int:
    if not existing or not store_format.expires:
        return -1
    newest = existing[-1]
    with open_database(newest.path, scratch) as database:
        return max(store_format.find_stream_time(Rows(database, store_format.envelopes)), newest.segment or -1)


def sort_rows(blocks: Iterable[RowBlock], scratch: Path, memory: int) -> Iterator[RowBlock]:
    """The second sort, for formats whose rows are ordered otherwise than their changelog keys."""
    with Sorter[tuple[bytes, bytes | None, int | None]](scratch, memory, latest_only=False) as sorter:
        for segment, rows in blocks:
            sorter.add([(key, value, segment) for key, value in rows])
        for block in sorter.blocks():
            for segment, run in groupby(block, itemgetter(2)):
                yield RowBlock(segment, [(key, value) for key, value, _ in run])
