"""What the log source says of the changelogs to be compared, asked once for all tasks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from streamctl.application.saved import SavedStore
from streamctl.errors import StaleError
from streamctl.model.topics import Bounds, LogSource, TopicInfo, TopicPartition
from streamctl.operations.verify.copies import unchecked
from streamctl.stores import health


@dataclass(frozen=True)
class Changelogs:
    source: LogSource
    topics: Mapping[str, int]
    cluster_id: str | None
    described: Mapping[str, TopicInfo]
    bounds: Mapping[TopicPartition, Bounds]
    """Of the partitions that exist, and can be read here."""

    @classmethod
    def read(cls, source: LogSource, stores: Collection[SavedStore]) -> Self:
        topics, wanted = source.topics(), {each for store in stores for each in store.partitions()}
        present = [each for each in wanted if each.partition < topics.get(each.topic, 0) and source.holds(each)]
        described = source.describe({topic for topic, _ in present})
        return cls(source, topics, source.cluster_id(), described, source.bounds(present))

    def bounds_of(self, store: SavedStore) -> dict[TopicPartition, Bounds]:
        """Raises NotComparedError unless the store's changelog is all there, and is the one that it was built from."""
        topic, partitions = store.topic or "", store.partitions()
        absent = [each for each in partitions if each not in self.bounds]
        if absent or not partitions:
            raise unchecked(f"Its changelog {absent[0] if absent else topic} is not in {self.source.name}.")
        if reason := health.why_from_another_log(store.task, store.name, self.cluster_id, topic, self.described[topic]):
            raise unchecked(f"This is not its log: {reason}.")
        return {each: self.bounds[each] for each in partitions}

    def require_unchanged(self) -> None:
        ids = self.source.topic_ids(self.described)
        if changed := sorted(topic for topic, info in self.described.items() if ids[topic] != info.id):
            raise StaleError(
                f"Topic {changed[0]} was deleted or made anew while it was being read.", "Run streamctl verify again."
            )
