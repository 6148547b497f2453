"""Every store that a verification must account for, also those that should be in the directory and are not."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from streamctl.application.saved import SavedState
from streamctl.errors import AbsentError, NotFoundError
from streamctl.model.names import store_of_changelog, suggestion
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.operations.verify.copies import belongs_on_disk, is_held, stores_of
from streamctl.operations.verify.values import StoreCheck, StoreVerdict, VerifyRequest
from streamctl.stores.local import LocalStore, LocalTask

StoreInTask: TypeAlias = tuple[TaskId, str]

T = TypeVar("T")


class Subject(NamedTuple):
    task: LocalTask
    store: LocalStore


def find_subjects(state: SavedState, other: SavedState | None) -> dict[StoreInTask, Subject | StoreCheck]:
    """The result stands in for a store of which too little is left to compare."""
    tasks = {task.id for task in state.tasks}
    unchecked = [
        StoreCheck(task.id, store.name, StoreVerdict.UNCHECKED, notes=("Only the other copy has it.",))
        for task in (other.tasks if other else ())
        for store in task.current_stores
        if task.id in tasks
    ]
    unchecked += [check for task in state.tasks for check in _only_offsets(task, state)]
    found: dict[StoreInTask, Subject | StoreCheck] = {(each.task, each.store): each for each in unchecked}
    for task in state.tasks:
        found |= {(task.id, store.name): Subject(task, store) for store in stores_of(task, state)}
    return found


def absent_tasks(state: SavedState, other: SavedState | None, request: VerifyRequest) -> tuple[TaskId, ...]:
    """Those that the application is known to have. They are on other instances, or on none."""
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
    """Those that are in no task here: kept in memory, or on other instances."""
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
                f"The task has an offset in {partition.topic}, but no directory of a store that is restored from it. "
                "If the application no longer has that store, --topology shows so."
            )
            yield StoreCheck(task.id, name, StoreVerdict.UNCHECKED, offsets={partition: line.offset}, notes=(note,))


def select(
    found: Mapping[tuple[TaskId, str], T], request: VerifyRequest, application_dir: Path
) -> dict[tuple[TaskId, str], T]:
    """Ordered by task and store. A filter that matches nothing is an error, since nothing would pass for all."""
    if not found:
        raise AbsentError(
            f"{application_dir} holds no store.", "Stores that are kept in memory leave nothing to check."
        )
    tasks = {task for task, _ in found}
    if lacking := [str(task) for task in request.tasks if task not in tasks]:
        raise NotFoundError(
            f"There is no store of task {lacking[0]} in {application_dir}.", suggestion(lacking[0], map(str, tasks))
        )
    places = sorted(place for place in found if not request.tasks or place[0] in request.tasks)
    names = {name for _, name in places}
    if lacking := [name for name in request.stores if name not in names]:
        where = "those tasks of " if request.tasks else ""
        raise NotFoundError(
            f"There is no store {lacking[0]} in {where}{application_dir}.", suggestion(lacking[0], names)
        )
    return {place: found[place] for place in places if not request.stores or place[1] in request.stores}
