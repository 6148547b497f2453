"""Confluent's framing: which schema wrote a key or a value, said before it or in a header."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from streamctl.serdes.schemas import SchemaId

_ID_SIZES = {b"\x00": 4, b"\x01": 16}
_DEEPEST = 100


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def left(self) -> int:
        return len(self._data) - self._at

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.left:
            raise ValueError("it ends too soon" if size > 0 else "it has a negative length")
        self._at += size
        return self._data[self._at - size : self._at]

    def zigzag(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80 and number < 1 << 64:
                return (number >> 1) ^ -(number & 1)
        raise ValueError("it has a number of more than 64 bits")


def zigzag(number: int) -> bytes:
    rest, written = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        written.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*written, rest])


class Tagged(NamedTuple):
    schema_id: SchemaId
    rest: bytes


def split_id(data: bytes) -> Tagged | None:
    size = _ID_SIZES.get(data[:1])
    if size is None or len(data) <= size:
        return None
    written = data[1 : 1 + size]
    return Tagged(int.from_bytes(written) if size == 4 else UUID(bytes=written), data[1 + size :])


def id_prefix(schema_id: int) -> bytes:
    return b"\x00" + schema_id.to_bytes(4)


def split_indexes(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """The path to a Protobuf message in its file, and what follows. An empty path is short for the first message."""
    cursor = Cursor(data)
    if not 0 <= (count := cursor.zigzag()) <= _DEEPEST:
        raise ValueError("its message indexes are malformed")
    return tuple(cursor.zigzag() for _ in range(count)) or (0,), cursor.take(cursor.left)


def index_prefix(path: tuple[int, ...]) -> bytes:
    return b"\x00" if path == (0,) else b"".join(map(zigzag, (len(path), *path)))


def possible_bodies(data: bytes) -> Iterator[bytes]:
    """Where nothing is known of the schema."""
    yield data
    if tagged := split_id(data):
        yield tagged.rest
        with suppress(ValueError):
            yield split_indexes(tagged.rest)[1]
