"""Works out a rename: one mapping, applied to changelogs, repartition topics, commits, subjects and disks."""

from collections.abc import Iterator, Mapping

from streamctl.application.discovery import discover_layout
from streamctl.application.internal_topics import repartition_topics, require_prefix_not_hidden
from streamctl.application.questions import is_in_memory
from streamctl.application.topology import read_topology
from streamctl.cluster.cluster import Cluster
from streamctl.errors import UsageError
from streamctl.model.layout import UNLOGGED, Layout
from streamctl.model.names import changelog_topic, listed
from streamctl.model.units import counted
from streamctl.operations.rename.local import plan_relocation
from streamctl.operations.rename.mapping import from_pairs, from_topologies
from streamctl.operations.rename.topics import TopicPlanner
from streamctl.operations.rename.values import NameMapping, RenameRequest
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import grace_warnings
from streamctl.operations.repair.ownership import logged_stores, require_no_longer_owner, undoable
from streamctl.operations.repair.subjects import plan_subjects, registry_flags
from streamctl.operations.repair.values import Renamed, RepairPlan, StorePlace, new_reversal

_LIMITS = (
    "The rows are carried over as they are, so each store must keep its serdes, its kind and its window sizes. Start "
    "only the new version: the old changelogs that remain are not kept up to date.",
)


def plan_rename(cluster: Cluster, request: RenameRequest) -> RepairPlan:
    old = read_topology(request.from_topology) if request.from_topology else None
    if bool(old) > bool(request.clues.topology):
        raise UsageError("--from-topology needs --topology, which describes the new version.")
    if not (old or request.pairs):
        raise UsageError("There is nothing to rename.", "Give OLD=NEW pairs, or --from-topology and --topology.")
    draft = Draft(cluster, "rename-store", request, (sorted(request.pairs.items()), old and sorted(old.stores())))
    if resumed := draft.resumed(may_supersede=False):
        return resumed
    require_prefix_not_hidden(cluster, application_id := draft.application_id)
    new, draft.evidence.topology, prefix = draft.evidence.topology, old, f"{application_id}-"
    read = draft.read_tasks()
    layout, now = discover_layout(draft.evidence, cluster), cluster.topics()
    queues, _ = repartition_topics(now, application_id, {each.topic for each in draft.commits}, cluster.group_ids())
    if old and new:
        mapping = from_topologies(old, new, request.pairs)
    else:
        mapping = from_pairs(request.pairs, layout, [each.removeprefix(prefix) for each in queues], new)
    logged = logged_stores(layout, now)
    topics = {each.name: topic for topic, each in logged.items()}
    topics |= {
        name: prefix + name for name in mapping.vacated - {e.name for e in layout.stores} if prefix + name in now
    }
    origins: dict[str, str | None] = {topics[name]: None for name in sorted(mapping.fresh & topics.keys())}
    origins |= {changelog_topic(application_id, n): topics.get(name) for name, n in mapping.stores.items()}
    origins |= {prefix + n: topics.get(name) for name, n in mapping.topics.items()}
    origins = {topic: origin for topic, origin in origins.items() if origin or topic in now}
    require_no_longer_owner(draft, origins)
    planner = TopicPlanner(draft, origins, {topics[name] for name in mapping.vacated & topics.keys()})
    if not request.overwrite:
        planner.require_nothing_lost()
    places = _places(layout, mapping)
    subjects, overwritten = plan_subjects(request.registry, origins)
    group = cluster.groups.named([application_id]).get(application_id)
    forgets_topology = group is not None and group.protocol == "streams"
    reversal = new_reversal(
        created=tuple(sorted(origins.keys() - now.keys())),
        overwritten=tuple(sorted(origins.keys() & now.keys())),
        stores=tuple(
            (StorePlace(e.name, e.subtopology.known), to) for e in layout.stores if (to := places.get(e.name))
        ),
        subjects=overwritten,
    )
    flags = [*["--delete-group"] * forgets_topology, *registry_flags(request.registry, overwritten)]
    undo = draft.undo_by_rollback(
        {*undoable(draft, logged), *queues, *origins, *filter(None, origins.values())}, reversal, *flags
    )
    writes = tuple(planner.writes(logged, undo.directory))
    tasks = [each.with_layout(layout) for each in read]
    relocation = plan_relocation(draft, tasks, places, {prefix + name for name in mapping.topics})
    draft.warnings += grace_warnings(
        layout, mapping.stores.keys() - {s.from_store for t in relocation.tasks for s in t.carried or ()}
    )
    if new is None and draft.directories:
        draft.warnings.append(
            "Without --topology, each store stays in its sub-topology. If the new version numbers its sub-topologies "
            "differently, Streams restores those stores from their changelogs."
        )
    return draft.finish(
        f"of {listed(sorted(mapping.stores), 3) or counted(len(places), 'store')}",
        undo=undo,
        **planner.shapes.fields(),
        subjects=subjects,
        writes=writes,
        delete_group=forgets_topology,
        moves=tuple(planner.moves(mapping, {each.partition for each in writes}, of_all=forgets_topology)),
        tasks=relocation.tasks,
        tasks_set_aside=relocation.set_aside,
        renames=(
            *mapping.reasons,
            *(
                Renamed("changelog", o, t, "it is named after the store")
                for t, o in origins.items()
                if o in logged and o
            ),
        ),
        in_memory=tuple(
            mapping.stores.get(e.name, e.name) for e in layout.stores if is_in_memory(e) and places.get(e.name, True)
        ),
        outdated_tables=tuple(sorted(new for name, new in mapping.stores.items() if name not in topics)),
        left_out=tuple(_left_out(layout, mapping, topics)),
        limits=_LIMITS,
    )


def _places(layout: Layout, mapping: NameMapping) -> dict[str, StorePlace | None]:
    """By old name, where each store that changes goes. None for one whose rows must not stay under its name."""
    places: dict[str, StorePlace | None] = {}
    for store in (each for each in layout.stores if not each.is_global):
        name = mapping.stores.get(store.name, store.name)
        place = StorePlace(name, mapping.subtopologies.get(name))
        if name == store.name and name in {*mapping.fresh, *mapping.stores.values()}:
            places[name] = None
        elif name != store.name or (
            place.subtopology not in (None, store.subtopology.known) and name not in mapping.vacated
        ):
            places[store.name] = place
    return places


def _left_out(layout: Layout, mapping: NameMapping, topics: Mapping[str, str]) -> Iterator[tuple[str, None, str]]:
    for store in (each for each in layout.stores if each.name in mapping.stores and each.name not in topics):
        if store.is_global:
            yield (
                store.name,
                None,
                "a global store has no changelog. Clear the task `global`, so that Streams reads it anew",
            )
        elif store.changelog.value == UNLOGGED:
            yield store.name, None, "it has no changelog, so only the given disks keep its rows"
        else:
            yield store.name, None, "its changelog is its source topic, which stays. Only the given disks are changed"
