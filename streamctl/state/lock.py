"""Streams' own lock on an application's directory.

Java takes a POSIX record lock on the whole of `.lock`; flock() would not see it. We take an open file
description lock, which conflicts with that one but is not dropped when another descriptor is closed.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamctl.errors import RunningError
from streamctl.state.files import give_to_owner, make_directory

_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def lock_holder(application_dir: Path) -> str | None:
    """Words for whoever holds the lock, or None if it is free. This changes nothing."""
    try:
        with (application_dir / ".lock").open("rb") as file:
            kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WHOLE_FILE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    if kind == fcntl.F_UNLCK:
        return None
    # The pid is 0 for a process in another container, and -1 for a lock such as ours.
    return f"process {pid}{_command_of(pid)}" if pid > 0 else "another process"


def require_unlocked(application_dir: Path) -> None:
    if holder := lock_holder(application_dir):
        raise _held(application_dir, holder)


@contextmanager
def hold_lock(application_dir: Path) -> Iterator[None]:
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


def _held(application_dir: Path, holder: str) -> RunningError:
    return RunningError(
        f"{application_dir} is in use: {holder} holds its lock.",
        "Stop the instance, or wait for the other streamctl to finish, and try again.",
    )


def _command_of(pid: int) -> str:
    try:
        return f" ({Path(f'/proc/{pid}/comm').read_text().strip()})"
    except OSError:
        return ""
