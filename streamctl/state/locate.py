"""What a path names: a state directory, or one application, task or store in it."""

from pathlib import Path
from typing import NamedTuple

from streamctl.errors import NotFoundError
from streamctl.model.task import TaskId
from streamctl.state.directory import (
    StoreDir,
    find_application,
    is_application_dir,
    is_bare_store,
    list_applications,
    list_stores,
    list_tasks,
    no_state,
    read_store_dir,
)


class TaskDir(NamedTuple):
    application_dir: Path | None
    task: TaskId | None
    """None, like `application_dir`, for a directory that was copied out of its place."""
    path: Path
    stores: list[StoreDir]
    only_store: str | None = None
    """Set if the path named this store alone."""


def task_dirs(application_dir: Path) -> list[TaskDir]:
    paths = {task: application_dir / task.directory for task in list_tasks(application_dir)}
    return [TaskDir(application_dir, task, path, list_stores(path)) for task, path in paths.items()]


def locate(path: Path, application_id: str | None) -> list[TaskDir]:
    if not path.exists():
        raise no_state(path)
    path = path.resolve()
    if not (list_applications(path) or is_application_dir(path)) and (found := _task_or_store(path)):
        if found.application_dir and application_id not in (None, found.application_dir.name):
            raise NotFoundError(
                f"{path} belongs to application {found.application_dir.name}, not {application_id}.",
                "Correct --application-id, or leave the flag out.",
            )
        return [found]
    if application_id is not None:
        return task_dirs(find_application(path, application_id))
    applications = list_applications(path) or ([path] if is_application_dir(path) else [])
    if not applications:
        raise no_state(path)
    return [task for application in applications for task in task_dirs(application)]


def _task_or_store(path: Path) -> TaskDir | None:
    if is_bare_store(path) or _is_empty_store(path):
        return _around_store(path)
    return _as_task(path) if path.is_dir() and (TaskId.match(path.name) or (path / "rocksdb").is_dir()) else None


def _is_empty_store(path: Path) -> bool:
    return path.is_dir() and TaskId.match(path.parent.name) is not None and path.name != "rocksdb"


def _as_task(path: Path) -> TaskDir:
    task = TaskId.match(path.name)
    return TaskDir(path.parent if task else None, task, path, list_stores(path))


def _around_store(path: Path) -> TaskDir:
    if path.name.rpartition(".")[0] == path.parent.name:
        path = path.parent  # A segment stands for its store.
    task_dir = path.parent.parent if path.parent.name == "rocksdb" else path.parent
    if TaskId.match(task_dir.name):
        return _as_task(task_dir)._replace(only_store=path.name)
    return TaskDir(None, None, task_dir, [read_store_dir(path)], path.name)
