"""Carries out a migration, on staged copies of the tasks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamctl.errors import DamagedError, PartlyAppliedError, StreamctlError, explain
from streamctl.log.checkpoint import write_checkpoint
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, Progress, ignore_progress
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.operations.checkpoint.plan import require_space, space_to_stage
from streamctl.operations.checkpoint.values import DatabaseChange, MigrationPlan, TaskMigration
from streamctl.state import files
from streamctl.state.directory import CHECKPOINT
from streamctl.state.editing import editing
from streamctl.state.notes import read_notes, write_notes_together
from streamctl.state.relisting import add_offsets_family, drop_offsets_family
from streamctl.state.staging import Staged, Staging, require_unchanged, staging_area
from streamctl.state.tuning import table_formats

_MOST_TOGETHER, _MOST_BYTES_TOGETHER = 128, 64 << 20


def apply_migration(plan: MigrationPlan, *, on_progress: OnProgress = ignore_progress) -> list[TaskId]:
    """Returns the tasks that were changed."""
    finished: list[TaskId] = []
    with staging_area(plan.application_dir) as staging:
        require_unchanged(plan.application_dir, {task.task: task.fingerprint for task in plan.changing})
        needed, total = plan.space_needed, len(plan.changing)
        if not (can_link := staging.can_link()):  # A plan writes nothing, and so could not try.
            needed = require_space(plan.application_dir, plan.tasks, can_link=False)
        try:
            for tasks in _groups(plan, files.free_space(plan.application_dir) - needed, can_link=can_link):
                staged: list[TaskId] = []
                try:
                    for task in tasks:
                        on_progress(Progress(len(finished) + len(staged), total))
                        _stage(task, plan, staging)
                        staged.append(task.task)
                except (StreamctlError, OSError):
                    with suppress(StreamctlError, OSError):  # The first failure is the one to report.
                        _publish(staged, staging, finished)
                    raise
                _publish(staged, staging, finished)
        except (StreamctlError, OSError) as error:
            if not finished:
                raise
            cause = explain(error)
            raise PartlyAppliedError(
                f"{cause.message}\nThese tasks are migrated, and the other tasks are unchanged: {listed(finished)}.",
                cause.hint or "Run the command again to migrate the other tasks.",
            ) from error
    return finished


def _groups(plan: MigrationPlan, spare: int, *, can_link: bool) -> Iterator[list[TaskMigration]]:
    """Small tasks are synced together, as far as there are `spare` bytes beyond what the plan needs."""
    group: list[TaskMigration] = []
    taken, room = 0, min(spare, _MOST_BYTES_TOGETHER)
    for task in plan.changing:
        size = space_to_stage(plan.application_dir, task, can_link=can_link)
        if group and (len(group) == _MOST_TOGETHER or taken + size > room):
            yield group
            group, taken = [], 0
        group.append(task)
        taken += size
    yield group


def _stage(task: TaskMigration, plan: MigrationPlan, staging: Staging) -> None:
    live, staged = plan.application_dir / task.task.directory, staging.begin(task.task, ())
    for store in task.stores:
        for change in store.databases:
            database = staged / change.path.relative_to(live)
            before = _tables(database)
            _change_database(database, change, plan.version, staging)
            for name in _tables(database) - before:
                _backdate(database / name, store.saved_at)
        for path, entries in store.files.items():
            _write(staged / path.name, entries, store.saved_at)
    if task.checkpoint is not None:
        _write(staged / CHECKPOINT, task.checkpoint, max((store.saved_at for store in task.stores), default=0))


def _publish(tasks: Sequence[TaskId], staging: Staging, finished: list[TaskId]) -> None:
    """Each task is added to `finished` as it is swapped in."""
    before = len(finished)
    try:
        staged = [Staged(task, keep_backup=False, keep_time=True) for task in tasks]
        staging.publish(staged, lambda task, _: finished.append(task))
    finally:
        _note_version(staging.application_dir, finished[before:])


def _change_database(path: Path, change: DatabaseChange, version: KafkaVersion, staging: Staging) -> None:
    if change.save and not add_offsets_family(path, change.save, staging.scratch):
        with editing(path) as database:
            database.save_offsets(change.save)
    if change.drop_offsets and not drop_offsets_family(path):
        with editing(path) as database:
            database.drop_offsets()
    # The offsets alone may have been in the new format, as when Streams has only opened a restored store.
    if all(map(version.reads, table_formats(path))):
        return
    with editing(path) as database:
        database.rewrite()
    if not all(map(version.reads, table_formats(path))):
        raise StreamctlError(
            f"After rewriting {change.path}, RocksDB still left files that Kafka {version} cannot read."
        )


def _tables(database: Path) -> set[str]:
    return {file.name for file in database.iterdir() if file.suffix == ".sst"} if database.exists() else set()


def _write(path: Path, entries: Mapping[TopicPartition, int], saved_at: int) -> None:
    write_checkpoint(path, entries)
    if entries:
        _backdate(path, saved_at)


def _backdate(path: Path, time: int) -> None:
    if time:
        os.utime(path, ns=(time, time))


def _note_version(application_dir: Path, tasks: Sequence[TaskId]) -> None:
    """State that was restored for any version now belongs to one version."""
    changed = {}
    for task in tasks:
        with suppress(DamagedError):
            notes = read_notes(application_dir, task)
            if notes and any(note.portable for note in notes.stores.values()):
                stores = {name: replace(note, portable=False) for name, note in notes.stores.items()}
                changed[task] = replace(notes, stores=stores)
    write_notes_together(application_dir, changed)
