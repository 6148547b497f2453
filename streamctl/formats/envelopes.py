"""What a store puts in front of a value: nothing, a timestamp, headers, or both."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from streamctl.formats.binary import I64, Cursor, MalformedError, i64_at, varint
from streamctl.model.folding import Pairs
from streamctl.model.query import Entry, StoredRow
from streamctl.model.topics import Headers, Record

NO_TIMESTAMP: Final = -1
"""What Streams gives to a row that it upgraded from a format without timestamps."""


@dataclass(frozen=True)
class Envelope:
    """The form of the values in one column family."""

    family: str
    has_timestamp: bool = False
    has_headers: bool = False

    def wrap(self, value: bytes, time: int, headers: Headers | None) -> bytes:
        front = varint(len(block := pack_headers(headers))) + block if self.has_headers else b""
        return front + I64.pack(time) * self.has_timestamp + value

    def rows(self, blocks: Iterable[list[Record]]) -> Iterator[list[tuple[bytes, bytes | None]]]:
        """Each record under its key."""
        if isinstance(blocks, Pairs) and not self.has_headers:
            return iter(partial(blocks.next_pairs, self.has_timestamp), [])
        return map(self._rows, blocks)

    def _rows(self, records: list[Record]) -> list[tuple[bytes, bytes | None]]:
        """The usual forms are spelled out, since a call for every row would take longest of all."""
        wrap, pack = self.wrap, I64.pack
        if self.has_headers:
            return [
                (key, value if value is None else wrap(value, at, headers)) for key, value, at, headers, _ in records
            ]
        if self.has_timestamp:
            return [(key, value if value is None else pack(at) + value) for key, value, at, _, _ in records]
        return [(key, value) for key, value, _, _, _ in records]

    def records(self, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        """The reverse of `rows`. `time` is for a family that keeps no timestamp."""
        if self.has_headers:
            entries = (self.unwrap(StoredRow(self.family, key, value)) for key, value in rows)
            time = NO_TIMESTAMP if self.has_timestamp else time
            return [(e.key, e.value, time if e.timestamp is None else e.timestamp, e.headers, 0) for e in entries]
        if not self.has_timestamp:
            return [(key, value, time, None, 0) for key, value in rows]
        try:
            return [(key, value[8:], I64.unpack_from(value)[0], None, 0) for key, value in rows]
        except struct.error as error:
            raise MalformedError("a value is too short to start with a timestamp") from error

    def unwrap(self, row: StoredRow) -> Entry:
        value, timestamp, headers = row.value, None, None
        if self.has_headers:
            cursor = Cursor(value)
            headers = unpack_headers(cursor.take(cursor.varint()))
            value = cursor.rest()
        if self.has_timestamp:
            timestamp, value = (None if (time := i64_at(value, 0)) == NO_TIMESTAMP else time), value[8:]
        return Entry(row.key, value, timestamp, headers, stored=row)


PLAIN: Final = Envelope("default")
TIMESTAMPED: Final = Envelope("keyValueWithTimestamp", has_timestamp=True)
WITH_HEADERS: Final = Envelope("keyValueWithTimestampAndHeaders", has_timestamp=True, has_headers=True)


def pack_headers(headers: Headers | None) -> bytes:
    """As a record batch has them, except that no headers take no byte."""
    if not headers:
        return b""
    parts = [varint(len(headers))]
    for name, value in headers:
        encoded = name.encode()
        parts += [varint(len(encoded)), encoded, varint(-1 if value is None else len(value)), value or b""]
    return b"".join(parts)


def unpack_headers(block: bytes) -> Headers:
    if not block:
        return []
    cursor = Cursor(block)
    headers = [
        (cursor.take(cursor.varint()).decode(errors="replace"), cursor.nullable(cursor.varint()))
        for _ in range(cursor.varint())
    ]
    cursor.finish()
    return headers
