"""How the topology differs from the one that left the topics and the directories.

Streams does not record that earlier topology. Unless the user describes it, its stores are known only by their
changelogs and directories.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streamctl.application.internal_topics import (
    internal_name,
    longer_owner,
    require_not_hidden,
    require_prefix_not_hidden,
    without_number,
)
from streamctl.application.topology_pairs import TopologyPairs, pair_topologies
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import changelog_topic, store_of_changelog
from streamctl.model.topics import TopicInfo, TopicPartition
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.stores.local import LocalStore


@dataclass(frozen=True)
class TopologyChange:
    unused_topics: Collection[str] = ()
    """The application's internal topics that the topology does not have."""
    new_topics: Collection[str] = ()
    """The repartition topics that Streams has yet to create."""
    dropped: Collection[str] = ()
    """The stores that the topology does not have."""
    added: Collection[str] = ()
    """The topology's stores that have never run."""
    kept: Collection[str] = ()
    rows: Mapping[str, str] = field(default_factory=dict)
    """For each dropped or kept store that has rows, where the rows are, in words."""
    pairs: TopologyPairs | None = None
    """Known if the earlier topology is described too."""


def read_change(deployment: Deployment) -> TopologyChange:
    facts, topology, own_id = deployment.facts, deployment.evidence.topology, deployment.application_id
    unused = _unused_topics(deployment, facts) if facts else []
    if topology is None:
        return TopologyChange(unused)
    # What is restored from a topic of the user's loses nothing with its name.
    on_disk = [
        store
        for task in deployment.tasks
        for store in task.stores.values()
        if not task.id.is_global and store.topic in (None, UNLOGGED, changelog_topic(own_id, store.name))
    ]
    current = {store.name for store in deployment.layout.stores}
    earlier = {*(store.name for store in on_disk), *filter(None, (store_of_changelog(own_id, each) for each in unused))}
    dropped = earlier - current - set(deployment.evidence.layout.ignored if deployment.evidence.layout else ())
    candidates = _stores_known_by_name(deployment)
    rows = _where_rows_are(dropped | candidates, on_disk, deployment)
    added = _never_run(candidates - set(rows), dropped, deployment)
    new_topics = sorted(deployment.repartition_topics.difference(facts.topics if facts else ()))
    described = deployment.evidence.from_topology
    pairs = pair_topologies(described, topology) if described else None
    return TopologyChange(unused, new_topics, sorted(dropped), sorted(added), sorted(candidates - added), rows, pairs)


def renumbered(earlier: Collection[str], current: Collection[str]) -> dict[str, str]:
    """Each earlier name with its present one, for those types of operator of which there are as many as before.

    The DSL numbers operators in the order in which the code adds them, so they keep their order through a shift.
    """
    pairs: dict[str, str] = {}
    for name in earlier:
        before, after = same_but_for_number(name, earlier), same_but_for_number(name, current)
        if len(before) == len(after):
            pairs[name] = after[before.index(name)]
    return pairs


def same_but_for_number(name: str, names: Collection[str]) -> list[str]:
    """The names that differ from `name` in no more than a generated number, in the order of that number."""
    return sorted(each for each in names if without_number(each) == without_number(name))


def was_carried_over(old: str, successors: Collection[str], facts: ClusterFacts | None) -> bool:
    """Whether rename-store has copied the store's changelog to one of the successors, and not filled it again since."""
    if facts is None:
        return False
    own_id = facts.application_id
    topics = {changelog_topic(own_id, store) for store in (old, *successors)} & facts.topics.keys()
    rewrites = {
        topic: facts.history.last_rewrite(own_id, TopicPartition(topic, 0), facts.described.get(topic, TopicInfo()))
        for topic in topics
    }
    source = changelog_topic(own_id, old)
    since = rewrite.time if (rewrite := rewrites.get(source)) else 0
    return any(each and each.copied_from == source and each.time >= since for each in rewrites.values())


def _unused_topics(deployment: Deployment, facts: ClusterFacts) -> list[str]:
    own_id, evidence, stores = deployment.application_id, deployment.evidence, deployment.layout.stores
    if not (evidence.topology or evidence.layout):
        return []
    used = {changelog_topic(own_id, store.name) for store in stores} | {store.changelog.value for store in stores}
    # Streams commits on no changelog, so such a topic is a user's input.
    used |= {topic for topic, _ in facts.commits if topic.endswith("-changelog")}
    if evidence.topology:
        used |= {prefix + name for name in evidence.topology.topics() for prefix in ("", f"{own_id}-")}
    internal = [topic for topic in facts.topics if internal_name(topic, own_id) and topic not in used]
    unused = [topic for topic in sorted(internal) if evidence.topology or topic.endswith("-changelog")]
    groups = facts.cluster.group_ids() if unused else ()
    return [topic for topic in unused if not longer_owner(topic, own_id, groups)]


def _stores_known_by_name(deployment: Deployment) -> set[str]:
    """The stores whose state depends on their name. One that is restored from a source topic does not."""
    refilled = deployment.source_tables if deployment.settings.reuses_source_topics else {}
    return {
        store.name
        for store in deployment.layout.stores
        if not (store.is_global or store.name in refilled)
        if not store.changelog.known or deployment.is_own_changelog(store)
    }


def _where_rows_are(stores: Collection[str], on_disk: Collection[LocalStore], deployment: Deployment) -> dict[str, str]:
    changelogs = {changelog_topic(deployment.application_id, name): name for name in stores}
    rows = {store.name: f"under {deployment.application_dir}" for store in on_disk if _may_have_rows(store, deployment)}
    filled = deployment.facts.with_records(changelogs) if deployment.facts else ()
    return rows | {changelogs[topic]: f"in topic {topic}" for topic in filled}


def _may_have_rows(store: LocalStore, deployment: Deployment) -> bool:
    """The rows of a running instance may all be in memory still."""
    return bool(store.samples or store.damage) or store.directory.is_foreign or deployment.is_running


def _never_run(stores: set[str], dropped: Collection[str], deployment: Deployment) -> set[str]:
    facts, own_id = deployment.facts, deployment.application_id
    stores = stores.difference(*(task.stores for task in deployment.tasks))
    unlogged = {store.name for store in deployment.layout.stores if store.changelog.known == UNLOGGED}
    if facts is None:
        return stores
    if all(changelog_topic(own_id, name) in facts.topics for name in dropped):
        stores -= unlogged  # The layout file says why they have no topic, and all that was dropped had one.
    changelogs = {changelog_topic(own_id, name): name for name in stores - unlogged}
    existing = changelogs.keys() & facts.topics.keys()
    if changelogs.keys() - existing:
        require_not_hidden(facts.cluster, changelogs, facts.topics)
        require_prefix_not_hidden(facts.cluster, own_id)  # Or the changelog of its earlier name could be hidden.
    ran = existing - _created_in_advance(existing, {changelog_topic(own_id, name) for name in dropped}, facts)
    return stores - {changelogs[topic] for topic in ran}


def _created_in_advance(empty: set[str], dropped: set[str], facts: ClusterFacts) -> set[str]:
    """The changelogs that got no record while the application ran, and are set up like that of a dropped store."""
    dropped &= facts.topics.keys()
    if not (empty and dropped and facts.commits):
        return set()
    written = {each.topic for each, bounds in facts.bounds_of(empty).items() if bounds.end}
    policies = {topic: info.policies for topic, info in facts.cluster.describe(empty | dropped).items()}
    return {topic for topic in empty - written if any(policies[topic] == policies[each] for each in dropped)}
