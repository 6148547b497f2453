"""The evidence about an application's stores: its state, its topology, a layout file and the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from streamctl.application.group_facts import GroupFacts
from streamctl.application.internal_topics import require_not_hidden
from streamctl.application.layout_file import DeclaredStore, LayoutFile, read_layout
from streamctl.application.topology import Topology
from streamctl.application.topology_choice import SeveralTopologies, read_one_or_several
from streamctl.errors import AbsentError, UnsupportedError, UsageError
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import checked_name
from streamctl.model.topics import LogSource, TopicInfo
from streamctl.model.version import KafkaVersion
from streamctl.snapshots.repository import Snapshot
from streamctl.snapshots.source import remembered_layout
from streamctl.state.directory import find_application, list_applications
from streamctl.state.locate import task_dirs
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.reading import read_each_task


@dataclass(frozen=True)
class Clues:
    """The files that tell which stores an application has: the flags --like, --topology and --layout."""

    like: Path | None = None
    """Any copy of the application's state."""
    topology: Path | None = None
    """The text of Topology.describe()."""
    layout: Path | None = None
    """A layout file. What it states overrides all else."""
    from_topology: Path | None = None
    """The text for the version that has written the state, where `topology` is that of a new version."""


@dataclass
class Evidence:
    """The clues once they have been read, and what the cluster or the log directories add."""

    application_id: str
    layout: LayoutFile | None = None
    topology: Topology | None = None
    tasks: list[LocalTask] = field(default_factory=list)
    source: LogSource | None = None
    topics: Mapping[str, int] = field(default_factory=dict)
    described: Mapping[str, TopicInfo] = field(default_factory=dict)
    scratch: Path | None = None
    version: KafkaVersion | None = None
    """The version of Streams that will open the stores."""
    may_replace_rows: bool = False
    """The user has allowed that a store is rebuilt though it has rows that its changelog lacks."""
    remembered: Layout | None = None
    """What a snapshot knew. It settles only what the other evidence leaves open."""
    from_topology: Topology | None = None
    choices: tuple[str, ...] = ()
    """For each file with several topologies, which one was taken and why."""

    @cached_property
    def group(self) -> GroupFacts:
        return GroupFacts(self.source, self.application_id)

    def choose_topologies(self, source: LogSource | None) -> None:
        for name in ("topology", "from_topology"):
            if isinstance(several := getattr(self, name), SeveralTopologies):
                chosen, why = several.choose(self.application_id, self.tasks, source)
                setattr(self, name, chosen)
                self.choices += (why,)

    def remember(self, snapshot: Snapshot | None, source: LogSource, *, forget_lost: bool = False) -> None:
        """With `forget_lost`, a store whose changelog no longer exists counts only if other evidence has it."""
        if snapshot is None:
            return
        topics = source.topics()
        expiring = {store.changelog or "" for store in snapshot.manifest.stores if store.retention}
        layout = remembered_layout(snapshot.manifest, topics, source.describe(expiring & topics.keys()))
        lost = {topic for store in layout.stores if (topic := store.changelog.known) and topic not in topics}
        require_not_hidden(source, lost, topics)
        kept = tuple(store for store in layout.stores if not (forget_lost and store.changelog.known in lost))
        self.remembered = replace(layout, stores=kept)

    def remembered_store(self, name: str) -> StoreLayout:
        stores = self.remembered.stores if self.remembered else ()
        return next((each for each in stores if each.name == name), StoreLayout(name))

    def shows_store(self, name: str) -> bool:
        """Whether more than the name of a topic shows that the application has the store."""
        return bool(
            name in (self.topology.stores() if self.topology else ())
            or name in (self.layout.stores if self.layout else ())
            or self.copies_of(name, None)
            or self.remembered_store(name).subtopology.settled
        )

    def declared(self, store: str) -> DeclaredStore:
        return (self.layout.stores.get(store) if self.layout else None) or DeclaredStore(store)

    def copies_of(self, store: str, subtopology: int | None) -> list[LocalStore]:
        """A directory under another sub-topology is from another topology, and may be another store."""
        return [task.stores[store] for task in self.tasks_of(subtopology) if store in task.stores]

    def tasks_of(self, subtopology: int | None) -> list[LocalTask]:
        return [each for each in self.tasks if subtopology in (None, each.id.subtopology)]


def read_clues(
    application_id: str | None,
    clues: Clues,
    scratch: Path | None,
    state_dir: Path | None = None,
    snapshot: Snapshot | None = None,
) -> Evidence:
    """The evidence that needs no broker. `snapshot` and `state_dir` may supply the application's id."""
    layout = read_layout(clues.layout) if clues.layout else None
    if clues.from_topology and not clues.topology:
        raise UsageError("--from-topology needs --topology, which describes the new version.")
    topology, earlier = (read_one_or_several(path) if path else None for path in (clues.topology, clues.from_topology))
    if application_id is None:
        application_id = layout.application_id if layout else None
    if snapshot:
        application_id = snapshot.require_application(application_id)
    if application_id is not None:
        checked_name(application_id, "application id")
    like = find_application(clues.like, application_id, any_name=True) if clues.like else None
    if application_id is None and (like or (state_dir and list_applications(state_dir))):
        application_id = (like or find_application(state_dir or Path(), None)).absolute().resolve().name
    if application_id is None:
        raise UsageError("No application was named.", "Pass --application-id.")
    tasks = read_tasks(like, scratch) if like else []
    if like and not any(task.stores for task in tasks):
        raise AbsentError(
            f"{like} holds no store to learn from.",
            "Give --like a copy of the state that has stores, or pass `--topology FILE`.",
        )
    return Evidence(application_id, layout, topology, tasks, scratch=scratch, from_topology=earlier)


def read_tasks(application_dir: Path, scratch: Path | None) -> list[LocalTask]:
    directories = task_dirs(application_dir)
    if any(each.task and each.task.named_topology for each in directories):
        raise UnsupportedError(f"{application_dir} holds named topologies, which cannot be restored.")
    return read_each_task(directories, scratch)
