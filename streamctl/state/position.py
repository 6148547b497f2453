"""A store's position: the input offsets that it has seen."""

from pathlib import Path

from streamctl.formats.binary import Cursor
from streamctl.log.checkpoint import read_checkpoint
from streamctl.model.topics import TopicPartition


def read_position_file(task_dir: Path, store: str) -> dict[TopicPartition, int]:
    """As 3.2 to 4.2 keep it."""
    return read_checkpoint(task_dir / f"{store}.position")


def unpack_position(data: bytes) -> dict[TopicPartition, int]:
    """As 4.3 and later keep it: a version byte, and counted lists. Zeros pad the end."""
    cursor, position = Cursor(data), {}
    cursor.byte()
    for _ in range(cursor.i32()):
        topic = cursor.take(cursor.i32()).decode(errors="replace")
        for _ in range(cursor.i32()):
            partition = cursor.i32()
            position[TopicPartition(topic, partition)] = cursor.i64()
    return position
