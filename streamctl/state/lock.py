"""Streams' own lock on an application's directory.

Java takes a POSIX record lock on the whole of `.lock`; flock() would not see it. We take an open file
description lock, which conflicts with that one but is not dropped when another descriptor is closed.

A free `.lock` does not prove that the instance is stopped: up to 2.7 Streams locks each task instead, and whatever
cleans /tmp may have deleted the file. So the locks of tasks and of RocksDB are looked at too.
"""

import fcntl
import glob
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from streamctl.errors import RunningError
from streamctl.model.task import TaskId
from streamctl.state.files import give_to_owner, make_directory

_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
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
    return any(pid >= 0 for task in tasks for pid in _holders(task.parent))


def require_unlocked(application_dir: Path) -> None:
    if holder := lock_holder(application_dir):
        raise _held(application_dir, holder)


@contextmanager
def hold_lock(application_dir: Path) -> Iterator[None]:
    require_unlocked(application_dir)
    make_directory(application_dir)
    path = application_dir / ".lock"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except (BlockingIOError, PermissionError):
            raise _held(application_dir, lock_holder(application_dir) or "another process") from None
        give_to_owner(path, application_dir)
        yield
    finally:
        os.close(descriptor)


def _holders(application_dir: Path) -> Iterator[int]:
    """The pid is 0 for a process in another container, and -1 for a lock such as ours."""
    others = (glob.iglob(pattern, root_dir=application_dir) for pattern in _OTHER_LOCKS)  # noqa: PTH207 (it skips .streamctl)
    for name in chain([".lock"], *others):
        try:
            with (application_dir / name).open("rb", buffering=0) as file:
                kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WHOLE_FILE))
        except (FileNotFoundError, NotADirectoryError):
            continue
        if kind != fcntl.F_UNLCK:
            yield pid


def _held(application_dir: Path, holder: str) -> RunningError:
    return RunningError(
        f"{application_dir} is in use: {holder} holds its lock.",
        "Stop the instance, or wait for the other streamctl to finish. Then run the command again.",
    )


def _command_of(pid: int) -> str:
    try:
        return f" ({Path(f'/proc/{pid}/comm').read_text().strip()})"
    except OSError:
        return ""
