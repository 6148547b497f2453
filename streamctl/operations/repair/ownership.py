"""The internal topics that a change of the whole application covers."""

from collections.abc import Collection, Mapping

from streamctl.application.evidence import Evidence
from streamctl.application.internal_topics import (
    could_have_longer_owner,
    internal_name,
    longer_owner,
    looks_internal,
    repartition_topics,
)
from streamctl.cluster.cluster import Cluster
from streamctl.errors import UndecidedError
from streamctl.model.layout import Layout, StoreLayout
from streamctl.model.names import changelog_topic, listed
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.shapes import partitions_of


def logged_stores(layout: Layout, topics: Collection[str]) -> dict[str, StoreLayout]:
    """By topic, the stores that have a changelog of their own."""
    own = {changelog_topic(layout.application_id, each.name): each for each in layout.stores if not each.is_global}
    return {topic: store for topic, store in own.items() if topic in topics and store.changelog.value == topic}


def undoable(draft: Draft, stores: dict[str, StoreLayout]) -> list[str]:
    """Those of the changelogs that are surely the application's, and so may be written to by an undo."""
    shown = {topic for topic, store in stores.items() if draft.evidence.shows_store(store.name)}
    return [topic for topic in stores if topic in shown or not could_have_longer_owner(topic, draft.application_id)]


def require_no_longer_owner(draft: Draft, topics: Collection[str]) -> None:
    groups = draft.cluster.group_ids()
    for topic in sorted(topics):
        if other := longer_owner(topic, draft.application_id, groups):
            raise UndecidedError(
                f"Topic {topic} would be written to, but by its name it belongs to the application {other}.",
                "Give the store another name.",
            )


def require_own(draft: Draft, stores: dict[str, StoreLayout]) -> None:
    if doubtful := sorted(stores.keys() - undoable(draft, stores)):
        raise UndecidedError(
            f"By their names, these topics may belong to an application with a longer id: {listed(doubtful)}.",
            "Pass --topology, or a --layout file that has each of them as a store or under `ignore`.",
        )


def queues_in_use(
    cluster: Cluster, evidence: Evidence, counts: Mapping[str, int], committed: Collection[str]
) -> tuple[list[str], list[str]]:
    """The repartition topics that a commit, a store or the topology shows, and the doubtful ones that have records."""
    prefix, topology = f"{evidence.application_id}-", evidence.topology
    own, doubtful = repartition_topics(counts, evidence.application_id, committed, cluster.group_ids())
    looped = {prefix + name for name in topology.looped_topics()} if topology else set()
    shown = [
        e for e in doubtful if e in looped or evidence.shows_store(internal_name(e, evidence.application_id) or "")
    ]
    bounds = cluster.bounds(partitions_of(counts, [] if topology else set(doubtful) - set(shown)))
    return sorted([*own, *shown]), sorted({each.topic for each, at in bounds.items() if at.start < at.end})


def not_known_whose(topics: Collection[str], application_id: str) -> UndecidedError:
    return UndecidedError(
        f"No commit shows whether these topics belong to {application_id}: {listed(topics)}.", "Pass --topology."
    )


def own_queues(draft: Draft) -> list[str]:
    """The repartition topics, and those of foreign-key joins. With a topology, only those that it has."""
    counts, application_id = draft.cluster.topics(), draft.application_id
    if topology := draft.evidence.topology:
        named = {
            f"{application_id}-{name}" for name in topology.looped_topics() - counts.keys() if looks_internal(name)
        }
        return sorted(named & counts.keys())
    committed = {each.topic for each in draft.commits}
    own, doubtful = repartition_topics(counts, application_id, committed, draft.cluster.group_ids())
    if doubtful:
        raise not_known_whose(doubtful, application_id)
    return own
