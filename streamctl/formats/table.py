"""How a format reads a database that someone else has opened."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from streamctl.formats.binary import after_prefix
from streamctl.formats.envelopes import Envelope
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.retention import FOREVER


class Table(Protocol):
    """An open RocksDB database."""

    @property
    def families(self) -> Collection[str]: ...

    def get(self, family: str, key: bytes) -> bytes | None: ...

    def scan(
        self, family: str, lower: bytes = b"", upper: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[StoredRow]:
        """The rows from `lower` up to, and without, `upper`."""


class Times(NamedTuple):
    """The key times that a database can hold, both ends included."""

    first: int = 0
    last: int = FOREVER

    def holds(self, time: int) -> bool:
        return self.first <= time <= self.last


class Rows:
    """A table as one sorted map. Half-way through a lazy upgrade, the newer family hides the older."""

    def __init__(self, table: Table, envelopes: Sequence[Envelope]) -> None:
        self._table = table
        self._envelopes = {
            each.family: each
            for each in envelopes
            if each.family in table.families and next(table.scan(each.family), None)
        }

    @property
    def families(self) -> set[str]:
        """The column families that have rows."""
        return set(self._envelopes)

    @property
    def is_mixed(self) -> bool:
        return len(self._envelopes) > 1

    def get(self, key: bytes) -> StoredRow | None:
        for family in self._envelopes:
            if (value := self._table.get(family, key)) is not None:
                return StoredRow(family, key, value)
        return None

    def scan(self, lower: bytes = b"", upper: bytes | None = None, *, reverse: bool = False) -> Iterator[StoredRow]:
        scans = [self._table.scan(family, lower, upper, reverse=reverse) for family in self._envelopes]
        if len(scans) == 1:
            return scans[0]
        merged = heapq.merge(*scans, key=_key_of, reverse=reverse)
        return (next(rows) for _, rows in groupby(merged, _key_of))

    def prefixes(self, size: int, lower: bytes, upper: bytes | None, *, reverse: bool = False) -> Iterator[bytes]:
        """The distinct first `size` bytes of the keys in a range, found with one seek each."""
        while row := next(self.scan(lower, upper, reverse=reverse), None):
            prefix = row.key[:size]
            yield prefix
            if reverse:
                upper = prefix
            elif (following := after_prefix(prefix)) is None:
                return
            else:
                lower = following

    def unwrap(self, row: StoredRow) -> Entry:
        return self._envelopes[row.family].unwrap(row)


def key_range(query: Query, lead: bytes = b"", longest_tail: bytes = b"") -> tuple[bytes, bytes | None]:
    """Bounds that hold every stored key `lead + key + tail` for the keys that the query wants."""
    lower = lead + max(query.key or b"", query.prefix, query.from_key)
    uppers = [after_prefix(lead + query.prefix)]
    if query.key is not None:
        uppers.append(lead + query.key + longest_tail + b"\x00")
    if query.to_key is not None:
        # With its tail, a key that is a prefix of the last one wanted may sort after that one.
        ends = (query.to_key[:size] + longest_tail for size in range(len(query.to_key) + 1))
        uppers.append(lead + max(ends) + b"\x00")
    return lower, min((upper for upper in uppers if upper is not None), default=None)


def _key_of(row: StoredRow) -> bytes:
    return row.key
