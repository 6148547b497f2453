"""Window stores: tumbling, hopping and sliding windows, and the two sides of a stream-stream join."""

from typing import ClassVar

from streamctl.formats.base import Detail
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.formats.segmented import Segmented
from streamctl.formats.table import Rows, Times
from streamctl.model.query import Query

_NO_DUPLICATES, _ANY_DUPLICATE = bytes(4), b"\xff" * 4


class Window(Segmented):
    """The tail is the window's start and a number that tells duplicates apart. The size is not stored."""

    shape = "window"
    tail_size = 12
    details: ClassVar = {"window_start": Detail.TIME, "sequence": Detail.PLAIN}

    def read_tail(self, tail: bytes) -> dict[str, int]:
        cursor = Cursor(tail)
        start, sequence = cursor.i64(), cursor.i32()
        if start < 0 or sequence < 0:
            raise MalformedError("the key does not end in a window start")
        return {"window_start": start, "sequence": sequence}

    def wanted_times(self, query: Query) -> Times:
        return Times(query.from_time, query.to_time)

    def held_values(self, rows: Rows, logged_key: bytes) -> list[bytes | None]:
        if logged_key.endswith(_NO_DUPLICATES):
            return super().held_values(rows, logged_key)
        duplicates = rows.scan(logged_key[:-4], self.identity(logged_key))
        return [rows.unwrap(row).value for row in duplicates if len(row.key) == len(logged_key)]

    def identity(self, key: bytes) -> bytes:
        """A store and its changelog each count duplicates for themselves, and only the changelog counts nulls."""
        return key if key.endswith(_NO_DUPLICATES) else key[:-4] + _ANY_DUPLICATE
