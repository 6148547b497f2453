"""Works out a rename: one mapping, applied to changelogs, repartition topics, commits, subjects and disks."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from streamctl.application.discovery import discover_layout
from streamctl.application.internal_topics import internal_name, require_prefix_not_hidden
from streamctl.application.questions import is_in_memory
from streamctl.cluster.cluster import Cluster
from streamctl.errors import UsageError
from streamctl.model.layout import UNLOGGED, Layout
from streamctl.model.names import changelog_topic, listed
from streamctl.model.units import counted
from streamctl.operations.rename.local import plan_relocation
from streamctl.operations.rename.mapping import from_pairs, from_topologies, unpaired_warnings
from streamctl.operations.rename.topics import TopicPlanner
from streamctl.operations.rename.values import NameMapping, RenameRequest
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import grace_warnings
from streamctl.operations.repair.ownership import logged_stores, queues_in_use, require_no_longer_owner, undoable
from streamctl.operations.repair.reversal import StorePlace, new_reversal
from streamctl.operations.repair.subjects import plan_subjects, registry_flags
from streamctl.operations.repair.values import Renamed, RepairPlan
from streamctl.operations.reset.rights import may_hide_inputs
from streamctl.stores.local import LocalTask

_LIMITS = (
    "The rows are carried over as they are, so each store must keep its serdes, its kind and its window sizes. Start "
    "only the new version: the old changelogs that remain are not kept up to date.",
)


def plan_rename(cluster: Cluster, request: RenameRequest) -> RepairPlan:
    if not (request.clues.from_topology or request.pairs):
        raise UsageError("There is nothing to rename.", "Give OLD=NEW pairs, or --from-topology and --topology.")
    draft = Draft(cluster, "rename-store", request, (sorted(request.pairs.items()), bool(request.clues.from_topology)))
    if resumed := draft.resumed(may_supersede=False):
        return resumed
    require_prefix_not_hidden(cluster, application_id := draft.application_id)
    tasks, evidence = draft.read_tasks(), draft.evidence
    evidence.choose_topologies(cluster)
    draft.warnings += evidence.choices
    old, new = evidence.from_topology, evidence.topology
    evidence.topology = old  # The state is that of the old version.
    layout, now = discover_layout(draft.evidence, cluster), cluster.topics()
    queues, doubtful = queues_in_use(cluster, evidence, now, {each.topic for each in draft.commits})
    queues += [
        each
        for each in doubtful
        if {internal_name(each, application_id), each.removeprefix(f"{application_id}-")} & request.pairs.keys()
    ]
    if old and new:
        mapping = from_topologies(old, new, request.pairs)
    else:
        mapping = from_pairs(request.pairs, layout, [each.removeprefix(f"{application_id}-") for each in queues], new)
        draft.warnings += unpaired_warnings(request.pairs, [e.name for e in logged_stores(layout, now).values()], new)
    if new is None and draft.directories:
        draft.warnings.append(
            "Without --topology, each store stays in its sub-topology. If the new version numbers its sub-topologies "
            "differently, Streams restores those stores from their changelogs."
        )
    return _plan(draft, request, layout, mapping, [each.with_layout(layout) for each in tasks], queues)


def _plan(
    draft: Draft,
    request: RenameRequest,
    layout: Layout,
    mapping: NameMapping,
    tasks: Sequence[LocalTask],
    queues: Collection[str],
) -> RepairPlan:
    cluster, application_id, now = draft.cluster, draft.application_id, draft.cluster.topics()
    topics, origins = _topics(layout, mapping, now)
    require_no_longer_owner(draft, origins)
    planner = TopicPlanner(draft, origins, {topics[name] for name in mapping.vacated & topics.keys()})
    if not request.overwrite:
        planner.require_nothing_lost()
    logged, places = logged_stores(layout, now), _places(layout, mapping)
    subjects, overwritten = plan_subjects(request.registry, origins)
    group = cluster.groups.named([application_id]).get(application_id)
    keeps_topology = group is not None and group.protocol == "streams"
    if keeps_topology and may_hide_inputs(cluster):
        draft.warnings.append(
            "The group is deleted, and ACLs may be hiding inputs, whose commits would be lost with it. Give the login "
            "Describe on every topic."
        )
    old_places = {each.name: StorePlace(each.name, each.subtopology.known) for each in layout.stores}
    reversal = new_reversal(
        created=tuple(sorted(origins.keys() - now.keys())),
        overwritten=tuple(sorted(origins.keys() & now.keys())),
        stores=tuple((old_places[name], place) for name, place in places.items() if place),
        subjects=overwritten,
    )
    flags = [*["--delete-group"] * keeps_topology, *registry_flags(request.registry, overwritten)]
    saved = {*undoable(draft, logged), *queues, *origins, *filter(None, origins.values())}
    undo = draft.undo_by_rollback(saved, reversal, *flags)
    writes = tuple(planner.writes(logged, undo.directory))
    relocation = plan_relocation(draft, tasks, places, {f"{application_id}-{name}" for name in mapping.topics})
    draft.warnings += grace_warnings(layout, mapping.stores)
    changelogs = [Renamed("changelog", old, new) for new, old in origins.items() if old and old in logged]
    in_memory = [each.name for each in layout.stores if is_in_memory(each) and places.get(each.name, True)]
    return draft.finish(
        f"of {listed(sorted(mapping.stores), 3) or counted(len(places), 'store')}",
        undo=undo,
        **planner.shapes.fields(),
        subjects=subjects,
        writes=writes,
        delete_group=keeps_topology,
        moves=tuple(planner.moves(mapping, {each.partition for each in writes}, of_all=keeps_topology)),
        tasks=relocation.tasks,
        tasks_set_aside=relocation.set_aside,
        renames=(*mapping.reasons, *changelogs),
        in_memory=tuple(mapping.stores.get(name, name) for name in in_memory),
        outdated_tables=tuple(sorted(new for name, new in mapping.stores.items() if name not in topics)),
        left_out=tuple(_left_out(layout, mapping, topics)),
        limits=_LIMITS,
    )


def _topics(layout: Layout, mapping: NameMapping, now: Collection[str]) -> tuple[dict[str, str], dict[str, str | None]]:
    """The existing topic of each old name; and for each topic to write, the one whose contents it gets, if any."""
    prefix, stores = f"{layout.application_id}-", {each.name for each in layout.stores}
    topics = {each.name: topic for topic, each in logged_stores(layout, now).items()}
    topics |= {name: prefix + name for name in mapping.vacated - stores if prefix + name in now}
    origins: dict[str, str | None] = {topics[name]: None for name in sorted(mapping.fresh & topics.keys())}
    origins |= {
        changelog_topic(layout.application_id, n): None for n in sorted(mapping.fresh & mapping.subtopologies.keys())
    }
    origins |= {changelog_topic(layout.application_id, new): topics.get(old) for old, new in mapping.stores.items()}
    origins |= {prefix + new: topics.get(old) for old, new in mapping.topics.items()}
    return topics, {topic: origin for topic, origin in origins.items() if origin or topic in now}


def _places(layout: Layout, mapping: NameMapping) -> dict[str, StorePlace | None]:
    """By old name, where each store that changes goes. None for one whose rows must not stay under its name."""
    places: dict[str, StorePlace | None] = dict.fromkeys(mapping.fresh.intersection(layout.ignored))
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
