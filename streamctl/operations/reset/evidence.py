"""Gathers what speaks for each owner of the topics with an application's prefix."""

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


def group_claims(
    cluster: "Cluster", claims: OwnershipEvidence, groups: Collection[str], topics: Iterable[str]
) -> OwnershipEvidence:
    """Reads the commits of all the groups, which is slow where there are thousands.

    A listing lacks the groups that ACLs hide or whose coordinator is moving, so the ids that could own
    one of the topics are also asked for by name.
    """
    unlisted = {each for topic in topics for each in possible_longer_owners(topic, claims.application_id)} - {*groups}
    read = cluster.committed_topics({*groups, *unlisted} - set(claims.committed))
    bare = {group for group in unlisted if group in read and not read[group]}
    absent = bare - set(cluster.groups.named(bare))
    denied = unlisted - set(read)
    found = {group: read.get(group, ()) for group in {*groups, *read} - absent}
    return replace(
        claims,
        committed={**found, **claims.committed},
        unread_groups=set(groups) - {*read, *claims.committed},
        hidden_groups=denied if denied and not cluster.lists_every_group() else (),
    )


def described_claims(
    claims: OwnershipEvidence, topology: Topology | None, layout: LayoutFile | None
) -> OwnershipEvidence:
    if not (topology or layout):
        return claims
    application_id = claims.application_id
    users: dict[str, str] = {}
    described: dict[str, str] = {}
    for store in layout.stores.values() if layout else ():
        if store.source_topic:
            users[store.source_topic] = f"it is the source of store {store.name}"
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
    return replace(claims, users_topics={**users, **claims.users_topics}, described=described)


def local_claims(
    claims: OwnershipEvidence, state_dirs: Collection[Path], prefixed: Collection[str], *, has_topology: bool
) -> OwnershipEvidence:
    stores = _local_stores(state_dirs)
    own = {changelog_topic(claims.application_id, name) for name in stores.get(claims.application_id, ())}
    own |= set(claims.described or ())  # A custom store may have an offset in .checkpoint and no directory.
    # Opening every database is slow, and can matter only if there is a changelog that no store explains.
    is_open = any(topic.endswith("-changelog") and topic not in own for topic in prefixed)
    directories = [state_dir / claims.application_id for state_dir in state_dirs if is_open]
    readings = [_topics_read(path) for path in directories]
    sources = {topic for topics, _ in readings for topic in topics if topic.endswith("-changelog")} - own
    return replace(
        claims,
        local_stores=stores,
        users_topics={**dict.fromkeys(sources, "the local state was read from it"), **claims.users_topics},
        lacks_global_source=not (has_topology or all(has_sources for _, has_sources in readings)),
    )


def sample_tasks(state_dirs: Collection[Path], application_id: str) -> list[LocalTask]:
    """One task of each sub-topology, of those that can be read."""
    directories = [each for state_dir in state_dirs for each in task_dirs(state_dir / application_id) if each.stores]
    chosen = {each.task.subtopology: each for each in directories if each.task and not each.task.is_global}
    return list(filter(None, map(_survey, chosen.values())))


def remember_claims(application_dir: Path) -> None:
    """To be called before state is cleared."""
    stores, topics = sorted(_stores(application_dir)), sorted(_topics_read(application_dir)[0])
    write_reset_notes(application_dir, replace(read_reset_notes(application_dir), stores=stores, topics_read=topics))


def _local_stores(state_dirs: Collection[Path]) -> Mapping[str, set[str]]:
    stores: dict[str, set[str]] = {}
    for path in (path for state_dir in state_dirs for path in list_applications(state_dir)):
        stores.setdefault(path.name, set()).update(_stores(path))
    return stores


def _stores(application_dir: Path) -> set[str]:
    """As their changelogs spell them."""
    return set(read_reset_notes(application_dir).stores) | {
        f"{task.named_topology}-{store.name}" if task.named_topology else store.name
        for task in list_tasks(application_dir)
        for store in list_stores(application_dir / task.directory)
        if not task.is_global
    }


def _topics_read(application_dir: Path) -> tuple[set[str], bool]:
    """Without the changelogs of its own stores. Also whether the source of every global store is among them."""
    topics, has_global_sources = set(read_reset_notes(application_dir).topics_read), True
    for directory in task_dirs(application_dir):
        named = _topics_of(task) if (task := _survey(directory)) else set()
        if directory.task == GLOBAL_TASK:
            has_global_sources = len(named) >= len(directory.stores)
        topics |= named
    own = {changelog_topic(application_dir.name, store) for store in _stores(application_dir)}
    return topics - own, has_global_sources


def _topics_of(task: LocalTask) -> set[str]:
    in_stores = [each for store in task.stores.values() for each in (*store.offsets, *store.position)]
    return {topic for topic, _ in (*task.checkpoint, *in_stores)}


def _survey(directory: TaskDir) -> LocalTask | None:
    try:
        return read_task(directory, None)
    except (StreamctlError, OSError):
        return None  # State that cannot be read is what a reset is for.
