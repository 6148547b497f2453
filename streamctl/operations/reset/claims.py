"""Gathers what speaks for each owner of the topics with an application's prefix."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from streamctl.application.layout_file import LayoutFile
from streamctl.application.ownership import Claims
from streamctl.application.survey import survey_task
from streamctl.application.topology import Topology
from streamctl.errors import StreamctlError
from streamctl.model.names import changelog_topic
from streamctl.state.directory import list_applications, list_stores, list_tasks
from streamctl.state.locate import task_dirs
from streamctl.state.reset_notes import read_reset_notes, write_reset_notes


def described_claims(claims: Claims, topology: Topology | None, layout: LayoutFile | None) -> Claims:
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


def local_claims(claims: Claims, state_dirs: Collection[Path], prefixed: Collection[str]) -> Claims:
    stores = _local_stores(state_dirs)
    own = {changelog_topic(claims.application_id, name) for name in stores.get(claims.application_id, ())}
    own |= set(claims.described or ())  # A custom store may have an offset in .checkpoint and no directory.
    # Opening every database is slow, and can matter only if there is a changelog that no store explains.
    is_open = any(topic.endswith("-changelog") and topic not in own for topic in prefixed)
    directories = [state_dir / claims.application_id for state_dir in state_dirs if is_open]
    sources = {topic for path in directories for topic in _topics_read(path) if topic.endswith("-changelog")} - own
    users = dict.fromkeys(sources, "the local state was read from it")
    return replace(claims, local_stores=stores, users_topics={**users, **claims.users_topics})


def remember_claims(application_dir: Path) -> None:
    """To be called before state is cleared."""
    stores, topics = sorted(_stores(application_dir)), sorted(_topics_read(application_dir))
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


def _topics_read(application_dir: Path) -> set[str]:
    """Without the changelogs of its own stores."""
    topics = set(read_reset_notes(application_dir).topics_read)
    for directory in task_dirs(application_dir):
        try:
            task = survey_task(directory, None)
        except (StreamctlError, OSError):
            continue  # State that cannot be read is what a reset is for.
        topics.update(topic for topic, _ in task.checkpoint)
        topics.update(topic for store in task.stores.values() for topic, _ in (*store.offsets, *store.position))
    return topics - {changelog_topic(application_dir.name, store) for store in _stores(application_dir)}
