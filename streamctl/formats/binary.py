"""The integers and byte strings that Kafka's formats are made of."""

import struct
from typing import Final

I32: Final = struct.Struct(">i")
I64: Final = struct.Struct(">q")


class MalformedError(ValueError):
    """Bytes that do not have the form which their kind of store gives them."""


def i64_at(data: bytes, position: int) -> int:
    """A negative position counts from the end."""
    try:
        return int(I64.unpack_from(data, position)[0])
    except struct.error as error:
        raise MalformedError("too short") from error


def varint(number: int) -> bytes:
    """Kafka's zigzag encoding."""
    rest = (number << 1) ^ (number >> 63)
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def after_prefix(prefix: bytes) -> bytes | None:
    """The first key beyond all those that start with `prefix`; None if there is none."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else None


class Cursor:
    """Reads fields from left to right, and never beyond the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if size < 0 or self._position > len(self._data):
            raise MalformedError("a length points outside the bytes")
        return self._data[start : self._position]

    def nullable(self, size: int) -> bytes | None:
        return None if size == -1 else self.take(size)

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._position)

    def finish(self) -> None:
        if self.rest():
            raise MalformedError("bytes are left over")

    def byte(self) -> int:
        return self.take(1)[0]

    def i32(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def i64(self) -> int:
        return int.from_bytes(self.take(8), signed=True)

    def varint(self) -> int:
        number = 0
        for shift in range(0, 35, 7):
            byte = self.byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (number >> 1) ^ -(number & 1)
        raise MalformedError("a varint is too long")
