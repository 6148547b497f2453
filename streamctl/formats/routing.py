"""The bytes of a changelog key that chose the record's task, and the partition numbers that lie inside values."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from streamctl.formats.binary import I32, Cursor, i64_at

_FAR_FUTURE = 2**48
_AROUND_THE_KEY = {"window": (0, 12), "session": (0, 16), "outer-join": (9, 0), "grace-buffer": (9, 4)}
"""By shape, how many bytes a store puts before and after the application's key."""
_HAS_NO_HASH, _NAMES_PARTITION = 0x80, 1


class Side(StrEnum):
    """A subscription has two keys in one."""

    ONLY = "only"
    FOREIGN = "foreign"
    PRIMARY = "primary"


class Hashed(StrEnum):
    """After a windowed aggregation the application's key ends in a window, which only a repartition hashes too."""

    WHOLE_KEY = "whole-key"
    WITHOUT_WINDOW = "without-window"
    WITHOUT_SESSION = "without-session"


_WINDOW_SIZES = {Hashed.WHOLE_KEY: 0, Hashed.WITHOUT_WINDOW: 8, Hashed.WITHOUT_SESSION: 16}


class KeyPart(NamedTuple):
    """It is a part of a repair's plan: never move a field."""

    before: int = 0
    after: int = 0
    side: Side = Side.ONLY
    hashed: Hashed = Hashed.WHOLE_KEY

    def of(self, keys: Sequence[bytes]) -> Sequence[bytes]:
        """From changelog keys to what the producer hashed."""
        if self.side is Side.FOREIGN:
            keys = [key[4 : 4 + int.from_bytes(key[:4])] for key in keys]
        elif self.side is Side.PRIMARY:
            keys = [key[4 + int.from_bytes(key[:4]) :] for key in keys]
        start, stop = self.before, -(self.after + _WINDOW_SIZES[self.hashed]) or None
        return [key[start:stop] for key in keys] if start or stop else keys

    def suits(self, keys: Sequence[bytes]) -> bool:
        """Whether the keys could end in the window that is left out."""
        size = _WINDOW_SIZES[self.hashed]
        return not size or all(
            len(key) > size and 0 <= i64_at(key, -8) <= i64_at(key, -size) < _FAR_FUTURE
            for key in self._replace(hashed=Hashed.WHOLE_KEY).of(keys)
        )


def key_parts(shape: str, *, of_primary_key: bool = False) -> list[KeyPart]:
    """Every part that may have been hashed, in a store of this shape."""
    side = (Side.PRIMARY if of_primary_key else Side.FOREIGN) if shape == "foreign-key-subscription" else Side.ONLY
    return [KeyPart(*_AROUND_THE_KEY.get(shape, (0, 0)), side, hashed) for hashed in Hashed]


def subscriber_partition(value: bytes) -> int | None:
    """The partition of the referring row, to which a foreign-key join answers. Version 0 does not name it."""
    return int.from_bytes(value[-4:]) if value and value[0] & ~_HAS_NO_HASH == _NAMES_PARTITION else None


def subscriber_key(value: bytes) -> bytes:
    """The key of the referring row. It follows the version, the instruction and any hash."""
    return value[2 if value[0] & _HAS_NO_HASH else 18 : None if subscriber_partition(value) is None else -4]


def with_subscriber_partition(value: bytes, partition: int) -> bytes:
    return value if subscriber_partition(value) is None else value[:-4] + I32.pack(partition)


def with_context_partition(value: bytes, partition: int) -> bytes:
    """A buffered record is forwarded with its context, whose partition a foreign-key join puts in its subscriptions."""
    cursor = Cursor(value)
    cursor.take(16)
    at = 20 + len(cursor.take(cursor.i32()))
    cursor.i32()
    return value[:at] + I32.pack(partition) + value[at + 4 :]
