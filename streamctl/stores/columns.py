"""A store's entries in blocks, a column at a time, for whatever reads millions of them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Protocol

from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import I32, I64, MalformedError
from streamctl.formats.envelopes import NO_TIMESTAMP, Envelope
from streamctl.formats.key_value import KeyValue
from streamctl.formats.segmented import Segmented
from streamctl.formats.session import Session
from streamctl.formats.table import Rows
from streamctl.formats.window import Window
from streamctl.model.query import Entry, Query
from streamctl.stores.query import StoreView

_BLOCK_ENTRIES, _BLOCK_BYTES = 2_048, 1 << 20
_TAIL_FIELDS = {
    "window_start": (I64, -12),
    "sequence": (I32, -4),
    "session_end": (I64, -16),
    "session_start": (I64, -8),
}


class Block(Protocol):
    def __len__(self) -> int: ...

    def column(self, name: str) -> list[Any]:
        """The field of that name of each `Entry`, or the detail."""


class EntryBlock(list[Entry]):
    def column(self, name: str) -> list[Any]:
        if name in Entry.__slots__:
            return [getattr(each, name) for each in self]
        return [each.details.get(name) for each in self]


class _RowBlock:
    """Rows that are each one entry, at fixed places in the key and the value. No `Entry` is made."""

    def __init__(self, rows: list[tuple[bytes, bytes]], envelope: Envelope, tail_size: int) -> None:
        self._rows, self._has_timestamp, self._tail_size = rows, envelope.has_timestamp, tail_size
        if self._has_timestamp and any(len(value) < 8 for _, value in rows):
            raise MalformedError("a value is too short to start with a timestamp")

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> list[Any]:
        rows, key_end = self._rows, -self._tail_size or None
        if name == "key":
            return [key[:key_end] for key, _ in rows] if key_end else [key for key, _ in rows]
        if name == "value":
            return [value[8:] for _, value in rows] if self._has_timestamp else [value for _, value in rows]
        if name == "timestamp" and self._has_timestamp:
            unpack = I64.unpack_from
            return [None if (time := unpack(value)[0]) == NO_TIMESTAMP else time for _, value in rows]
        if name in _TAIL_FIELDS:
            layout, position = _TAIL_FIELDS[name]
            return [layout.unpack_from(key, position)[0] for key, _ in rows]
        return [None] * len(rows)


def column_blocks(view: StoreView) -> Iterator[Block]:
    """The entries of `view.entries(Query())`, in that order."""
    store_format = view.store_format
    for part, directory, times in view.databases():
        with view.unless_expired(directory), view.opened(part, directory) as database:
            rows = Rows(database, store_format.envelopes)
            envelope = next((each for each in store_format.envelopes if rows.families == {each.family}), None)
            if envelope and not envelope.has_headers and type(store_format) in (KeyValue, Window, Session):
                for block in database.blocks(envelope.family):
                    yield _row_block(block, store_format, envelope, part.horizon)
            else:
                entries = store_format.entries(rows, times, store_format.unexpired(Query(), part.horizon))
                yield from _entry_blocks(entries)


def _row_block(rows: list[tuple[bytes, bytes]], store_format: StoreFormat, envelope: Envelope, horizon: int) -> Block:
    if not isinstance(store_format, Segmented):
        return _RowBlock(rows, envelope, 0)
    return _RowBlock([row for row in rows if store_format.time_of(row[0]) >= horizon], envelope, store_format.tail_size)


def _entry_blocks(entries: Iterator[Entry]) -> Iterator[Block]:
    size = 1
    while block := EntryBlock(islice(entries, size)):
        yield block
        taken = sum(len(each.value or b"") for each in block) + 1
        size = min(2 * size, max(_BLOCK_BYTES * len(block) // taken, 1), _BLOCK_ENTRIES)
