"""A store's position: the input offsets that it has seen, as 4.3 and later keep them in the store."""

from collections.abc import Mapping
from itertools import groupby

from streamctl.formats.binary import I32, I64, Cursor
from streamctl.model.topics import TopicPartition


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
