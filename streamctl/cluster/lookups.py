"""The small questions that a reader asks a partition's leader. Each raises RefusalError for an error code."""

import base64
import struct

from streamctl.cluster.connection import BrokerConnection, sized
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.model.topics import NO_TOPIC_ID, TopicPartition

_LIST_OFFSETS, _METADATA, _OFFSET_FOR_LEADER_EPOCH = (2, 2), (3, 10), (23, 3)
_CONSUMER, _ANY_EPOCH, _EARLIEST = -1, -1, -2
_UNKNOWN_TOPIC_ID = 100


class RefusalError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"the broker answers with Kafka's error code {code}")
        self.code = code


def raise_for(code: int) -> None:
    if code:
        raise RefusalError(code)


def log_start(broker: BrokerConnection, partition: TopicPartition) -> int:
    request = struct.pack(">ib", _CONSUMER, 0) + _only(partition) + struct.pack(">q", _EARLIEST)
    error, _, offset = _last_fields(">hqq", broker.exchange(_LIST_OFFSETS, request))
    raise_for(error)
    return offset


def end_of_epoch(broker: BrokerConnection, partition: TopicPartition, epoch: int) -> tuple[int, int]:
    """The latest leader epoch up to `epoch` that the log has, and the offset at which it ends. -1 for none."""
    request = struct.pack(">i", _CONSUMER) + _only(partition) + struct.pack(">ii", _ANY_EPOCH, epoch)
    error, _, found, end = _last_fields(">hiiq", broker.exchange(_OFFSET_FOR_LEADER_EPOCH, request))
    raise_for(error)
    return found, end


def topic_id(broker: BrokerConnection, topic: str) -> str:
    """Of a topic that is known to have one. The partitions, of which there may be thousands, are not parsed."""
    # No header tags; one topic, by name; no creating it, no ACLs, no tags.
    request = b"\x00\x02" + bytes(16) + _compact(topic) + bytes(5)
    answer = Cursor(broker.exchange(_METADATA, request))
    _skip_tags(answer)
    answer.i32()  # The throttle time.
    for _ in range(answer.unsigned_varint() - 1):  # Each broker's id, host, port and rack.
        for _ in range(2):
            answer.i32()
            _skip_text(answer)
        _skip_tags(answer)
    _skip_text(answer)  # The cluster's id.
    answer.take(5)  # The controller, and the number of topics.
    raise_for(int.from_bytes(answer.take(2), signed=True))
    _skip_text(answer)
    found = base64.urlsafe_b64encode(answer.take(16)).decode().rstrip("=")
    if found == NO_TOPIC_ID:
        raise RefusalError(_UNKNOWN_TOPIC_ID)
    return found


def _only(partition: TopicPartition) -> bytes:
    return struct.pack(">i", 1) + sized(partition.topic) + struct.pack(">ii", 1, partition.partition)


def _last_fields(layout: str, answer: bytes) -> tuple[int, ...]:
    """An answer about one partition ends with the fields of that partition."""
    if len(answer) <= (size := struct.calcsize(layout)):
        raise MalformedError("the broker's answer leaves the partition out")
    return struct.unpack(layout, answer[-size:])


def _compact(topic: str) -> bytes:
    """A topic's name has at most 249 characters, so its length takes at most two bytes."""
    high, low = divmod(len(topic) + 1, 128)
    return bytes([low | 0x80, high] if high else [low]) + topic.encode()


def _skip_text(answer: Cursor) -> None:
    answer.take(max(answer.unsigned_varint() - 1, 0))


def _skip_tags(answer: Cursor) -> None:
    for _ in range(answer.unsigned_varint()):
        answer.unsigned_varint()
        answer.take(answer.unsigned_varint())
