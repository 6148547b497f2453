"""A record that waits in one of the DSL's buffers, with the context it arrived in."""

from typing import NamedTuple

from streamctl.formats.binary import Cursor
from streamctl.model.topics import Headers

_SAME_AS_PRIOR = -2


class Buffered(NamedTuple):
    value: bytes | None
    timestamp: int
    headers: Headers


def read_buffered(cursor: Cursor) -> Buffered:
    """The context, and then the prior, the old and the new value."""
    timestamp, headers = _read_context(cursor)
    cursor.nullable(cursor.i32())
    if (old_size := cursor.i32()) != _SAME_AS_PRIOR:
        cursor.nullable(old_size)
    return Buffered(cursor.nullable(cursor.i32()), timestamp, headers)


def _read_context(cursor: Cursor) -> tuple[int, Headers]:
    """The timestamp and the headers. Between them lie the input's offset, topic and partition."""
    timestamp = cursor.i64()
    cursor.i64()
    cursor.take(cursor.i32())
    cursor.i32()
    headers = [
        (cursor.take(cursor.i32()).decode(errors="replace"), cursor.nullable(cursor.i32())) for _ in range(cursor.i32())
    ]
    return timestamp, headers
