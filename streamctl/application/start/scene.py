"""All that the checks look at, read once."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from streamctl.application.saved import SavedState, partitions_of
from streamctl.model.layout import StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.version import Runtime

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


@dataclass(frozen=True)
class ClusterFacts:
    cluster: "Cluster"
    topics: Mapping[str, int]
    described: Mapping[str, TopicInfo]
    bounds: Mapping[TopicPartition, Bounds]
    """Of the changelog partitions that exist, and that this instance's tasks use."""
    commits: Mapping[TopicPartition, int]

    @classmethod
    def read(cls, cluster: "Cluster", state: SavedState) -> Self:
        topics = cluster.topics()
        used = {each for task in state.tasks for each in task.loose_entries()}
        for task in state.tasks:
            stores = [*stores_in(state, task.id), *(store.layout for store in task.stores)]
            used.update(each for store in stores for each in partitions_of(store, task.id))
        changelogs = {store.changelog.value or "" for store in state.layout.stores} | {topic for topic, _ in used}
        return cls(
            cluster,
            topics,
            cluster.describe(changelogs.intersection(topics)),
            cluster.bounds([each for each in used if each.partition < topics.get(each.topic, 0)]),
            cluster.commits(state.layout.application_id),
        )


@dataclass(frozen=True)
class Scene:
    state: SavedState
    runtime: Runtime
    is_running: bool
    """Then the start that matters is the one after a clean shutdown."""
    facts: ClusterFacts | None

    @property
    def application_id(self) -> str:
        return self.state.layout.application_id

    @cached_property
    def written_from_4_3(self) -> bool:
        return any(store.copy.keeps_offsets for task in self.state.tasks for store in task.stores)

    def is_own_changelog(self, store: StoreLayout) -> bool:
        return store.changelog.value == changelog_topic(self.application_id, store.name)

    def restore(self, *flags: str) -> str:
        """The command line, as those below are."""
        servers = self.facts.cluster.servers if self.facts else "HOST"
        return self._command("restore", "-b", servers, "--kafka-version", str(self.runtime.version), *flags)

    def migrate(self) -> str:
        guarantee = [] if self.runtime.exactly_once else ["--processing-guarantee", "at_least_once"]
        version = str(self.runtime.version)
        return self._command("checkpoint migrate", "--kafka-version", version, *guarantee, "--execute")

    def clear(self, task: TaskId) -> str:
        return self._command("reset", "--local-only", "--task", str(task), "--execute")

    def reset(self) -> str:
        servers = self.facts.cluster.servers if self.facts else "HOST"
        return self._command("reset", "-b", servers, "--all-input-topics", "--dry-run")

    def configure(self, topic: str, settings: str) -> str:
        servers = self.facts.cluster.servers if self.facts else "HOST"
        words = ["--bootstrap-server", servers, "--alter", "--topic", topic, "--add-config", settings]
        return f"kafka-configs {shlex.join(words)}"

    def _command(self, name: str, *flags: str) -> str:
        place = [
            "--state-dir",
            str(self.state.application_dir.resolve().parent),
            "--application-id",
            self.application_id,
        ]
        return f"streamctl {name} {shlex.join([*place, *flags])}"


def stores_in(state: SavedState, task: TaskId) -> Iterable[StoreLayout]:
    """Those that the task is known to have, on disk or not."""
    return (store for store in state.layout.stores if store.subtopology.known == task.subtopology)
