"""The way back from a store's rows to changelog records, from which Streams restores the same rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path

from streamctl.fold.context import JobContext
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import I64
from streamctl.formats.table import Rows
from streamctl.model.topics import Record
from streamctl.state.database import open_database
from streamctl.state.directory import DatabaseDir

_BLOCK_ROWS = 1_000


@contextmanager
def store_records(
    databases: Sequence[DatabaseDir], store_format: StoreFormat, time: int, context: JobContext, *, by_key: bool
) -> Iterator[Iterator[list[Record]]]:
    """Sorted by key, or else in an order to write them in. `time` is for rows that show no timestamp."""
    blocks = (block for _, path in databases for block in _records(path, store_format, time, context.scratch))
    sorts = 2 if by_key and store_format.has_versions else 1
    with ExitStack() as stack:
        stack.callback(blocks.close)
        ordered: Iterator[list[Record]] = blocks
        if store_format.has_versions:
            ordered = stack.enter_context(_in_time_order(ordered, context.scratch, context.memory // sorts))
        if store_format.segmented or (by_key and store_format.has_versions):
            sorter = stack.enter_context(Sorter[Record](context.scratch, context.memory // sorts, latest_only=False))
            for block in ordered:
                sorter.add(block)
            ordered = sorter.blocks()
        yield ordered


def _records(path: Path, store_format: StoreFormat, time: int, scratch: Path) -> Iterator[list[Record]]:
    with open_database(path, scratch) as database:
        rows = Rows(database, store_format.envelopes)
        if not rows.is_mixed:
            for family in rows.families:
                yield from (store_format.records(family, block, time) for block in database.blocks(family))
            return
        for family, run in groupby(rows.scan(), attrgetter("family")):
            while block := [(row.key, row.value) for row in islice(run, _BLOCK_ROWS)]:
                yield store_format.records(family, block, time)


@contextmanager
def _in_time_order(blocks: Iterable[list[Record]], scratch: Path, memory: int) -> Iterator[Iterator[list[Record]]]:
    """A restore drops a version that is too far behind the newest of any key. Of equal ones, the last read is kept."""
    with Sorter[tuple[bytes, Record]](scratch, memory, latest_only=True) as sorter:
        for block in blocks:
            sorter.add([(I64.pack(record[2]) + record[0], record) for record in block])
        yield ([record for _, record in block] for block in sorter.blocks())
