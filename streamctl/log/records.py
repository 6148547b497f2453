"""The records inside a batch. The kernel accepts and refuses exactly the same bytes."""

from typing import TypeAlias

from streamctl.model.topics import Headers

AnyRecord: TypeAlias = tuple[bytes | None, bytes | None, int, Headers | None, int]
"""A Record that may lack its key."""

_HALF = 1 << 63


def parse_records(data: bytes, count: int, base_offset: int, base_timestamp: int) -> list[AnyRecord]:
    """Raises ValueError or IndexError."""
    records: list[AnyRecord] = []
    position = 0
    for _ in range(count):
        length, position = _varint(data, position)
        end = position + length
        delay, position = _varint(data, position + 1)  # No attribute is in use.
        distance, position = _varint(data, position)
        key, position = _sized(data, position)
        value, position = _sized(data, position)
        headers, position = _headers(data, position) if data[position] else ([], position + 1)
        if position != end:
            raise ValueError("a record's length is wrong")
        timestamp = base_timestamp + delay
        if not -_HALF <= timestamp < _HALF:  # Java's sum wraps around.
            timestamp = (timestamp + _HALF) % (2 * _HALF) - _HALF
        records.append((key, value, timestamp, headers, base_offset + distance))
    if position != len(data) or count < 0:
        raise ValueError("the count of records is wrong")
    return records


def parse_headers(data: bytes) -> Headers:
    """A record's, from their count on. Raises ValueError or IndexError."""
    headers, end = _headers(data, 0)
    if end != len(data):
        raise ValueError("the length of the headers is wrong")
    return headers


def _headers(data: bytes, position: int) -> tuple[Headers, int]:
    count, position = _varint(data, position)
    headers = []
    for _ in range(count):
        name, position = _sized(data, position)
        value, position = _sized(data, position)
        if name is None:
            raise ValueError("a header has no name")
        headers.append((name.decode(errors="replace"), value))
    if count < 0:
        raise ValueError("the count of headers is negative")
    return headers, position


def _sized(data: bytes, position: int) -> tuple[bytes | None, int]:
    length, position = _varint(data, position)
    return (None, position) if length < 0 else (data[position : position + length], position + length)


def _varint(data: bytes, position: int) -> tuple[int, int]:
    zigzag = data[position]
    if zigzag < 0x80:
        return (zigzag >> 1) ^ -(zigzag & 1), position + 1
    zigzag &= 0x7F
    for index in range(1, 10):
        byte = data[position + index]
        zigzag |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            zigzag %= 2 * _HALF
            return (zigzag >> 1) ^ -(zigzag & 1), position + index + 1
    raise ValueError("a varint is too long")
