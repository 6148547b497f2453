"""All that the checks look at, read once."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamctl.application.evidence import Clues
from streamctl.application.saved import SavedState, SavedTask, partitions_of
from streamctl.application.visibility import require_not_hidden
from streamctl.model.layout import StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.version import Runtime
from streamctl.state.directory import CHECKPOINT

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
        used |= {each for task in state.tasks for store in task.layouts for each in partitions_of(store, task.id)}
        changelogs = {store.changelog.value or "" for store in state.layout.stores} | {topic for topic, _ in used}
        require_not_hidden(cluster, changelogs, topics)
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
    clues: Clues
    settings_file: Path | None
    """These two are repeated in the commands that mend what is found."""

    @property
    def application_id(self) -> str:
        return self.state.layout.application_id

    @cached_property
    def written_from_4_3(self) -> bool:
        return any(store.copy.keeps_offsets for task in self.state.tasks for store in task.stores)

    def is_own_changelog(self, store: StoreLayout) -> bool:
        return store.changelog.value == changelog_topic(self.application_id, store.name)

    def wipes(self, task: SavedTask) -> bool:
        """Whether a store without an offset would have the task wiped."""
        if task.id.is_global or not self.runtime.wipes_without_offset:
            return False
        return any(
            not (each.name.startswith(CHECKPOINT) or each.name.endswith(".lock")) for each in task.path.iterdir()
        )

    def restore(self, *flags: str) -> str:
        """The command line, as those below are."""
        version = ["--kafka-version", str(self.runtime.version)]
        return self._command("restore", *self._cluster_flags, *version, *self._clue_flags, *flags)

    def migrate(self) -> str:
        guarantee = [] if self.runtime.exactly_once else ["--processing-guarantee", "at_least_once"]
        version = ["--kafka-version", str(self.runtime.version)]
        return self._command("checkpoint migrate", *version, *guarantee, *self._clue_flags, "--execute")

    def clear(self, task: TaskId) -> str:
        return self._command("reset", "--local-only", "--task", str(task), "--execute")

    def reset(self) -> str:
        return self._command("reset", *self._cluster_flags, "--all-input-topics", "--dry-run")

    def configure(self, topic: str, settings: str) -> str:
        words = [*self._cluster_flags, "--alter", "--topic", topic, "--add-config", settings]
        return f"kafka-configs {shlex.join(words)}"

    def delete_topic(self, topic: str) -> str:
        return f"kafka-topics {shlex.join([*self._cluster_flags, '--delete', '--topic', topic])}"

    @property
    def _cluster_flags(self) -> list[str]:
        settings = ["--command-config", str(self.settings_file)] if self.settings_file else []
        return ["--bootstrap-server", self.facts.cluster.servers if self.facts else "HOST", *settings]

    @property
    def _clue_flags(self) -> list[str]:
        given = {"--topology": self.clues.topology, "--layout": self.clues.layout}
        return [word for flag, path in given.items() if path for word in (flag, str(path))]

    def _command(self, name: str, *flags: str) -> str:
        place = [
            "--state-dir",
            str(self.state.application_dir.resolve().parent),
            "--application-id",
            self.application_id,
        ]
        return f"streamctl {name} {shlex.join([*place, *flags])}"
