"""The topic that holds the plan of a repair for as long as the repair is unfinished.

There any machine finds it: a rerun finishes that very plan, and doctor fails the application. The metadata of the
group's commits would not do, since Streams needs what is in it, and overwrites it at its next start.
"""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from streamctl.errors import DamagedError, DeniedError, StreamctlError, UsageError
from streamctl.log.scan import committed_records
from streamctl.model.topics import NewTopic, Span, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair.plan_file import decode_plan, encode_plan
from streamctl.operations.repair.values import RepairPlan, noun_for
from streamctl.textfile import TooLargeError

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_PART_SIZE = 256 << 10
_LARGEST = 1 << 30
_FIRST, _NEXT, _END = b"first", b"next", b"end"
"""The keys of a plan's records. A plan counts once its `end` is written, and the last such plan is the one."""
_SETTINGS = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def journal_topic(application_id: str) -> str:
    return f"{application_id}-streamctl-repair"


def last_plan(records: Iterable[tuple[bytes | None, bytes | None]]) -> RepairPlan | None:
    """From a journal's keys and values. Raises ValueError with the cause."""
    parts, size, latest = list[bytes](), 0, None
    for key, value in records:
        if key == _FIRST:
            parts, size = [], 0
        parts.append(value or b"")
        if (size := size + len(parts[-1])) > _LARGEST:
            raise TooLargeError(_LARGEST)
        if key == _END:
            latest = islice(parts, len(parts))
    return None if latest is None else decode_plan(b"".join(latest))


def require_room(plan: RepairPlan) -> None:
    """A plan grows while it is carried out, so a new one may take only half of the limit."""
    if len(encode_plan(plan)) > _LARGEST // 2:
        raise UsageError(
            f"The plan of the {noun_for(plan.command)} does not fit into its journal: {TooLargeError(_LARGEST // 2)}.",
            "Change fewer rows or stores at a time. Nothing was changed.",
        )


class Journal:
    def __init__(self, cluster: "Cluster", application_id: str) -> None:
        self._cluster, self._application_id = cluster, application_id
        self.topic = NewTopic(journal_topic(application_id), 1, None, _SETTINGS)
        self._partition = TopicPartition(self.topic.name, 0)

    def unfinished(self) -> RepairPlan | None:
        if self._cluster.topic_ids([self.topic.name])[self.topic.name] is None:
            return None
        start, _, end = self._cluster.bounds([self._partition])[self._partition]
        records = committed_records(self._cluster, Span(self._partition, start, end))
        try:
            return last_plan((key, value) for key, value, _, _, _ in records)
        except ValueError as error:
            raise DamagedError(
                f"Topic {self.topic.name} should hold an unfinished repair of {self._application_id}, but {error}.",
                "Finish the repair with the streamctl that began it. If no repair is under way, delete the topic.",
            ) from error

    def create(self) -> None:
        """An empty journal means nothing, so this is no change to the application yet."""
        self._cluster.topic_admin.create(self.topic)
        needed = [(right, self.topic.name) for right in ("Read", "Write", "Delete")]
        if lacking := self._cluster.lacking_on_topics(needed):
            raise DeniedError(
                f"The login lacks {' and '.join(right for right, _ in lacking)} on topic {self.topic.name}, in which "
                "streamctl keeps an unfinished repair.",
                "Grant these ACLs, and run the same command again. Nothing was changed.",
            )

    def write(self, plan: RepairPlan) -> None:
        data, time = encode_plan(plan), now()
        parts = [(_NEXT if at else _FIRST, data[at : at + _PART_SIZE]) for at in range(0, len(data), _PART_SIZE)]
        producer = self._cluster.topic_admin.producer(self._partition, self._end())
        producer.append([(key, part, time, None, 0)] for key, part in [*parts, (_END, b"")])

    def remove(self) -> None:
        """A cluster that deletes no topics keeps an empty one."""
        if not self._cluster.deletes_topics(self._application_id):
            self._cluster.topic_admin.delete_records(self._partition, self._end())
        elif failed := self._cluster.delete_topics([self.topic.name]):
            raise StreamctlError(f"Topic {self.topic.name} could not be deleted: {failed[self.topic.name]}.")

    def _end(self) -> int:
        return self._cluster.bounds([self._partition])[self._partition].end
