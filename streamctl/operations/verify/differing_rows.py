"""Gathers the rows that differ, in bounded memory, and brings each together with its key's other records."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from streamctl.fold.sorter import Sorter
from streamctl.formats.base import RowBlock, StoreFormat
from streamctl.formats.binary import I64
from streamctl.formats.version_history import Version
from streamctl.model.topics import Record
from streamctl.operations.verify.values import Difference

Item: TypeAlias = tuple[bytes, bytes | None, int, bytes, int | None]
"""Subject, value, role, key, and a segment or a timestamp."""

_EXPECTED, _FOUND, _PENDING, _LATE = range(4)
_MOST_REMEMBERED = 100_000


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
    """All differences are to be added before any record."""

    def __init__(self, store_format: StoreFormat, sorter: Sorter[Item]) -> None:
        self._form, self._sorter = store_format, sorter
        self._subjects: set[bytes] = set()

    def __bool__(self) -> bool:
        return bool(self._subjects)

    def add(self, difference: Difference, *, is_deleted: bool) -> None:
        segment, key, expected, found = difference
        subject = self._subject(segment, key)
        if len(self._subjects) < _MOST_REMEMBERED:
            self._subjects.add(subject)
        items: list[Item] = [(subject, found, _FOUND, key, segment)]
        if is_deleted or expected is not None:
            items.append((subject, expected, _EXPECTED, key, segment))
        self._sorter.add(items)

    def add_pending_rows(self, blocks: Iterable[RowBlock]) -> None:
        for segment, rows in blocks:
            self._add_wanted((self._subject(segment, key), value, _PENDING, b"", 0) for key, value in rows)

    def add_versions(self, blocks: Iterable[list[Record]], *, are_late: bool) -> None:
        role = _LATE if are_late else _PENDING
        for block in blocks:
            self._add_wanted((key, value, role, b"", time) for key, value, time, _, _ in block)

    def cases(self) -> Iterator[KeyDifferences]:
        """A case's puts can be read only until the next case is taken."""
        for _, items in groupby(chain.from_iterable(self._sorter.blocks()), itemgetter(0)):
            if (case := _gather(items)).differences:
                yield case

    def _subject(self, segment: int | None, key: bytes) -> bytes:
        return (b"" if segment is None else I64.pack(segment)) + self._form.identity(key)

    def _add_wanted(self, items: Iterable[Item]) -> None:
        wants_all = len(self._subjects) == _MOST_REMEMBERED
        self._sorter.add([item for item in items if wants_all or item[0] in self._subjects])


def _gather(items: Iterator[Item]) -> KeyDifferences:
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
            # A busy key may have more of them than fit in memory.
            puts = (Put(each[1], each[4] or 0, each[2] == _LATE) for each in chain([item], items))
            return KeyDifferences(differences, is_deleted, puts)
    return KeyDifferences(differences, is_deleted, iter(()))
