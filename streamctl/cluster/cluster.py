"""A cluster, with its clients started only when they are needed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from streamctl.cluster.brokers import Leaders
from streamctl.cluster.connection import Address
from streamctl.cluster.logs import Identities, Logs
from streamctl.log.batch import Batch
from streamctl.log.scan import scan
from streamctl.model.topics import Bounds, Chunk, RawChunk, Span, TopicInfo, TopicPartition, Transaction
from streamctl.model.units import now
from streamctl.settings.connection import Connection

if TYPE_CHECKING:
    from streamctl.cluster.admin import Admin
    from streamctl.cluster.group_admin import GroupAdmin
    from streamctl.cluster.topic_admin import TopicAdmin


class Cluster:
    """A LogSource. Both libraries are slow to import, and a worker that only fetches needs neither."""

    lists_everything = True

    def __init__(
        self,
        connection: Connection,
        leaders: Leaders | None = None,
        brokers: tuple[Address, ...] = (),
        identities: Identities | None = None,
    ) -> None:
        self._connection, self._leaders, self._addresses = connection, leaders or {}, brokers
        self._identities = identities or {}
        self.servers = connection.bootstrap_servers
        self.name = f"the cluster at {self.servers}"

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self._connection, *self._learnt())

    def shared_by(self, readers: int) -> Self:
        rate = self._connection.max_rate and max(self._connection.max_rate // readers, 1)
        return type(self)(replace(self._connection, max_rate=rate), *self._learnt())

    @cached_property
    def _admin(self) -> "Admin":
        from streamctl.cluster.admin import Admin

        return Admin(self._connection, self._addresses)

    @property
    def groups(self) -> "GroupAdmin":
        return self._admin.groups

    @property
    def topic_admin(self) -> "TopicAdmin":
        return self._admin.topic_admin

    @cached_property
    def _logs(self) -> Logs:
        return Logs(self._connection, self._learnt()[0], lambda: self._admin.leaders(), self._identities)

    def _learnt(self) -> tuple[Leaders, tuple[Address, ...], Identities]:
        """What a worker takes over."""
        if "_admin" in vars(self):
            return self._admin.last_leaders, self._admin.brokers, self._identities
        return self._leaders, self._addresses, self._identities

    def cluster_id(self) -> str | None:
        return self._admin.cluster_id

    def topics(self) -> Mapping[str, int]:
        return self._admin.topics()

    def holds(self, partition: TopicPartition) -> bool:
        return True

    def describe(self, topics: Collection[str]) -> Mapping[str, TopicInfo]:
        return self._admin.describe(topics)

    def topic_ids(self, topics: Collection[str]) -> Mapping[str, str | None]:
        return self._admin.topic_ids(topics)

    def bounds(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, Bounds]:
        """Later reads of these topics fail if a topic has been made anew since."""
        ids = self.topic_ids({topic for topic, _ in partitions})
        self._logs.remember(ids, bounds := self._admin.bounds(partitions))
        return bounds

    def sizes(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        return self._admin.sizes(partitions)

    def group_ids(self) -> Collection[str]:
        return [group.id for group in self.groups.listed()]

    def lists_every_group(self) -> bool:
        return self._admin.lists_every_group()

    def commits(self, group: str) -> Mapping[TopicPartition, int]:
        return {partition: commit.offset for partition, commit in self.groups.commits(group).items()}

    def committed_topics(self, groups: Collection[str]) -> dict[str, set[str]]:
        """Without the groups that the login may not describe."""
        commits = self.groups.commits_of(groups, skip_denied=True)
        return {group: {each.topic for each in found} for group, found in commits.items()}

    def lacking_on_topics(self, needed: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
        return self._admin.lacking_on_topics(needed)

    def deletes_topics(self, prefix: str) -> bool:
        return self._admin.deletes_topics(prefix)

    def delete_topics(self, topics: Collection[str]) -> dict[str, str]:
        return self._admin.delete_topics(topics)

    def first_offsets_from(self, partitions: Collection[TopicPartition], time: int) -> dict[TopicPartition, int]:
        return self._admin.first_offsets_from(partitions, time)

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        return self._admin.open_transaction(partition)

    def first_offset_after(self, partition: TopicPartition, time: int) -> int | None:
        # The broker's answer may be a transaction marker, which has the time of the wall clock.
        earliest = self._admin.first_offsets_from([partition], time + 1).get(partition)
        if earliest is None:
            return None
        chunks = self.read(
            Span(partition, earliest, max(earliest, self.bounds([partition])[partition].stable)), headers=False
        )
        return next((offset for records, _ in chunks for _, _, at, _, offset in records if at > time), None)

    def high_watermark(self, partition: TopicPartition) -> int | None:
        """A broker shows nothing beyond it."""
        return None

    def current_at(self, partition: TopicPartition) -> int:
        return now()

    def count_present(self, span: Span) -> int:
        return sum(batch.count(span.start, span.stop) for batch in self.batches(span))

    def batches(self, span: Span) -> Iterator[Batch]:
        """As they lie in the log. The first and the last may reach beyond the span."""
        return (batch for batch, _ in scan(self, span))

    def expect(self, spans: Iterable[Span]) -> None:
        self._logs.expect(spans)

    def raw(self, span: Span, *, is_stable: bool = False) -> Iterator[RawChunk]:
        return self._logs.raw(span, is_stable=is_stable)

    def cleaned_to(self, partition: TopicPartition) -> int | None:
        return None

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        return self._logs.read(span, headers=headers)

    def close(self) -> None:
        for name in ("_logs", "_admin"):
            if client := vars(self).pop(name, None):
                client.close()
