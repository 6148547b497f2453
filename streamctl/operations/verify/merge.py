"""Reads expected rows side by side with a store's rows, and collects those that differ.

Rows are paired a block at a time, so that equal blocks cost one comparison.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias, cast

from streamctl.fold.context import JobContext
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import RowBlock, StoreFormat
from streamctl.formats.binary import I64
from streamctl.formats.equivalence import upgraded
from streamctl.formats.table import Rows
from streamctl.formats.version_history import Version
from streamctl.model.topics import Record
from streamctl.operations.verify.values import Difference
from streamctl.state.database import Database, open_database
from streamctl.state.directory import DatabaseDir
from streamctl.stores.rows import sort_rows

Block: TypeAlias = list[tuple[bytes, bytes | None]]
SortItem: TypeAlias = tuple[bytes, bytes | None, int, bytes, int | None]
"""Identity, value, role, key, and a segment or a timestamp."""

_EXPECTED, _FOUND, _PENDING, _LATE = range(4)
_MOST_REMEMBERED = 100_000
_KEY = itemgetter(0)
_BLOCK_ROWS = 1_000


class Aligned(NamedTuple):
    """All the rows of both sides in one range of keys."""

    segment: int | None
    given: Block
    """The rows that were passed to `align`."""
    held: Block
    """The store's own rows."""


class OpenStore:
    """A store's rows as one family, whatever upgrades and restores it has been through."""

    def __init__(
        self, store_format: StoreFormat, databases: dict[int | None, Database], job_context: JobContext
    ) -> None:
        self._store_format, self._databases, self._job_context = store_format, databases, job_context
        self._rows = {segment: Rows(database, store_format.envelopes) for segment, database in databases.items()}

    def has(self, segment: int | None, key: bytes) -> bool:
        return segment in self._rows and self._rows[segment].get(key) is not None

    def is_upgrading(self, segment: int | None) -> bool:
        """Whether the segment has rows in a family that the kind no longer writes."""
        return segment in self._rows and not self._rows[segment].families <= {self._store_format.envelope.family}

    def align(self, blocks: Iterable[RowBlock]) -> Iterator[Aligned]:
        """Pairs the rows of `blocks` with the store's rows. Every row of either side comes once."""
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
        store_format = self._store_format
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
        return (block.rows for block in sort_rows(written, self._job_context.scratch, self._job_context.memory // 2))


@contextmanager
def open_store(
    store_format: StoreFormat, directories: Sequence[DatabaseDir], job_context: JobContext
) -> Iterator[OpenStore]:
    with ExitStack() as stack:
        opened = {
            segment: stack.enter_context(open_database(path, job_context.scratch)) for segment, path in directories
        }
        yield OpenStore(store_format, opened, job_context)


class Put(NamedTuple):
    """A row or a version that the store need not have applied, but may have."""

    value: bytes | None
    time: int
    is_late: bool

    @property
    def version(self) -> Version:
        return Version(self.time, self.value)


class KeyDifferences(NamedTuple):
    """The rows of one identity that differ."""

    differences: list[Difference]
    is_deleted: bool
    """The expected side knows of the key, and has deleted it."""
    puts: Iterator[Put]


class DifferingRows:
    """Collects differing rows in bounded memory, and groups each with the other records of its key.

    Add all differences before any record.
    """

    def __init__(self, store_format: StoreFormat, sorter: Sorter[SortItem]) -> None:
        self._store_format, self._sorter = store_format, sorter
        self._identities: set[bytes] = set()

    def __bool__(self) -> bool:
        return bool(self._identities)

    def add(self, difference: Difference, *, is_deleted: bool) -> None:
        segment, key, expected, found = difference
        identity = self._identity(segment, key)
        if len(self._identities) < _MOST_REMEMBERED:
            self._identities.add(identity)
        items: list[SortItem] = [(identity, found, _FOUND, key, segment)]
        if is_deleted or expected is not None:
            items.append((identity, expected, _EXPECTED, key, segment))
        self._sorter.add(items)

    def add_pending_rows(self, blocks: Iterable[RowBlock]) -> None:
        for segment, rows in blocks:
            self._add_wanted((self._identity(segment, key), value, _PENDING, b"", 0) for key, value in rows)

    def add_versions(self, blocks: Iterable[list[Record]], *, are_late: bool) -> None:
        role = _LATE if are_late else _PENDING
        for block in blocks:
            self._add_wanted((key, value, role, b"", time) for key, value, time, _, _ in block)

    def by_identity(self) -> Iterator[KeyDifferences]:
        """The puts of one identity can be read only until the next identity is taken."""
        for _, items in groupby(chain.from_iterable(self._sorter.blocks()), itemgetter(0)):
            if (of_key := _gather(items)).differences:
                yield of_key

    def _identity(self, segment: int | None, key: bytes) -> bytes:
        return (b"" if segment is None else I64.pack(segment)) + self._store_format.identity(key)

    def _add_wanted(self, items: Iterable[SortItem]) -> None:
        wants_all = len(self._identities) == _MOST_REMEMBERED
        self._sorter.add([item for item in items if wants_all or item[0] in self._identities])


def _gather(items: Iterator[SortItem]) -> KeyDifferences:
    differences: list[Difference] = []
    is_deleted = False
    for item in items:
        _, value, role, key, segment = item
        if role == _FOUND:
            differences.append(Difference(segment, key, None, value))
        elif role == _EXPECTED:
            differences[-1] = differences[-1]._replace(expected=value)
            is_deleted |= value is None
        else:
            # A busy key may have more puts than fit in memory.
            puts = (Put(each[1], each[4] or 0, each[2] == _LATE) for each in chain([item], items))
            return KeyDifferences(differences, is_deleted, puts)
    return KeyDifferences(differences, is_deleted, iter(()))
