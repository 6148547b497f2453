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
from streamctl.operations.repair.reversal import StorePlace
from streamctl.operations.repair.values import CarriedStore, StoreUpdate, TaskUpdate
from streamctl.operations.republish.copies import why_unclean
from streamctl.operations.republish.losses import standing_of
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.reading import offsets_in_stores


class Relocation(NamedTuple):
    tasks: tuple[TaskUpdate, ...]
    set_aside: tuple[tuple[str, str], ...]


class _Fate(NamedTuple):
    """With neither, a store is left for Streams to restore."""

    carried: CarriedStore | None
    update: StoreUpdate | None
    task: LocalTask


def plan_relocation(
    draft: Draft,
    tasks: Sequence[LocalTask],
    places: Mapping[str, StorePlace | None],
    renamed_topics: Collection[str],
    is_outdated: Callable[[LocalStore], bool] = lambda store: False,
) -> Relocation:
    """`places` has, by present name, each store that goes elsewhere, and None for one that is to go away."""
    tasks = [each for each in tasks if not each.id.is_global]
    targets = {store: _target(store, places) for task in tasks for store in task.stores.values()}
    touched = set[tuple[str, str]]()
    for store, target in targets.items():
        if target != (store.name, here := _where(store.task, store.task.id)):
            touched |= {here, target[1]} if target and store in store.task.current_stores else {here}
    affected = [each for each in tasks if _where(each, each.id) in touched]
    made: dict[tuple[str, str], dict[str, _Fate]] = defaultdict(dict)
    for store in (store for task in affected for store in task.current_stores):
        if target := targets[store]:
            name, home = target
            fate = _fate(draft, store, name, renamed_topics, is_outdated=is_outdated(store))
            # An earlier topology may have left another copy of the store in another task.
            if fate.carried or (fate.update and name not in made[home]):
                made[home][name] = fate
    updates = tuple(
        TaskUpdate(
            *home,
            tuple(each.update for each in fates.values() if each.update),
            bool(offsets_in_stores([each.task for each in fates.values()])),
            carried=tuple(each.carried for each in fates.values() if each.carried),
        )
        for home, fates in sorted(made.items())
    )
    return Relocation(updates, tuple(_where(each, each.id) for each in affected))


def _where(disk: LocalTask, task: TaskId) -> tuple[str, str]:
    return str(disk.directory.application_dir), str(task)


def _target(store: LocalStore, places: Mapping[str, StorePlace | None]) -> tuple[str, tuple[str, str]] | None:
    """The store's new name, and its new task on the same disk."""
    if (place := places.get(store.name, StorePlace(store.name, None))) is None:
        return None
    task = store.task.id if place.subtopology is None else TaskId(place.subtopology, store.task.id.partition)
    return place.name, _where(store.task, task)


def _fate(draft: Draft, store: LocalStore, name: str, renamed_topics: Collection[str], *, is_outdated: bool) -> _Fate:
    topic, number = log_of(store)
    is_logged = bool(store.topic) and number < draft.cluster.topics().get(topic, 0)
    keeps_position = not any(each.topic in renamed_topics for each in store.position)
    carried = CarriedStore(name, str(store.task.id), store.name, is_logged, keeps_position)
    if not is_logged:
        return _Fate(carried, None, store.task)
    is_own = topic == changelog_topic(draft.application_id, store.name)
    keeps_rows = not is_outdated and _is_current(draft, store, is_own=is_own)
    if not keeps_rows and why_not_rebuilt(store):
        return _Fate(None, None, store.task)
    new_topic = changelog_topic(draft.application_id, name) if is_own else topic
    update = replace(store_update(store, keeps_rows=keeps_rows), store=name, topic=new_topic)
    return _Fate(carried if keeps_rows else None, update, store.task)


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
