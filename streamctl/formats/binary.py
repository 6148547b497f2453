"""The integers and byte strings that the formats of Kafka, RocksDB, Avro and Protobuf are made of."""

import struct
from typing import Final

I32: Final = struct.Struct(">i")
I64: Final = struct.Struct(">q")


class MalformedError(ValueError):
    """Bytes that do not have the form which their format gives them."""


def i64_at(data: bytes, position: int) -> int:
    """A negative position counts from the end."""
    try:
        return int(I64.unpack_from(data, position)[0])
    except struct.error as error:
        raise MalformedError("the data ends too soon") from error


def varint(number: int) -> bytes:
    """The zigzag encoding of a signed number of up to 64 bits."""
    return unsigned_varint((number << 1) ^ (number >> 63))


def unsigned_varint(number: int) -> bytes:
    rest, encoded = number, bytearray()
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

    @property
    def left(self) -> int:
        return len(self._data) - self._position

    def take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if size < 0 or self._position > len(self._data):
            self._position = start
            raise MalformedError("a length is negative" if size < 0 else "the data ends too soon")
        return self._data[start : self._position]

    def nullable(self, size: int) -> bytes | None:
        return None if size == -1 else self.take(size)

    def rest(self) -> bytes:
        return self.take(self.left)

    def finish(self) -> None:
        if self.left:
            raise MalformedError("bytes are left over")

    def byte(self) -> int:
        return self.take(1)[0]

    def i32(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def i64(self) -> int:
        return int.from_bytes(self.take(8), signed=True)

    def varint(self) -> int:
        """A zigzag number of up to 5 bytes, as Kafka writes a length."""
        number = self.unsigned_varint(most_bytes=5)
        return (number >> 1) ^ -(number & 1)

    def varlong(self) -> int:
        """A zigzag number of up to 64 bits, as Avro writes every number."""
        number = self.unsigned_varint()
        return (number >> 1) ^ -(number & 1)

    def unsigned_varint(self, most_bytes: int = 10) -> int:
        number = 0
        for shift in range(0, 7 * most_bytes, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80 and number < 1 << 64:
                return number
        raise MalformedError(f"a varint takes more than {most_bytes} bytes or 64 bits")
