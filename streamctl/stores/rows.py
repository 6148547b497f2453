"""The rows that a stretch of changelog leaves in a store. Restore writes them, and verify compares them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from streamctl.fold.context import JobContext
from streamctl.fold.records import Watcher, fold
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import Replay, RowBlock, StoreFormat
from streamctl.formats.table import Rows
from streamctl.model.retention import Retention
from streamctl.model.topics import Span
from streamctl.state.database import open_database
from streamctl.state.directory import DatabaseDir


class Recipe(NamedTuple):
    store_format: StoreFormat
    retention: Retention
    spans: Sequence[Span]
    existing: Sequence[DatabaseDir] = ()
    """The store as it is where the spans start. It is only read."""
    stream_time: int = -1
    """That of `existing`."""


class Replayed(NamedTuple):
    blocks: Iterator[RowBlock]
    """What changes. Segments take turns, and within each the keys ascend."""
    records: int
    stream_time: int


@contextmanager
def replay(recipe: Recipe, job_context: JobContext, report: Callable[[int], None]) -> Iterator[Replayed]:
    """Raises MalformedError if the records are not those of the kind."""
    store_format = recipe.store_format
    memory = job_context.memory if store_format.rows_come_sorted else job_context.memory // 2
    rule = replace(store_format.fold_rule(recipe.retention), headers=store_format.reads_headers)
    watcher = Watcher(report, store_format.check_record)
    with ExitStack() as stack:
        folded = stack.enter_context(
            fold(recipe.spans, rule, replace(job_context, memory=memory), watcher, recipe.stream_time)
        )
        before = None
        if recipe.existing and store_format.has_versions:
            before = stack.enter_context(open_database(recipe.existing[0].path, job_context.scratch))
        blocks = store_format.rows(folded.blocks, Replay(recipe.retention, folded.stream_time, before))
        if not store_format.rows_come_sorted:
            blocks = sort_rows(blocks, job_context.scratch, memory)
        yield Replayed(blocks, folded.records, folded.stream_time)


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
