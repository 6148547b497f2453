"""Walks rows beside those of a store, a block at a time, so that equal blocks cost one comparison."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias, cast

from streamctl.fold.context import JobContext
from streamctl.formats.base import RowBlock, StoreFormat
from streamctl.formats.likeness import upgraded
from streamctl.formats.table import Rows
from streamctl.state.database import Database, open_database
from streamctl.state.directory import DatabaseDir
from streamctl.stores.rows import sort_rows

Block: TypeAlias = list[tuple[bytes, bytes | None]]

_KEY = itemgetter(0)
_BLOCK_ROWS = 1_000


class Aligned(NamedTuple):
    """All the rows of both sides in one range of keys."""

    segment: int | None
    given: Block
    held: Block


class OpenStore:
    """A store's rows as one family, whatever upgrades and restores it has been through."""

    def __init__(
        self, store_format: StoreFormat, databases: dict[int | None, Database], job_context: JobContext
    ) -> None:
        self._form, self._databases, self._bench = store_format, databases, job_context
        self._rows = {segment: Rows(database, store_format.envelopes) for segment, database in databases.items()}

    def has(self, segment: int | None, key: bytes) -> bool:
        return segment in self._rows and self._rows[segment].get(key) is not None

    def is_upgrading(self, segment: int | None) -> bool:
        """Whether the segment has rows in a family that the kind no longer writes."""
        return segment in self._rows and not self._rows[segment].families <= {self._form.envelope.family}

    def align(self, blocks: Iterable[RowBlock]) -> Iterator[Aligned]:
        """Every row of the store comes once, as does every given one."""
        readers = {segment: self._blocks(segment) for segment in self._databases}
        waiting: dict[int | None, Block] = {}
        for segment, given in blocks:
            while given:
                held = waiting.pop(segment, None) or next(readers.get(segment, iter(())), [])
                last = min(given[-1][0], held[-1][0]) if held else given[-1][0]
                given_end, held_end = bisect_right(given, last, key=_KEY), bisect_right(held, last, key=_KEY)
                yield Aligned(segment, given[:given_end], held[:held_end])
                given, waiting[segment] = given[given_end:], held[held_end:]
        for segment, reader in readers.items():
            yield Aligned(segment, [], waiting.get(segment, []))
            yield from (Aligned(segment, [], held) for held in reader)

    def after(self, changes: Iterable[RowBlock]) -> Iterator[RowBlock]:
        """The store's rows as a catch-up would leave them. Deletes stay in, as values of None."""
        for segment, given, held in self.align(changes):
            yield RowBlock(segment, sorted((dict(held) | dict(given)).items()) if given else held)

    def _blocks(self, segment: int | None) -> Iterator[Block]:
        store_format = self._form
        if self.is_upgrading(segment):
            rows = ((row.key, upgraded(store_format, row)) for row in self._rows[segment].scan())
            blocks = iter(lambda: list(islice(rows, _BLOCK_ROWS)), [])
        elif self._rows[segment].families:
            blocks = self._databases[segment].blocks(store_format.envelope.family)
        else:
            return iter(())
        if not store_format.restore_alters_rows:
            return cast(Iterator[Block], blocks)
        written = (RowBlock(segment, [store_format.as_written(*row) for row in block]) for block in blocks)
        return (block.rows for block in sort_rows(written, self._bench.scratch, self._bench.memory // 2))


@contextmanager
def open_store(
    store_format: StoreFormat, directories: Sequence[DatabaseDir], job_context: JobContext
) -> Iterator[OpenStore]:
    with ExitStack() as stack:
        opened = {
            segment: stack.enter_context(open_database(path, job_context.scratch)) for segment, path in directories
        }
        yield OpenStore(store_format, opened, job_context)
