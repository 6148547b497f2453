"""Lists of topics in which each may name its partitions."""

from collections.abc import Iterable, Mapping

from streamctl.errors import UsageError
from streamctl.model.names import checked_name
from streamctl.model.topics import TopicPartition


def parse_topic_list(values: Iterable[str]) -> dict[str, frozenset[int] | None]:
    """From `a,b:0,1,c`. None stands for every partition. A number after a partition is another partition."""
    topics: dict[str, frozenset[int] | None] = {}
    for value in values:
        open_topic = None
        for item in filter(None, (item.strip() for item in value.split(","))):
            topic, colon, number = (open_topic, ":", item) if open_topic and item.isdecimal() else item.partition(":")
            if colon and not (number.isascii() and number.isdecimal()):
                raise UsageError(f"{item!r} names no partition.", "Write it as in orders:0,1.")
            earlier = topics.get(checked_name(topic, "topic name"), frozenset())
            topics[topic] = earlier | {int(number)} if colon and earlier is not None else None
            open_topic = topic if colon else None
    return topics


def topic_list_text(partitions: Iterable[TopicPartition], counts: Mapping[str, int]) -> str:
    """A topic stands alone if all of its partitions are meant, and its name cannot pass for a partition."""
    numbers: dict[str, list[str]] = {}
    for topic, number in sorted(partitions):
        numbers.setdefault(topic, []).append(str(number))
    return ",".join(
        topic if len(some) == counts.get(topic) and not topic.isdecimal() else f"{topic}:{','.join(some)}"
        for topic, some in numbers.items()
    )
