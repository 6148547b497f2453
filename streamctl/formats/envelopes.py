"""What a store puts in front of a value: nothing, a timestamp, headers, or both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from streamctl.formats.binary import I64, Cursor, i64_at, varint
from streamctl.model.folding import Pairs
from streamctl.model.query import Entry, StoredRow
from streamctl.model.topics import Headers, Record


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

    def unwrap(self, row: StoredRow) -> Entry:
        value, timestamp, headers = row.value, None, None
        if self.has_headers:
            cursor = Cursor(value)
            headers = unpack_headers(cursor.take(cursor.varint()))
            value = cursor.rest()
        if self.has_timestamp:
            # Streams gives -1 to a row that it upgraded from a format without timestamps.
            timestamp, value = (None if (time := i64_at(value, 0)) == -1 else time), value[8:]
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
