"""Finds applications, tasks and stores by their directories. No database is opened."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, NamedTuple

from streamctl.errors import AbsentError, StreamctlError, UsageError
from streamctl.model.names import listed, suggestion
from streamctl.model.task import TaskId
from streamctl.textfile import read_or_refuse

CHECKPOINT: Final = ".checkpoint"
OWN_DIRECTORY: Final = ".streamctl"
_DATABASES = "rocksdb"
_APPLICATION_FILES = (".lock", "kafka-streams-process-metadata", OWN_DIRECTORY)


class DatabaseDir(NamedTuple):
    segment: int | None
    """The segment's start time, or None for a store that is one database."""
    path: Path


@dataclass(frozen=True)
class StoreDir:
    """Where a store's databases lie. LocalStore has what is in them."""

    name: str
    path: Path
    segmented: bool
    databases: tuple[DatabaseDir, ...]
    """Oldest first."""
    conflicting_path: Path | None = None
    """Segments under the same name, as a change of the store's kind leaves them beside its one database."""

    @property
    def is_foreign(self) -> bool:
        """Not laid out as any of Streams' own stores."""
        return not self.segmented and not self.databases


def store_path(task_dir: Path, store: str, *, segmented: bool) -> Path:
    return task_dir / store if segmented else task_dir / _DATABASES / store


def database_path(store: Path, segment: int | None) -> Path:
    return store if segment is None else store / f"{store.name}.{segment}"


def store_checkpoint(task_dir: Path, store: str) -> Path:
    """Where 4.3 and later keep the offset of a store that does not keep its own."""
    return task_dir / f"{CHECKPOINT}_{store}"


def position_file(task_dir: Path, store: str) -> Path:
    """Where 3.2 to 4.2 keep the input offsets that a store has seen."""
    return task_dir / f"{store}.position"


def store_entries(task_dir: Path, store: str) -> list[Path]:
    """Everything in a task directory that may belong to one store."""
    homes = [store_path(task_dir, store, segmented=segmented) for segmented in (False, True)]
    return [*homes, store_checkpoint(task_dir, store), position_file(task_dir, store)]


def list_tasks(application_dir: Path) -> list[TaskId]:
    names = []
    for path in _subdirectories(application_dir, TaskId.match):
        if named := re.fullmatch(r"__(.+)__", path.name):
            names += [f"{named[1]}__{task.name}" for task in _subdirectories(path)]
        else:
            names.append(path.name)
    tasks = filter(None, map(TaskId.match, names))
    return sorted({task for task in tasks if (application_dir / task.directory).is_dir()})


def list_stores(task_dir: Path) -> list[StoreDir]:
    stores = {path.name: read_store_dir(path) for path in _subdirectories(task_dir) if path.name != _DATABASES}
    for path in _subdirectories(task_dir / _DATABASES):
        other = stores.get(path.name)
        stores[path.name] = replace(
            read_store_dir(path), conflicting_path=other.path if other and other.databases else None
        )
    for file in task_dir.glob(f"{CHECKPOINT}_*"):
        name = file.name.removeprefix(f"{CHECKPOINT}_")
        if not name.endswith(".tmp"):
            stores.setdefault(name, StoreDir(name, task_dir / name, segmented=False, databases=()))
    return [stores[name] for name in sorted(stores)]


def read_store_dir(path: Path) -> StoreDir:
    if path.parent.name == _DATABASES or _is_database(path):
        return StoreDir(path.name, path, segmented=False, databases=(DatabaseDir(None, path),))
    pattern = re.compile(rf"{re.escape(path.name)}\.([0-9]{{1,19}})")
    matches = filter(None, (pattern.fullmatch(child.name) for child in _subdirectories(path)))
    segments = sorted(DatabaseDir(int(match[1]), path / match[0]) for match in matches)
    return StoreDir(path.name, path, bool(segments) or not _children(path), tuple(segments))


def identities(store: StoreDir) -> dict[str, str]:
    found = {path.name: "" for _, path in store.databases}
    for _, path in store.databases:
        with suppress(FileNotFoundError):
            found[path.name] = read_or_refuse(path / "IDENTITY").decode(errors="replace").strip()
    return found


def newest_table_time(store: StoreDir) -> int:
    """In nanoseconds; 0 if there is no table file."""
    files = (file for _, path in store.databases for file in _children(path))
    return max((written_at(file) or 0 for file in files if file.suffix == ".sst"), default=0)


def written_at(file: Path) -> int | None:
    """In nanoseconds; None if the file is gone, as after a compaction."""
    try:
        return file.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def list_applications(state_dir: Path) -> list[Path]:
    if any((state_dir / name).exists() for name in _APPLICATION_FILES[1:]):
        return []  # It is an application's own directory, and any named topologies in it are no applications.
    return [path for path in _subdirectories(state_dir, lambda _: False) if is_application_dir(path)]


def is_application_dir(path: Path) -> bool:
    try:
        return any((path / name).exists() for name in _APPLICATION_FILES) or bool(list_tasks(path))
    except PermissionError:
        if path.name == "lost+found":
            return False
        raise


def find_application(path: Path, application_id: str | None, *, any_name: bool = False) -> Path:
    """An application's directory, given that or its state directory.

    With `any_name`, the only application there is taken even if it has another id.
    """
    found = [path] if is_application_dir(path) and not list_applications(path) else list_applications(path)
    names = [each.resolve().name if each == path else each.name for each in found]
    if application_id in names:
        return found[names.index(application_id)]
    if application_id is not None:
        _refuse_dangling_link(path / application_id)
    if not found:
        raise no_state(path, application_id)
    if len(found) == 1 and (application_id is None or any_name):
        return found[0]
    if application_id is None:
        raise UsageError(f"{path} holds several applications: {listed(names)}.", "Pass --application-id.")
    raise AbsentError(f"{path} holds no state of application {application_id}.", suggestion(application_id, names))


def no_state(path: Path, application_id: str | None = None) -> AbsentError:
    """Raises another error if a dangling link may hide the state."""
    _subdirectories(path, lambda name: application_id in (None, name))
    return AbsentError(
        f"{path} holds no Kafka Streams state." if path.is_dir() else f"There is no directory {path}.",
        "Name the directory that the application has as its state.dir. It holds one directory per application id.",
    )


def is_bare_store(path: Path) -> bool:
    """A database, or a directory of segments."""
    return path.is_dir() and (_is_database(path) or bool(read_store_dir(path).databases))


def size_of(path: Path) -> int:
    """Bytes in regular files. Those that a running application deletes meanwhile count as none."""
    try:
        if path.is_symlink():
            return 0
        return sum(map(size_of, path.iterdir())) if path.is_dir() else path.stat().st_size
    except FileNotFoundError:
        return 0


def _is_database(path: Path) -> bool:
    return (path / "CURRENT").exists() or any(file.name.startswith("MANIFEST-") for file in _children(path))


def _subdirectories(path: Path, may_hold_state: Callable[[str], object] = bool) -> list[Path]:
    found = []
    for child in _children(path):
        if child.is_dir():
            found.append(child)
        elif may_hold_state(child.name):
            _refuse_dangling_link(child)
    return sorted(found)


def _children(path: Path) -> list[Path]:
    """Empty if there is no such directory. Unlike glob(), this raises if the directory may not be read."""
    try:
        return list(path.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        for each in (path, *path.parents):
            _refuse_dangling_link(each)
        return []


def _refuse_dangling_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise StreamctlError(
            f"{path} is a symbolic link to {path.readlink()}, which does not exist. There may be state behind it.",
            "Mount the volume that the link points to, or remove the link.",
        )
