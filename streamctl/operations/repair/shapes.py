"""Plans how topics get the partition count and the settings that they should have."""

from collections.abc import Collection, Mapping
from typing import Any

from streamctl.errors import UndecidedError, UnsupportedError
from streamctl.model.names import checked_name, listed
from streamctl.model.topics import NewTopic, TopicPartition
from streamctl.operations.repair.draft import Draft
from streamctl.snapshots.manifest import SavedTopic


def partitions_of(counts: Mapping[str, int], topics: Collection[str]) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for topic in sorted(topics) for number in range(counts.get(topic, 0))]


def as_they_are(draft: Draft, topics: Collection[str]) -> dict[str, SavedTopic]:
    counts = draft.cluster.topics()
    return {
        name: SavedTopic(info.real_id, counts[name], dict(info.config), tuple(sorted(info.overrides)))
        for name, info in draft.cluster.describe(topics).items()
    }


class Shapes:
    """A topic is kept wherever it can be, since its offsets then keep rising. Only shrinking takes a new one."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._now = draft, draft.cluster.topics()
        self.new: dict[str, NewTopic] = {}
        self.removed: list[str] = []
        self.grown: dict[str, int] = {}
        self._settings: dict[str, dict[str, str | None]] = {}

    @property
    def counts(self) -> dict[str, int]:
        """Of every topic, once the plan is carried out."""
        kept = {name: count for name, count in self._now.items() if name not in self.removed}
        return kept | self.grown | {name: each.partitions for name, each in self.new.items()}

    def keeps(self, partition: TopicPartition) -> bool:
        """Whether the partition exists, and will be the same log afterwards."""
        return partition.topic not in self.removed and partition.partition < self._now.get(partition.topic, 0)

    def fit(
        self, topic: str, like: SavedTopic, replicas: int | None, *, with_settings: bool = False, anew: bool = False
    ) -> None:
        """An existing topic keeps its own settings, unless `with_settings`. With `anew`, it is not kept at all."""
        cluster, present = self._draft.cluster, self._now.get(checked_name(topic, "topic name"))
        is_kept = present is not None and present <= like.partitions and not anew
        if not like.settings and (with_settings or not is_kept):
            raise UndecidedError(
                f"Cannot set up topic {topic}, because the login could not read the settings that it should have.",
                "Grant the login DescribeConfigs on the application's topics. For a snapshot or a backup that lacks "
                "the settings, create the topic with those that the application gives it.",
            )
        wanted = {name: like.settings[name] for name in like.overrides if name in like.settings}
        if not is_kept:
            self.removed += [topic] if present else []
            replicas = replicas or (cluster.topic_admin.replication_factor(topic) if present else None)
            self.new[topic] = NewTopic(topic, like.partitions, replicas, wanted)
            return
        if present != like.partitions:
            self.grown[topic] = like.partitions
        if with_settings:
            info = cluster.describe([topic])[topic]
            if (own := {name: info.config.get(name) for name in info.overrides}) != wanted:
                self._settings[topic] = {**dict.fromkeys(own), **wanted}

    def fields(self) -> dict[str, Any]:
        """Those of the plan."""
        if self.removed and not self._draft.cluster.deletes_topics(self._draft.application_id):
            raise UnsupportedError(
                f"These topics have to be created again, but the cluster deletes no topics: {listed(self.removed)}.",
                "Set delete.topic.enable=true on the brokers.",
            )
        return {
            "new_topics": tuple(self.new.values()),
            "removed_topics": tuple(self.removed),
            "grown_topics": self.grown,
            "new_settings": self._settings,
        }
