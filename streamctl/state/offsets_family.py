"""The column family in which Streams 4.3 and later keep a store's offsets (KIP-1035)."""

from typing import Final, NamedTuple

from streamctl.errors import DamagedError
from streamctl.formats.binary import I64, MalformedError
from streamctl.model.topics import TopicPartition
from streamctl.state.database import Database
from streamctl.state.position import pack_position, unpack_position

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
        raise DamagedError(f"The position of {database.path} is malformed: {error}.") from error
    is_open = rows.pop(_STATUS) != _CLOSED if _STATUS in rows else None
    offsets = {}
    for key, value in rows.items():
        topic, _, partition = key.decode(errors="replace").rpartition("-")
        if not (topic and partition.isdecimal() and len(value) == I64.size):
            raise DamagedError(f"The offsets of {database.path} have a malformed entry, {key[:80]!r}.")
        offsets[TopicPartition(topic, int(partition))] = I64.unpack(value)[0]
    return StoredOffsets(offsets, position, is_open)


def offset_rows(stored: StoredOffsets) -> dict[bytes, bytes]:
    rows = {str(partition).encode(): I64.pack(at) for partition, at in stored.offsets.items()}
    if stored.position:
        rows[_POSITION] = pack_position(stored.position)
    if stored.is_open is not None:
        rows[_STATUS] = _OPEN if stored.is_open else _CLOSED
    return rows
