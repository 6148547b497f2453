"""Moves stores to other names and tasks on disk, without reading their rows.

One store's new place is often another's old one. So every task that changes is first set aside as its own backup, and
the new tasks are then put together from those backups, as often as it takes.
"""

from collections.abc import Mapping
from pathlib import Path

from streamctl.errors import StaleError
from streamctl.model.task import TaskId
from streamctl.operations.repair.values import CarriedStore, RepairPlan, TaskUpdate
from streamctl.state import files
from streamctl.state.database import open_database
from streamctl.state.directory import database_path, list_stores, position_file, store_path
from streamctl.state.editing import editing
from streamctl.state.offsets_family import read_offsets
from streamctl.state.staging import Staging, backup_path


def set_aside(plan: RepairPlan, areas: Mapping[str, Staging]) -> None:
    for application_dir, name in plan.tasks_set_aside:
        if (staging := areas[application_dir]).live_path(task := TaskId.parse(name)).exists():
            staging.clear(task, keep_backup=True)


def assemble(update: TaskUpdate, staging: Staging) -> None:
    """Stages the task with the stores that it takes over. They have no offsets yet."""
    if staging.live_path(task := TaskId.parse(update.task)).exists():  # An earlier run has made it.
        staging.clear(task, keep_backup=False)
        files.remove(staging.path(task))
    staged = staging.begin(task, ())
    for store in update.carried or ():
        _carry(store, backup_path(staging.application_dir, TaskId.parse(store.from_task)), staged, staging.scratch)


def _carry(carried: CarriedStore, old_task: Path, staged: Path, scratch: Path) -> None:
    old = next((each for each in list_stores(old_task) if each.name == carried.from_store), None)
    if old is None:
        raise StaleError(f"Store {carried.from_store} is no longer in {old_task}.", "Clear this disk.")
    if old.is_foreign:
        files.clone(old.path, staged / carried.store)
        return
    home = store_path(staged, carried.store, segmented=old.segmented)
    (home if old.segmented else home.parent).mkdir(exist_ok=True)
    for segment, path in old.databases:
        files.clone(path, copy := database_path(home, segment))
        if carried.is_logged:
            _forget_offsets(copy, scratch, keeps_position=carried.keeps_position)
    if carried.keeps_position and (position := position_file(old_task, old.name)).exists():
        files.clone(position, position_file(staged, carried.store))


def _forget_offsets(path: Path, scratch: Path, *, keeps_position: bool) -> None:
    """From 4.3 a database has the name of its changelog in it."""
    with open_database(path, scratch) as database:
        stored = read_offsets(database)
    if stored:
        with editing(path) as editor:
            editor.drop_offsets()
            editor.save_offsets(stored._replace(offsets={}, position=stored.position if keeps_position else {}))
