"""The in-memory buffer of suppress()."""

from dataclasses import replace
from typing import ClassVar

from streamctl.formats.base import Detail
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.formats.buffer_value import read_buffered
from streamctl.formats.key_value import KeyValue
from streamctl.model.query import Entry

_VERSION = b"\x03"  # In the header `v`. Every 3.x and 4.x release writes this one.


class SuppressBuffer(KeyValue):
    """A windowed key stays as the buffer serialized it: the key and then the window start."""

    shape = "suppress-buffer"
    details: ClassVar = {"buffer_time": Detail.TIME}

    def decode(self, entry: Entry) -> list[Entry]:
        if entry.value is None:
            return [replace(entry, details={"buffer_time": None})]
        if dict(entry.headers or ()).get("v") != _VERSION:
            raise MalformedError("the record lacks the header v=3 that suppress() writes")
        cursor = Cursor(entry.value)
        value, timestamp, headers = read_buffered(cursor)
        buffer_time = cursor.i64()
        cursor.finish()
        return [Entry(entry.key, value, timestamp, headers, {"buffer_time": buffer_time}, entry.stored)]
