"""A database with later changes laid over it, so that neither has to be copied or changed."""

import heapq
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter

from streamctl.model.query import StoredRow
from streamctl.state.database import Database

_PUT, _DELETED = b"\x01", b"\x00"
_BLOCK_ROWS = 256
_KEY = attrgetter("key")


def as_change(value: bytes | None) -> bytes:
    """A row of the database of changes. RocksDB's own deletes would not show in a read."""
    return _DELETED if value is None else _PUT + value


class Overlay:
    """The changes are all in `family`, and hide the rows of their keys in every family."""

    def __init__(self, base: Database, changes: Database, family: str) -> None:
        self._base, self._changes, self._family = base, changes, family
        self.families = list(dict.fromkeys([*base.families, family]))

    def get(self, family: str, key: bytes) -> bytes | None:
        if (change := self._changes.get(self._family, key)) is not None:
            return change[1:] if family == self._family and change != _DELETED else None
        return self._base.get(family, key) if family in self._base.families else None

    def scan(
        self, family: str, lower: bytes = b"", upper: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[StoredRow]:
        changes = self._changes.scan(self._family, lower, upper, reverse=reverse)
        # A change goes without a family, by which it is known after the merge.
        scans = [(StoredRow("", key, change) for _, key, change in changes)]
        if family in self._base.families:
            scans.append(row for row in self._base.scan(family, lower, upper, reverse=reverse))
        for _, rows in groupby(heapq.merge(*scans, key=_KEY, reverse=reverse), _KEY):
            if (row := next(rows)).family:
                yield row
            elif family == self._family and row.value != _DELETED:
                yield StoredRow(family, row.key, row.value[1:])

    def blocks(self, family: str) -> Iterator[list[tuple[bytes, bytes]]]:
        rows = self.scan(family)
        while block := [(key, value) for _, key, value in islice(rows, _BLOCK_ROWS)]:
            yield block
