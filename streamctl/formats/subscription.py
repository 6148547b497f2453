"""The store in which a foreign-key join notes which rows refer to which foreign key."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from streamctl.formats.base import Detail
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.formats.key_value import KeyValue
from streamctl.formats.table import Rows, Times, key_range
from streamctl.model.query import Entry, Query

_INSTRUCTIONS = (
    "delete-silently",
    "delete-and-propagate",
    "propagate-null-if-no-match",
    "propagate-on-match",
)
_HAS_NO_HASH = 0x80


class Subscription(KeyValue):
    """An entry's key is the foreign key, by which the store is ordered. Its value is the referring row's hash."""

    shape = "foreign-key-subscription"
    name_pattern = r".*SUBSCRIPTION-STATE-STORE-[0-9]+|.+-subscription-store"
    details: ClassVar = {"primary_key": Detail.KEY, "instruction": Detail.PLAIN}

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        # The foreign key has its length in front, so each length is a range of its own.
        for length in rows.prefixes(4, b"", None, reverse=query.reverse):
            if query.key is None:
                bounds = key_range(Query(prefix=query.prefix), length)
            elif len(query.key) == int.from_bytes(length):
                bounds = key_range(Query(prefix=query.key), length)
            else:
                continue
            for row in rows.scan(*bounds, reverse=query.reverse):
                yield from (each for each in self.decode(rows.unwrap(row)) if query.wants_key(each.key))

    def record_key(self, key: bytes) -> bytes:
        """Subscriptions are sent to the task of their foreign key."""
        cursor = Cursor(key)
        return cursor.take(cursor.i32())

    def decode(self, entry: Entry) -> list[Entry]:
        key = Cursor(entry.key)
        foreign_key, primary_key = key.take(key.i32()), key.rest()
        digest, instruction = (None, None) if entry.value is None else _read_subscription(entry.value)
        details = {"primary_key": primary_key, "instruction": instruction}
        return [replace(entry, key=foreign_key, value=digest, details=details)]


def _read_subscription(value: bytes) -> tuple[bytes, str]:
    cursor = Cursor(value)
    version, instruction = cursor.byte(), cursor.byte()
    if version & ~_HAS_NO_HASH > 1 or instruction >= len(_INSTRUCTIONS):
        raise MalformedError("the value is not a foreign-key subscription")
    return cursor.take(0 if version & _HAS_NO_HASH else 16), _INSTRUCTIONS[instruction]
