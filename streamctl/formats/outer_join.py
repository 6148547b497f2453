"""The store in which a left or outer stream-stream join keeps records that have no partner yet."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from streamctl.formats.base import Detail
from streamctl.formats.binary import I64, Cursor, MalformedError, after_prefix, i64_at
from streamctl.formats.key_value import KeyValue
from streamctl.formats.table import Rows, Times
from streamctl.model.query import Entry, Query
from streamctl.model.topics import Record
from streamctl.model.version import KafkaVersion

_SIDES = {0: "right", 1: "left"}


class OuterJoin(KeyValue):
    """The key is a time, a side and the record's key. The value lists the records, each of which is an entry."""

    shape = "outer-join"
    name_pattern = r"KSTREAM-OUTERSHARED-[0-9]+-store|.+-(left|outer)-shared-join-store"
    details: ClassVar = {"side": Detail.PLAIN}
    has_time = True
    since = KafkaVersion(3, 1)

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        lower, upper = I64.pack(query.from_time), after_prefix(I64.pack(query.to_time))
        if query.key is None:
            found = rows.scan(lower, upper, reverse=query.reverse)
        else:
            prefixes = rows.prefixes(9, lower, upper, reverse=query.reverse)
            found = filter(None, (rows.get(prefix + query.key) for prefix in prefixes))
        for row in found:
            entries = self.decode(rows.unwrap(row))
            yield from (each for each in entries[:: -1 if query.reverse else 1] if query.wants_key(each.key))

    def records(self, family: str, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        return [(key, value, i64_at(key, 0), None, 0) for key, value in rows]

    def record_key(self, key: bytes) -> bytes:
        return key[9:]

    def decode(self, entry: Entry) -> list[Entry]:
        cursor = Cursor(entry.key)
        timestamp, side = cursor.i64(), _SIDES.get(cursor.byte())
        if side is None or timestamp < 0:
            raise MalformedError("the key does not start with a time and a join side")
        entry = replace(entry, key=cursor.rest(), timestamp=timestamp, details={"side": side})
        if entry.value is None:
            return [entry]
        return [replace(entry, value=value) for value in _listed_values(entry.value)]


def _listed_values(data: bytes) -> list[bytes]:
    cursor = Cursor(data)
    if cursor.byte() != 1:
        raise MalformedError("the value is not a list of join records")
    # Each element repeats the side in its first byte.
    values = [cursor.take(cursor.i32())[1:] for _ in range(cursor.i32())]
    cursor.finish()
    return values
