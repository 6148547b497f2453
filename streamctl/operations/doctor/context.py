"""What the checks look at, read once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamctl.application.evidence import Clues, Evidence
from streamctl.application.internal_topics import looks_internal, may_hide_prefix, require_not_hidden
from streamctl.application.saved import SavedState
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.version import Runtime
from streamctl.operations.doctor.fixes import FixCommands
from streamctl.settings.next_start import NextStart
from streamctl.stores.local import LocalTask, partitions_of
from streamctl.stores.repair_history import RepairHistory
from streamctl.stores.wipes import is_empty_task, wipe_cause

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
    def history(self) -> RepairHistory:
        return RepairHistory(self.cluster)

    @cached_property
    def may_hide_topics(self) -> bool:
        """Whether ACLs can keep topics with the application's prefix out of the listing."""
        return may_hide_prefix(self.cluster, self.application_id)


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
    """This and `clues` are repeated in the fix commands."""

    @property
    def application_id(self) -> str:
        return self.layout.application_id

    def is_own_changelog(self, store: StoreLayout) -> bool:
        return store.changelog.value == changelog_topic(self.application_id, store.name)

    @property
    def fixes(self) -> FixCommands:
        servers = self.facts.cluster.servers if self.facts else None
        return FixCommands(self.application_id, self.application_dir, servers, self.settings_file, self.clues)

    @cached_property
    def source_tables(self) -> dict[str, str]:
        """The stores of StreamsBuilder.table(), each with its topic. Only these can have it as their changelog."""
        if (topology := self.evidence.topology) is None:
            return {}
        return {
            store: topic
            for name, node in topology.nodes.items()
            if node.role == "Processor" and node.subtopology != GLOBAL_SUBTOPOLOGY
            if name.startswith("KTABLE-SOURCE-") or node.neighbours.get("<--") == [f"{name}-source"]
            for store in node.names
            if (topic := topology.feeding_topic(store))
        }

    @cached_property
    def repartition_names(self) -> set[str]:
        """As the topology has them, without the application id in front. Empty without the cluster."""
        if not (self.evidence.topology and self.facts):
            return set()
        looped = self.evidence.topology.looped_topics()
        return {name for name in looped if looks_internal(name) and name not in self.facts.topics}

    @property
    def repartition_topics(self) -> set[str]:
        return {f"{self.application_id}-{name}" for name in self.repartition_names}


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

    @property
    def fixes(self) -> FixCommands:
        return replace(super().fixes, runtime=self.runtime)

    def wipes(self, task: LocalTask, store: StoreLayout, *, is_open: bool = False) -> bool:
        """Whether Streams wipes the task if it finds the store without an offset, or else left open."""
        return self.runtime.wipes_without_offset and bool(
            wipe_cause(task.id, store, is_open=is_open, has_offset=False, task_is_empty=is_empty_task(task.path))
        )

    def is_orphaned(self, task: LocalTask) -> bool:
        """Whether the application will never be given this task."""
        if topology := self.evidence.topology:
            if task.id.subtopology not in topology.subtopologies():
                return True
        elif task.orphans and not task.current_stores:
            return True
        counts = [each.partitions.known for each in task.layouts if each.changelog.known and self.facts]
        return not task.id.is_global and task.id.partition >= max(filter(None, counts), default=task.id.partition + 1)
