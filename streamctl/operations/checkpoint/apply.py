"""Carries out a migration, on a staged copy of one task at a time."""

import os
from collections.abc import Mapping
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
from streamctl.operations.checkpoint.plan import require_space
from streamctl.operations.checkpoint.values import DatabaseChange, MigrationPlan, TaskMigration
from streamctl.state.directory import CHECKPOINT
from streamctl.state.editing import editing
from streamctl.state.notes import read_notes, write_notes
from streamctl.state.staging import Staged, Staging, require_unchanged, staging_area
from streamctl.state.tuning import table_formats


def apply_migration(plan: MigrationPlan, *, on_progress: OnProgress = ignore_progress) -> list[TaskId]:
    """Returns the tasks that were changed."""
    finished: list[TaskId] = []
    with staging_area(plan.application_dir) as staging:
        require_unchanged(plan.application_dir, {task.task: task.fingerprint for task in plan.changing})
        if not staging.can_link():  # A plan writes nothing, and so could not try.
            require_space(plan.application_dir, plan.tasks, can_link=False)
        try:
            for task in plan.changing:
                on_progress(Progress(len(finished), len(plan.changing)))
                _migrate(task, plan, staging)
                finished.append(task.task)
        except (StreamctlError, OSError) as error:
            if not finished:
                raise
            cause = explain(error)
            raise PartlyAppliedError(
                f"{cause.message}\nThese tasks are migrated, and the other tasks are unchanged: {listed(finished)}.",
                cause.hint or "Run the command again to migrate the other tasks.",
            ) from error
    return finished


def _migrate(task: TaskMigration, plan: MigrationPlan, staging: Staging) -> None:
    live, staged = plan.application_dir / task.task.directory, staging.begin(task.task, ())
    for store in task.stores:
        for change in store.databases:
            _change_database(staged / change.path.relative_to(live), change, plan.version, store.saved_at)
        for path, entries in store.files.items():
            _write(staged / path.name, entries, store.saved_at)
    if task.checkpoint is not None:
        _write(staged / CHECKPOINT, task.checkpoint, max((store.saved_at for store in task.stores), default=0))
    staging.publish([Staged(task.task, keep_backup=False, keep_time=True)], lambda task, backup: None)
    _note_version(plan.application_dir, task.task)


def _change_database(path: Path, change: DatabaseChange, version: KafkaVersion, saved_at: int) -> None:
    before = set(path.glob("*.sst"))
    with editing(path) as database:
        if change.save:
            database.save_offsets(change.save)
        if change.drop_offsets:
            database.drop_offsets()
    # The offsets alone may have been in the new format, as when Streams has only opened a restored store.
    if not all(map(version.reads, table_formats(path))):
        with editing(path) as database:
            database.rewrite()
    if not all(map(version.reads, table_formats(path))):
        raise StreamctlError(
            f"After rewriting {change.path}, RocksDB still left files that Kafka {version} cannot read."
        )
    for table in set(path.glob("*.sst")) - before:
        _backdate(table, saved_at)


def _write(path: Path, entries: Mapping[TopicPartition, int], saved_at: int) -> None:
    write_checkpoint(path, entries)
    if entries:
        _backdate(path, saved_at)


def _backdate(path: Path, time: int) -> None:
    if time:
        os.utime(path, ns=(time, time))


def _note_version(application_dir: Path, task: TaskId) -> None:
    """State that was restored for any version now belongs to one version."""
    with suppress(DamagedError):
        notes = read_notes(application_dir, task)
        if notes and any(note.portable for note in notes.stores.values()):
            stores = {name: replace(note, portable=False) for name, note in notes.stores.items()}
            write_notes(application_dir, task, replace(notes, stores=stores))
