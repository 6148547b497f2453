"""Migrates copies of tasks in staging. The tasks themselves are only read."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from streamctl.errors import StreamctlError
from streamctl.log.checkpoint import write_checkpoint
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.operations.checkpoint.values import DatabaseChange, TaskMigration
from streamctl.state.directory import CHECKPOINT
from streamctl.state.editing import editing
from streamctl.state.relisting import add_offsets_family, drop_offsets_family
from streamctl.state.staging import Staging
from streamctl.state.tuning import table_formats
from streamctl.workers.processes import Processes


class StagedGroup(NamedTuple):
    tasks: list[TaskId]
    """Those that are ready to be published."""
    failure: StreamctlError | OSError | None = None
    """Why the group's next task could not be staged."""


def stage_group(
    tasks: Sequence[TaskMigration],
    version: KafkaVersion,
    staging: Staging,
    report: Callable[[int], None] = lambda staged: None,
) -> StagedGroup:
    """`report` is told how many of the tasks are staged so far."""
    staged: list[TaskId] = []
    try:
        for task in tasks:
            report(len(staged))
            _stage(task, version, staging)
            staged.append(task.task)
    except (StreamctlError, OSError) as error:
        return StagedGroup(staged, error)
    return StagedGroup(staged)


def stage_in_worker(
    groups: Sequence[Sequence[TaskMigration]], version: KafkaVersion, staging: Staging
) -> Generator[StagedGroup]:
    """A worker stages the next group while the caller publishes one. Once this is closed, the worker is gone."""
    first, *others = (partial(stage_group, tasks, version, staging) for tasks in groups)
    with closing(Processes(1)) as worker:
        try:
            (coming,) = worker.submit([first])
            for following in others:
                staged = coming.result()
                (coming,) = worker.submit([following])
                yield staged
            yield coming.result()
        except BrokenExecutor as error:
            raise StreamctlError(
                "A worker process died while it was migrating copies of the tasks.",
                "Run the command again to migrate the remaining tasks.",
            ) from error


def _stage(task: TaskMigration, version: KafkaVersion, staging: Staging) -> None:
    live, staged = staging.live_path(task.task), staging.begin(task.task, ())
    for store in task.stores:
        for change in store.databases:
            database = staged / change.path.relative_to(live)
            before = _tables(database)
            _change_database(database, change, version, staging)
            for name in _tables(database) - before:
                _backdate(database / name, store.saved_at)
        for path, entries in store.files.items():
            _write(staged / path.name, entries, store.saved_at)
    if task.checkpoint is not None:
        _write(staged / CHECKPOINT, task.checkpoint, max((store.saved_at for store in task.stores), default=0))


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
