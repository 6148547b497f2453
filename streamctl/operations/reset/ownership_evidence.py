"""Gathers the evidence of who owns a topic: from groups' commits, the topology or layout, and the local state."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.layout_file import LayoutFile
from streamctl.application.topology import Topology
from streamctl.errors import StreamctlError
from streamctl.model.names import changelog_topic
from streamctl.model.task import GLOBAL_TASK
from streamctl.operations.reset.ownership import OwnershipEvidence, possible_longer_owners
from streamctl.state.directory import list_applications, list_stores, list_tasks
from streamctl.state.locate import TaskDir, task_dirs
from streamctl.state.notes import read_reset_notes, write_reset_notes
from streamctl.stores.local import LocalTask
from streamctl.stores.reading import read_task

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def add_group_evidence(
    cluster: "Cluster", ownership: OwnershipEvidence, groups: Collection[str], topics: Iterable[str]
) -> OwnershipEvidence:
    """Reads the commits of all the groups, which is slow where there are thousands.

    A listing lacks the groups that ACLs hide or whose coordinator is moving, so the ids that could own
    one of the topics are also asked for by name.
    """
    unlisted = {each for topic in topics for each in possible_longer_owners(topic, ownership.application_id)} - {
        *groups
    }
    read = cluster.committed_topics({*groups, *unlisted} - set(ownership.committed))
    bare = {group for group in unlisted if group in read and not read[group]}
    absent = bare - set(cluster.groups.named(bare))
    denied = unlisted - set(read)
    found = {group: read.get(group, ()) for group in {*groups, *read} - absent}
    return replace(
        ownership,
        committed={**found, **ownership.committed},
        unread_groups=set(groups) - {*read, *ownership.committed},
        hidden_groups=denied if denied and not cluster.lists_every_group() else (),
    )


def add_topology_evidence(
    ownership: OwnershipEvidence, topology: Topology | None, layout: LayoutFile | None
) -> OwnershipEvidence:
    if not (topology or layout):
        return ownership
    application_id = ownership.application_id
    users: dict[str, str] = {}
    described: dict[str, str] = {}
    for store in layout.stores.values() if layout else ():
        if store.source_topic:
            users[store.source_topic] = f"it is the source topic of store {store.name}"
        elif store.logged is not False:
            described[changelog_topic(application_id, store.name)] = f"the layout has store {store.name}"
    if topology:
        described |= {
            changelog_topic(application_id, name): f"the topology has store {name}" for name in topology.stores()
        }
        described |= {
            f"{application_id}-{name}": "the topology repartitions through it" for name in topology.looped_topics()
        }
        # A topology names internal topics without the prefix, so any name that has it is a user's.
        users |= dict.fromkeys(topology.topics(), "the topology reads or writes it")
    return replace(ownership, user_topics={**users, **ownership.user_topics}, described=described)


def add_local_evidence(
    ownership: OwnershipEvidence, state_dirs: Collection[Path], prefixed: Collection[str], *, has_topology: bool
) -> OwnershipEvidence:
    stores = _local_stores(state_dirs)
    own = {changelog_topic(ownership.application_id, name) for name in stores.get(ownership.application_id, ())}
    own |= set(ownership.described or ())  # A custom store may have an offset in .checkpoint and no directory.
    # Opening every database is slow, and can matter only if there is a changelog that no store explains.
    is_open = any(topic.endswith("-changelog") and topic not in own for topic in prefixed)
    directories = [state_dir / ownership.application_id for state_dir in state_dirs if is_open]
    readings = [_topics_read(path) for path in directories]
    sources = {topic for topics, _ in readings for topic in topics if topic.endswith("-changelog")} - own
    return replace(
        ownership,
        local_stores=stores,
        user_topics={
            **dict.fromkeys(sources, "the local state shows that the application reads it"),
            **ownership.user_topics,
        },
        lacks_global_source=not (has_topology or all(has_sources for _, has_sources in readings)),
    )


def sample_tasks(state_dirs: Collection[Path], application_id: str) -> list[LocalTask]:
    """One task of each sub-topology, of those that can be read."""
    directories = [each for state_dir in state_dirs for each in task_dirs(state_dir / application_id) if each.stores]
    chosen = {each.task.subtopology: each for each in directories if each.task and not each.task.is_global}
    return list(filter(None, map(_read_if_possible, chosen.values())))


def save_local_evidence(application_dir: Path) -> None:
    """Notes what the state shows, before the state is cleared, so that a later reset decides the same."""
    stores, topics = sorted(_stores(application_dir)), sorted(_topics_read(application_dir)[0])
    write_reset_notes(application_dir, replace(read_reset_notes(application_dir), stores=stores, topics_read=topics))


def _local_stores(state_dirs: Collection[Path]) -> Mapping[str, set[str]]:
    stores: dict[str, set[str]] = {}
    for path in (path for state_dir in state_dirs for path in list_applications(state_dir)):
        stores.setdefault(path.name, set()).update(_stores(path))
    return stores


def _stores(application_dir: Path) -> set[str]:
    """The names of the stores, as their changelogs spell them."""
    return set(read_reset_notes(application_dir).stores) | {
        f"{task.named_topology}-{store.name}" if task.named_topology else store.name
        for task in list_tasks(application_dir)
        for store in list_stores(application_dir / task.directory)
        if not task.is_global
    }


def _topics_read(application_dir: Path) -> tuple[set[str], bool]:
    """The topics that the state names, less its own changelogs, and whether each global store names its source."""
    topics, has_global_sources = set(read_reset_notes(application_dir).topics_read), True
    for directory in task_dirs(application_dir):
        named = _topics_of(task) if (task := _read_if_possible(directory)) else set()
        if directory.task == GLOBAL_TASK:
            has_global_sources = len(named) >= len(directory.stores)
        topics |= named
    own = {changelog_topic(application_dir.name, store) for store in _stores(application_dir)}
    return topics - own, has_global_sources


def _topics_of(task: LocalTask) -> set[str]:
    in_stores = [each for store in task.stores.values() for each in (*store.offsets, *store.position)]
    return {topic for topic, _ in (*task.checkpoint, *in_stores)}


def _read_if_possible(directory: TaskDir) -> LocalTask | None:
    try:
        return read_task(directory, None)
    except (StreamctlError, OSError):
        return None  # State that cannot be read is what a reset is for.
