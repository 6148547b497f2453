"""Confluent's framing: which schema wrote a key or a value, said before it or in a header."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from streamctl.formats.binary import Cursor, varint
from streamctl.serdes.schemas import SchemaId

_ID_SIZES = {b"\x00": 4, b"\x01": 16}
_DEEPEST = 100


class WithSchemaId(NamedTuple):
    schema_id: SchemaId
    rest: bytes


def split_id(data: bytes) -> WithSchemaId | None:
    size = _ID_SIZES.get(data[:1])
    if size is None or len(data) <= size:
        return None
    written = data[1 : 1 + size]
    return WithSchemaId(int.from_bytes(written) if size == 4 else UUID(bytes=written), data[1 + size :])


def id_prefix(schema_id: int) -> bytes:
    return b"\x00" + schema_id.to_bytes(4)


def split_indexes(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """The path to a Protobuf message in its file, and what follows. An empty path is short for the first message."""
    cursor = Cursor(data)
    if not 0 <= (count := cursor.varlong()) <= _DEEPEST:
        raise ValueError("its message indexes are malformed")
    return tuple(cursor.varlong() for _ in range(count)) or (0,), cursor.rest()


def index_prefix(path: tuple[int, ...]) -> bytes:
    return b"\x00" if path == (0,) else b"".join(map(varint, (len(path), *path)))


def possible_bodies(data: bytes) -> Iterator[bytes]:
    """Where nothing is known of the schema."""
    yield data
    if tagged := split_id(data):
        yield tagged.rest
        with suppress(ValueError):
            yield split_indexes(tagged.rest)[1]
