"""Works out a migration and the disk space that it needs. Nothing is changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.application.saved import locate_state, read_saved_state
from streamctl.errors import DamagedError, NoSpaceError, UnsupportedError
from streamctl.model.names import listed_tasks
from streamctl.model.task import TaskId
from streamctl.model.units import show_size
from streamctl.operations.checkpoint.downgrade import plan_downgrade
from streamctl.operations.checkpoint.upgrade import plan_upgrade
from streamctl.operations.checkpoint.values import MigrationPlan, MigrationRequest, TaskMigration
from streamctl.state import files
from streamctl.state.directory import size_of
from streamctl.state.lock import require_unlocked
from streamctl.state.staging import check_own_directory, task_fingerprints
from streamctl.stores.health import old_state_warnings
from streamctl.stores.local import LocalTask

_PER_DATABASE = 128 << 10
"""Bytes for a database's new MANIFEST and OPTIONS files, and for the table that is added."""


def plan_migration(request: MigrationRequest) -> MigrationPlan:
    application_dir, evidence = locate_state(
        request.state_dir, request.application_id, request.clues, request.scratch_dir
    )
    require_unlocked(application_dir)
    check_own_directory(application_dir)
    fingerprints = task_fingerprints(application_dir)
    chosen = read_saved_state(application_dir, evidence, None).chosen(request.tasks)
    tasks = [replace(_plan_task(task, request), fingerprint=fingerprints.get(task.id, "")) for task in chosen]
    needed, version = require_space(application_dir, tasks), request.kafka_version
    old = old_state_warnings((each for each, task in zip(chosen, tasks, strict=True) if task.changes), version)
    warnings = (*old, *_warnings(tasks))
    return MigrationPlan(evidence.application_id, application_dir, version, tuple(tasks), needed, warnings)


def require_space(application_dir: Path, tasks: Iterable[TaskMigration], *, can_link: bool = True) -> int:
    """To swap tasks in one by one. Each frees the files that it replaces, and keeps what they have grown by."""
    needed = grown = 0
    for task in (each for each in tasks if each.changes):
        needed = max(needed, grown + space_to_stage(application_dir, task, can_link=can_link))
        rewritten = [each for store in task.stores for each in store.databases if each.rewrite_size]
        grown += sum(each.rewrite_size - size_of(each.path) for each in rewritten)
    if needed > (free := files.free_space(application_dir)):
        state_dir = application_dir.parent
        reason = "" if can_link else " The file system has no hard links, so each task is copied."
        raise NoSpaceError(
            f"The migration needs {show_size(needed)}, but {state_dir} has {show_size(free)} free.{reason}",
            "Nothing was changed. Free some space, and run the command again.",
        )
    return needed


def space_to_stage(application_dir: Path, task: TaskMigration, *, can_link: bool) -> int:
    databases = [each for store in task.stores for each in store.databases]
    copied = 0 if can_link else size_of(application_dir / task.task.directory)
    return copied + sum(each.rewrite_size for each in databases) + _PER_DATABASE * (len(databases) + len(task.stores))


def _plan_task(task: LocalTask, request: MigrationRequest) -> TaskMigration:
    files.refuse_symlinks_in(task.path)
    for damage in filter(None, [task.checkpoint_damage, *(store.damage for store in task.stores.values())]):
        if isinstance(damage, UnsupportedError):
            raise UnsupportedError(
                damage.message, f"To migrate without task {task.id}, name the other tasks with --task."
            )
        raise DamagedError(
            damage.message,
            f"Rebuild task {task.id} with `streamctl restore`, or leave it out by naming the other tasks with --task.",
        )
    if request.kafka_version.keeps_offsets_in_stores:
        return plan_upgrade(task, at_least_once=request.at_least_once)
    return plan_downgrade(task, request.kafka_version, request.scratch_dir, at_least_once=request.at_least_once)


def _warnings(tasks: Sequence[TaskMigration]) -> tuple[str, ...]:
    sharing: dict[str, list[TaskId]] = defaultdict(list)
    for task in tasks:
        for warning in task.warnings:
            sharing[warning].append(task.task)
    return tuple(warning.format(tasks=listed_tasks(ids)) for warning, ids in sharing.items())
