"""Plans which stores go where on the given disks. A store that has the right rows keeps its files."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from streamctl.model.names import changelog_topic
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import log_of, store_update, why_not_rebuilt
from streamctl.operations.repair.values import CarriedStore, StorePlace, StoreUpdate, TaskUpdate
from streamctl.operations.republish.copies import why_unclean
from streamctl.operations.republish.losses import standing_of
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.reading import offsets_in_stores


class Relocation(NamedTuple):
    tasks: tuple[TaskUpdate, ...]
    set_aside: tuple[tuple[str, str], ...]


def plan_relocation(
    draft: Draft,
    tasks: Sequence[LocalTask],
    places: Mapping[str, StorePlace | None],
    renamed_topics: Collection[str],
    is_outdated: Callable[[LocalStore], bool] = lambda store: False,
) -> Relocation:
    """`places` has, by present name, each store that goes elsewhere, and None for one that is to go away."""

    def place_of(store: LocalStore) -> tuple[str, TaskId] | None:
        task = store.task.id
        if (place := places.get(store.name, StorePlace(store.name, None))) is None:
            return None
        return place.name, task if place.subtopology is None else TaskId(place.subtopology, task.partition)

    def where(task: LocalTask, task_id: TaskId) -> tuple[str, str]:
        return str(task.directory.application_dir), str(task_id)

    tasks = [each for each in tasks if not each.id.is_global]
    stores = [store for task in tasks for store in task.stores.values()]
    moving = [each for each in stores if each.name in places and place_of(each) != (each.name, each.task.id)]
    touched = {where(each.task, each.task.id) for each in moving}
    touched |= {
        where(each.task, place[1]) for each in moving if each in each.task.current_stores and (place := place_of(each))
    }
    affected = [each for each in tasks if where(each, each.id) in touched]
    made: dict[tuple[str, str], list[tuple[CarriedStore | None, StoreUpdate | None, LocalTask]]] = defaultdict(list)
    for store in (store for task in affected for store in task.current_stores):
        if place := place_of(store):
            name, task_id = place
            carried, update = _fate(draft, store, name, renamed_topics, is_outdated=is_outdated(store))
            made[where(store.task, task_id)] += [(carried, update, store.task)] if carried or update else []
    updates = tuple(
        TaskUpdate(
            *home,
            tuple(update for _, update, _ in parts if update),
            bool(offsets_in_stores([task for _, _, task in parts])),
            carried=tuple(carried for carried, _, _ in parts if carried),
        )
        for home, parts in sorted(made.items())
        if parts
    )
    return Relocation(updates, tuple(where(each, each.id) for each in affected))


def _fate(
    draft: Draft, store: LocalStore, name: str, renamed_topics: Collection[str], *, is_outdated: bool
) -> tuple[CarriedStore | None, StoreUpdate | None]:
    """Neither, for a store that is left for Streams to restore."""
    topic, number = log_of(store)
    is_logged = bool(store.topic) and number < draft.cluster.topics().get(topic, 0)
    keeps_position = not any(each.topic in renamed_topics for each in store.position)
    carried = CarriedStore(name, str(store.task.id), store.name, is_logged, keeps_position)
    if not is_logged:
        return carried, None
    is_own = topic == changelog_topic(draft.application_id, store.name)
    keeps_rows = not is_outdated and _is_current(draft, store, is_own=is_own)
    if not keeps_rows and why_not_rebuilt(store):
        return None, None
    new_topic = changelog_topic(draft.application_id, name) if is_own else topic
    return carried if keeps_rows else None, replace(
        store_update(store, keeps_rows=keeps_rows), store=name, topic=new_topic
    )


def _is_current(draft: Draft, store: LocalStore, *, is_own: bool) -> bool:
    """Whether the store has just what its changelog has. A source topic counts up to the commit."""
    if store.store_format is None or store.custom_part or store.damage or store.task.checkpoint_damage:
        return False
    cluster, partition = draft.cluster, log_of(store)
    bounds, info = cluster.bounds([partition])[partition], cluster.describe([partition.topic])[partition.topic]
    if not is_own:
        commit = draft.commits[partition].offset if partition in draft.commits else bounds.start
        bounds = Bounds(bounds.start, commit, commit)
    standing = standing_of(store, bounds, info, cluster, draft.evidence.scratch, replaces=True)
    is_other_log = standing.is_other_log and bool(store.samples)
    return not (why_unclean(store) or is_other_log or standing.is_behind or standing.why_outdated)
