"""Streams' own lock on an application's directory.

Java takes a POSIX record lock on the whole of `.lock`, and `system.try_lock` takes one that conflicts with it.

A free `.lock` does not prove that the instance is stopped: up to 2.7 Streams locks each task instead, and whatever
cleans /tmp may have deleted the file. So the locks of tasks and of RocksDB are looked at too.
"""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from streamctl import system
from streamctl.errors import RunningError
from streamctl.model.task import TaskId
from streamctl.state.files import give_to_owner, make_directory, refuse_other_case

_OTHER_LOCKS = ("*/.lock", "*/*/*/LOCK")


def lock_holder(application_dir: Path) -> str | None:
    """Words for whoever holds the lock, or None if it is free. This changes nothing."""
    pid = next(_holders(application_dir), None)
    if pid is None:
        return None
    return f"process {pid}{_command_of(pid)}" if pid > 0 else "another process"


def is_in_running_application(path: Path) -> bool:
    """Whether the path lies in a task of an instance that runs. The lock of a streamctl does not count."""
    tasks = [each for each in (path, *path.parents) if TaskId.match(each.name)]
    return any(pid != system.A_STREAMCTL for task in tasks for pid in _holders(task.parent))


def require_unlocked(application_dir: Path) -> None:
    if holder := lock_holder(application_dir):
        raise _held(application_dir, holder)


@contextmanager
def hold_lock(application_dir: Path) -> Iterator[None]:
    require_unlocked(application_dir)
    make_directory(application_dir)
    refuse_other_case(application_dir)
    path = application_dir / ".lock"
    with system.try_lock(path) as is_locked:
        if not is_locked:
            raise _held(application_dir, lock_holder(application_dir) or "another process")
        give_to_owner(path, application_dir)
        yield


def _holders(application_dir: Path) -> Iterator[int]:
    """The pid is 0 for a process in another container, and `system.A_STREAMCTL` for a lock such as ours."""
    others = (glob.iglob(pattern, root_dir=application_dir) for pattern in _OTHER_LOCKS)  # noqa: PTH207 (it skips .streamctl)
    for name in chain([".lock"], *others):
        try:
            pid = system.lock_owner(application_dir / name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if pid is not None:
            yield pid


def _held(application_dir: Path, holder: str) -> RunningError:
    return RunningError(
        f"{application_dir} is in use: {holder} holds its lock.",
        "Stop the instance, or wait for the other streamctl to finish. Then run the command again.",
    )


def _command_of(pid: int) -> str:
    return f" ({name})" if (name := system.process_name(pid)) else ""
