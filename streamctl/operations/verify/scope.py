"""Every store that a verification must account for, also those that should be in the directory and are not."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from streamctl.application.saved import SavedState
from streamctl.errors import AbsentError, NotFoundError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.names import store_of_changelog, suggestion
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.operations.verify.values import StoreCheck, StoreVerdict, VerifyRequest
from streamctl.state.directory import StoreDir
from streamctl.stores.local import LocalStore, LocalTask

StoreInTask: TypeAlias = tuple[TaskId, str]

T = TypeVar("T")


class StoreToCheck(NamedTuple):
    task: LocalTask
    store: LocalStore


def is_held(task: LocalTask) -> bool:
    """Whether the instance has the task. Streams can leave an empty directory behind when a task moves away."""
    return bool(task.stores or task.checkpoint_lines)


def belongs_on_disk(store: StoreLayout) -> bool:
    """A custom store may lie anywhere, and an unlogged one has nothing to be compared with."""
    store_format = FORMATS.get(store.kind.value or "")
    return store_format is not None and not store_format.in_memory and bool(store.changelog.value)


def stores_of(task: LocalTask, state: SavedState) -> list[LocalStore]:
    """The task's stores, including any that has no directory but has an offset, or is known to be in the task."""
    topics = {partition.topic for partition in task.loose_entries()}
    expected = {each.name for each in task.absent if belongs_on_disk(each) and is_held(task)}
    lost = [
        each
        for each in state.layout.stores
        if each.name in expected or (each.changelog.value in topics and each.name not in task.stores)
    ]
    empty = {each.name: LocalStore(StoreDir(each.name, task.path / each.name, True, ())) for each in lost}
    known = {**task.known_stores, **{each.name: each for each in lost}}
    whole = replace(task, stores={**task.stores, **empty}, known_stores=known)
    return [task.stores.get(name, store) for name, store in whole.stores.items()]


def find_stores(state: SavedState, other: SavedState | None) -> dict[StoreInTask, StoreToCheck | StoreCheck]:
    """Every store of every task. Where too little of a store is left to compare, its finished check."""
    tasks = {task.id for task in state.tasks}
    unchecked = [
        StoreCheck(task.id, store.name, StoreVerdict.UNCHECKED, notes=("Only the other copy has this store.",))
        for task in (other.tasks if other else ())
        for store in task.current_stores
        if task.id in tasks
    ]
    unchecked += [check for task in state.tasks for check in _only_offsets(task, state)]
    found: dict[StoreInTask, StoreToCheck | StoreCheck] = {(each.task, each.store): each for each in unchecked}
    for task in state.tasks:
        found |= {(task.id, store.name): StoreToCheck(task, store) for store in stores_of(task, state)}
    return found


def absent_tasks(state: SavedState, other: SavedState | None, request: VerifyRequest) -> tuple[TaskId, ...]:
    """The application's tasks that this directory lacks. They are on other instances, or on none."""
    if request.tasks:
        return ()
    stores = [each for each in state.layout.stores if not request.stores or each.name in request.stores]
    names, expected = {each.name for each in stores}, set[TaskId]()
    for store in filter(belongs_on_disk, stores):
        if store.is_global:
            expected.add(GLOBAL_TASK)
        elif (subtopology := store.subtopology.known) is not None:
            expected.update(TaskId(subtopology, number) for number in range(store.partitions.value or 0))
    for task in other.tasks if other else ():
        if any(not request.stores or store.name in names for store in task.current_stores):
            expected.add(task.id)
    return tuple(sorted(expected - {task.id for task in state.tasks if is_held(task)}))


def absent_stores(state: SavedState, request: VerifyRequest) -> tuple[str, ...]:
    """The stores that are in no task here: kept in memory, or on other instances."""
    here = {store.name for task in state.tasks for store in stores_of(task, state)}
    return () if request.stores else tuple(each.name for each in state.layout.stores if each.name not in here)


def _only_offsets(task: LocalTask, state: SavedState) -> Iterator[StoreCheck]:
    """Entries of .checkpoint whose store has no directory, and no changelog by which it would be known."""
    layout = state.layout
    # A topology lists every store, so any other entry is one that Streams will drop.
    if state.evidence.topology or any(store.topic is None for store in task.current_stores):
        return
    known = {store.changelog.value for store in layout.stores}
    for partition, line in task.loose_entries().items():
        name = store_of_changelog(task.application_id, partition.topic) or partition.topic
        if line.offset >= 0 and partition.topic not in known and name not in layout.ignored:
            note = (
                f"The task has an offset in {partition.topic}, but no directory for the store of that changelog. "
                "To find out whether the application still has the store, run again with `--topology FILE`."
            )
            yield StoreCheck(task.id, name, StoreVerdict.UNCHECKED, offsets={partition: line.offset}, notes=(note,))


def select(
    found: Mapping[tuple[TaskId, str], T], request: VerifyRequest, application_dir: Path
) -> dict[tuple[TaskId, str], T]:
    """Ordered by task and store. A filter that matches nothing is an error, or checking nothing would pass."""
    if not found:
        raise AbsentError(
            f"{application_dir} holds no store.", "Check --state-dir. In-memory stores leave nothing on disk to verify."
        )
    tasks = {task for task, _ in found}
    if lacking := [str(task) for task in request.tasks if task not in tasks]:
        raise NotFoundError(
            f"There is no store of task {lacking[0]} in {application_dir}.", suggestion(lacking[0], map(str, tasks))
        )
    places = sorted(place for place in found if not request.tasks or place[0] in request.tasks)
    names = {name for _, name in places}
    if lacking := [name for name in request.stores if name not in names]:
        where = "the chosen tasks of " if request.tasks else ""
        raise NotFoundError(
            f"There is no store {lacking[0]} in {where}{application_dir}.", suggestion(lacking[0], names)
        )
    return {place: found[place] for place in places if not request.stores or place[1] in request.stores}
