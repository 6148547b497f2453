"""The column family in which Streams 4.3 and later keep a store's offsets (KIP-1035)."""

from collections.abc import Mapping
from itertools import groupby
from typing import Final, NamedTuple

from streamctl.errors import DamagedError
from streamctl.formats.binary import I32, I64, Cursor, MalformedError
from streamctl.model.topics import TopicPartition
from streamctl.state.database import Database

OFFSETS_FAMILY: Final = "offsets"
_STATUS, _POSITION = b"status", b"position"
_CLOSED, _OPEN = I64.pack(0), I64.pack(1)


class StoredOffsets(NamedTuple):
    offsets: dict[TopicPartition, int]
    position: dict[TopicPartition, int]
    is_open: bool | None
    """Whether the store is in use or was not closed cleanly. Transactional stores keep no status."""


def read_offsets(database: Database) -> StoredOffsets | None:
    if OFFSETS_FAMILY not in database.families:
        return None
    rows = {key: value for _, key, value in database.scan(OFFSETS_FAMILY)}
    try:
        position = unpack_position(rows.pop(_POSITION)) if _POSITION in rows else {}
    except MalformedError as error:
        raise DamagedError(
            f"The input position saved in the database {database.path} is malformed: {error}."
        ) from error
    is_open = rows.pop(_STATUS) != _CLOSED if _STATUS in rows else None
    offsets = {}
    for key, value in rows.items():
        topic, _, partition = key.decode(errors="replace").rpartition("-")
        if not (topic and partition.isdecimal() and len(value) == I64.size):
            raise DamagedError(
                f"The offsets saved in the database {database.path} have a malformed entry, {key[:80]!r}."
            )
        offsets[TopicPartition(topic, int(partition))] = I64.unpack(value)[0]
    return StoredOffsets(offsets, position, is_open)


def offset_rows(stored: StoredOffsets) -> dict[bytes, bytes]:
    rows = {str(partition).encode(): I64.pack(at) for partition, at in stored.offsets.items()}
    if stored.position:
        rows[_POSITION] = pack_position(stored.position)
    if stored.is_open is not None:
        rows[_STATUS] = _OPEN if stored.is_open else _CLOSED
    return rows


def pack_position(position: Mapping[TopicPartition, int]) -> bytes:
    """Without the zeros that Streams adds, since it never reads them."""
    topics = {topic: list(found) for topic, found in groupby(sorted(position), lambda each: each.topic)}
    parts = [b"\x00", I32.pack(len(topics))]
    for topic, partitions in topics.items():
        parts += [I32.pack(len(name := topic.encode())), name, I32.pack(len(partitions))]
        parts += [I32.pack(each.partition) + I64.pack(position[each]) for each in partitions]
    return b"".join(parts)


def merge_positions(*positions: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
    """The largest offset of each partition."""
    return dict(sorted(entry for position in positions for entry in position.items()))


def unpack_position(data: bytes) -> dict[TopicPartition, int]:
    """A version byte, and counted lists. Zeros may pad the end."""
    cursor, position = Cursor(data), {}
    cursor.byte()
    for _ in range(cursor.i32()):
        topic = cursor.take(cursor.i32()).decode(errors="replace")
        for _ in range(cursor.i32()):
            partition = cursor.i32()
            position[TopicPartition(topic, partition)] = cursor.i64()
    return position
