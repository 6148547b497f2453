"""The rule for what a broker answers: an error for one partition, topic or group is never a value."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Final, TypeVar

from kafka.admin import ACLOperation
from kafka.errors import for_code

from streamctl.errors import DeniedError, StreamctlError
from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition

K = TypeVar("K")
V = TypeVar("V")

UNKNOWN_TOPIC, NO_LEADER, UNKNOWN_GROUP = 3, 5, 69
TOPIC_DENIED, GROUP_DENIED, CLUSTER_DENIED = 29, 30, 31
DENIED: Final = {TOPIC_DENIED, GROUP_DENIED, CLUSTER_DENIED, 53}
"""The last is for a transactional id."""


class BrokerError(Exception):
    """An error code in an answer. The retry policy says whether it passes."""

    def __init__(self, code: int, subject: object) -> None:
        super().__init__(f"{name_of(code)} for {subject}")
        self.code = code

    def explain(self, doing: str) -> StreamctlError:
        if self.code in DENIED:
            return DeniedError(f"Access was denied while {doing}: {self}.", "Check the login and its ACLs.")
        return StreamctlError(f"The cluster refused while {doing}: {self}.")


def name_of(code: int) -> str:
    known = for_code(code)
    return str(known.message) if known.__name__ != "UnrecognizedBrokerError" else f"Kafka's error code {code}"


def is_ok(answer: Any, subject: object, *, expected: Collection[int] = ()) -> bool:
    """True if this part of an answer has no error, and False for an expected one. Any other is raised."""
    if answer.error_code and answer.error_code not in expected:
        raise BrokerError(answer.error_code, subject)
    return not answer.error_code


def whole(asked: Iterable[K], answered: Mapping[K, V]) -> Mapping[K, V]:
    """What an answer leaves out is not thereby absent."""
    if missing := [str(each) for each in asked if each not in answered]:
        raise ConnectionError(f"the answer leaves out {listed(missing)}")
    return answered


def by_partition(topics: Iterable[Any]) -> dict[TopicPartition, Any]:
    """The parts of an answer that lists topics, and their partitions."""
    return {TopicPartition(topic.name, each.partition_index): each for topic in topics for each in topic.partitions}


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[TopicPartition]]:
    return grouped(partitions, lambda each: each.topic)


def grouped(values: Iterable[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups


def allows(described: Any, right: str) -> bool | None:
    """Whether the login has an ACL operation on a cluster, topic or group. None where the broker does not tell."""
    allowed = described.authorized_operations
    return None if not isinstance(allowed, set) else ACLOperation[right.upper()] in allowed
