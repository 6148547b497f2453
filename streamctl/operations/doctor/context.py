"""All that the checks look at, read once."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamctl.application.evidence import Clues, Evidence
from streamctl.application.internal_topics import require_not_hidden, require_prefix_not_hidden
from streamctl.application.saved import SavedState
from streamctl.errors import DeniedError
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.version import Runtime
from streamctl.settings.next_start import NextStart
from streamctl.state.directory import CHECKPOINT
from streamctl.state.staging import backup_path
from streamctl.stores.local import LocalTask, partitions_of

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
    application_id: str

    @classmethod
    def read(cls, cluster: "Cluster", layout: Layout, tasks: Sequence[LocalTask]) -> Self:
        topics = cluster.topics()
        used = {each for task in tasks for each in task.loose_entries()}
        used |= {each for task in tasks for store in task.layouts for each in partitions_of(store, task.id)}
        changelogs = {store.changelog.value or "" for store in layout.stores} | {topic for topic, _ in used}
        require_not_hidden(cluster, changelogs, topics)
        return cls(
            cluster,
            topics,
            cluster.describe(changelogs.intersection(topics)),
            cluster.bounds([each for each in used if each.partition < topics.get(each.topic, 0)]),
            cluster.commits(layout.application_id),
            layout.application_id,
        )

    def bounds_of(self, topics: Iterable[str]) -> Mapping[TopicPartition, Bounds]:
        """Of every partition of those topics that exist."""
        partitions = [TopicPartition(topic, number) for topic in topics for number in range(self.topics.get(topic, 0))]
        return self.cluster.bounds(partitions) if partitions else {}

    def with_records(self, topics: Iterable[str]) -> set[str]:
        return {each.topic for each, bounds in self.bounds_of(topics).items() if bounds.end > bounds.start}

    @cached_property
    def may_hide_topics(self) -> bool:
        """Whether ACLs can keep topics with the application's prefix out of the listing."""
        try:
            require_prefix_not_hidden(self.cluster, self.application_id)
        except DeniedError:
            return True
        return False


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """The application that is about to start. Checks that take no more than this also run without a state directory."""

    evidence: Evidence
    layout: Layout
    application_dir: Path | None
    tasks: tuple[LocalTask, ...]
    is_running: bool
    """Then the start that matters is the one after a clean shutdown."""
    facts: ClusterFacts | None
    settings: NextStart
    clues: Clues
    settings_file: Path | None
    """These two are repeated in the commands that mend what is found."""

    @property
    def application_id(self) -> str:
        return self.layout.application_id

    def is_own_changelog(self, store: StoreLayout) -> bool:
        return store.changelog.value == changelog_topic(self.application_id, store.name)

    def rebuild_from_input(self) -> str:
        """Advice that ends in a command line. The changelogs may be the only copy, so it saves them."""
        command = self._command("reset", *self._cluster_flags, "--all-input-topics", "--backup-dir", "DIR", "--dry-run")
        return f"Only if the inputs still hold their whole history, the state can be computed again: {command}"

    def configure(self, topic: str, settings: str) -> str:
        """The command line."""
        words = [*self._cluster_flags, "--alter", "--topic", topic, "--add-config", settings]
        return f"kafka-configs {shlex.join(words)}"

    @property
    def _cluster_flags(self) -> list[str]:
        settings = ["--command-config", str(self.settings_file)] if self.settings_file else []
        return ["--bootstrap-server", self.facts.cluster.servers if self.facts else "HOST", *settings]

    def _command(self, name: str, *flags: str) -> str:
        place = ["--state-dir", str(self.application_dir.resolve().parent)] if self.application_dir else []
        return f"streamctl {name} {shlex.join([*place, '--application-id', self.application_id, *flags])}"


@dataclass(frozen=True, kw_only=True)
class DoctorContext(Deployment):
    """One instance of the application, with its state directory."""

    application_dir: Path
    runtime: Runtime

    @property
    def state(self) -> SavedState:
        return SavedState(self.application_dir, self.evidence, self.layout, self.tasks)

    @cached_property
    def written_from_4_3(self) -> bool:
        return any(store.keeps_offsets for task in self.tasks for store in task.current_stores)

    def wipes(self, task: LocalTask) -> bool:
        """Whether a store without an offset would have the task wiped."""
        if task.id.is_global or not (self.runtime.wipes_without_offset and task.path.exists()):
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

    def keep_first(self, task: LocalTask, then: str) -> str:
        """Advice for a task whose directory holds rows that no log may have. `then` is a sentence."""
        copy = shlex.join(["cp", "-a", str(task.path.resolve()), "DIR"])
        return f"The directory of task {task.id} may be the only copy of its rows. Save it first, with `{copy}`. {then}"

    def backup_notice(self, task: LocalTask) -> str:
        """For a finding whose fix is a bare command that replaces rows which the log may no longer have."""
        backup = backup_path(self.application_dir, task.id)
        return f"The fix moves the present rows to {backup}, where they may be the only copy."

    @property
    def _clue_flags(self) -> list[str]:
        given = {"--topology": self.clues.topology, "--layout": self.clues.layout}
        return [word for flag, path in given.items() if path for word in (flag, str(path))]
