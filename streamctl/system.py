"""Every call that differs between Linux and macOS. `make lint` allows none of them in another module.

Where Linux has a call of its own, the other way uses only what both systems have. TEST_STREAMCTL_PORTABLE=1 takes that
way on Linux too, so that tests can run it. The demo and the tests would clear a name that began with STREAMCTL_.
"""

import ctypes
import errno
import fcntl
import os
import resource
import struct
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple

IS_MACOS: Final = sys.platform == "darwin"
A_STREAMCTL: Final = -1
"""Stands for the process id where a streamctl holds a lock."""

_AT_FDCWD, _SWAP = -100, 2
"""Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP are the same number."""
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)
_OPEN_FILES = 10_240
"""macOS's OPEN_MAX. Some of its releases refuse more."""
_OUR_LENGTH = 1 << 62
"""Java and RocksDB lock a file with no end, so a record lock of this length is a streamctl's."""

_locked_here: set[tuple[int, int]] = set()
"""The device and inode of each file on which this process has a record lock."""
_locking = threading.Lock()


def _is_portable() -> bool:
    return sys.platform != "linux" or os.environ.get("TEST_STREAMCTL_PORTABLE") == "1"


class _Flock(NamedTuple):
    """C's `struct flock`, whose fields Linux and macOS order differently."""

    kind: int = fcntl.F_WRLCK
    whence: int = os.SEEK_SET
    start: int = 0
    length: int = 0
    pid: int = 0

    def call(self, descriptor: int, command: int) -> "_Flock":
        layout, names = "hhqqi4x", list(self._fields)
        if IS_MACOS:
            layout, names = "qqihh", ["start", "length", "pid", "kind", "whence"]
        answer = fcntl.fcntl(descriptor, command, struct.pack(layout, *(getattr(self, name) for name in names)))
        return _Flock(**dict(zip(names, struct.unpack(layout, answer), strict=True)))


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether the file could be locked for the block. The lock conflicts with Java's FileLock, as flock() would not.

    On Linux it is an open file description lock. Elsewhere it is a record lock, which a process loses when it closes
    any descriptor of the file: so nothing but this module may open the file during the block.
    """
    with ExitStack() as held:
        with _locking:
            is_locked = not _is_locked_here(path) and _lock(path, held)
        try:
            yield is_locked
        finally:
            with _locking:
                held.close()


def _lock(path: Path, held: ExitStack) -> bool:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    held.callback(os.close, descriptor)
    try:
        if sys.platform == "linux" and not _is_portable():
            _Flock().call(descriptor, fcntl.F_OFD_SETLK)
            return True
        _Flock(length=_OUR_LENGTH).call(descriptor, fcntl.F_SETLK)
    except (BlockingIOError, PermissionError):
        held.close()  # Now, since by the end of the block another thread may have the lock.
        return False
    _locked_here.add(file := _identity(os.fstat(descriptor)))
    held.callback(_locked_here.remove, file)
    return True


def lock_owner(path: Path) -> int | None:
    """The id of the process that has the file locked: 0 for one in another container, or else `A_STREAMCTL`."""
    with _locking:
        if _is_locked_here(path):
            return A_STREAMCTL
        command = fcntl.F_GETLK
        if sys.platform == "linux" and not _is_portable():
            command = fcntl.F_OFD_GETLK
        with path.open("rb", buffering=0) as file:
            found = _Flock().call(file.fileno(), command)
    if found.kind == fcntl.F_UNLCK:
        return None
    return A_STREAMCTL if found.length == _OUR_LENGTH else found.pid


def _is_locked_here(path: Path) -> bool:
    try:
        return bool(_locked_here) and _identity(path.stat()) in _locked_here
    except FileNotFoundError:
        return False


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def process_name(pid: int) -> str | None:
    with suppress(OSError):
        if not _is_portable():
            return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
        import subprocess  # It is slow to import.

        listed = subprocess.run(["ps", "-o", "comm=", "-p", str(pid)], capture_output=True, check=False)
        return Path(listed.stdout.decode(errors="replace").strip()).name or None  # macOS gives the whole path.
    return None


def swap(first: Path, second: Path) -> bool:
    """Exchanges two paths in one step. False if the system or the file system cannot."""
    library, one, other = ctypes.CDLL(None, use_errno=True), os.fsencode(first), os.fsencode(second)
    if IS_MACOS:
        failed = library.renamex_np(one, other, _SWAP)
    elif not _is_portable() and (rename := getattr(library, "renameat2", None)):
        failed = rename(_AT_FDCWD, one, _AT_FDCWD, other, _SWAP)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), str(second))
    return not failed


def fsync(path: Path) -> None:
    """The path is durable only after `flush_drives` too."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def flush_drives(synced: Collection[Path]) -> None:
    """macOS's fsync() leaves the data in the drive's cache. One F_FULLFSYNC saves all that was synced to that drive."""
    if not _is_portable():
        return
    for path in {path.stat().st_dev: path for path in synced}.values():
        with _opened(path) as descriptor:
            try:
                if command := getattr(fcntl, "F_FULLFSYNC", None):
                    fcntl.fcntl(descriptor, command)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:  # A network share has nothing better than fsync().
                    raise


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def secret_path(text: str) -> Iterator[str]:
    """A path from which the text can be read once. The text is never on a disk."""
    if sys.platform == "linux" and not _is_portable():
        with os.fdopen(os.memfd_create("key"), "w") as file:
            file.write(text)
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
        return
    reading, writing = os.pipe()
    # A thread, since the text may be more than a pipe holds.
    (writer := threading.Thread(target=_write_and_close, args=(writing, text), daemon=True)).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
        writer.join()


def _write_and_close(pipe: int, text: str) -> None:
    with suppress(BrokenPipeError), os.fdopen(pipe, "w") as file:
        file.write(text)


def can_fork() -> bool:
    """Whether this process has one thread, counting those of native libraries. macOS's own libraries forbid a fork."""
    with suppress(OSError):
        return not _is_portable() and len(list(Path("/proc/self/task").iterdir())) == 1
    return False


def usable_cores() -> int:
    if sys.platform == "linux" and not _is_portable():
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and those above it, if any. Version 2 has the one controller with no name."""
    try:
        lines = [] if _is_portable() else (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controller / each for each in (own, *own.parents))


def allow_more_open_files() -> None:
    """macOS starts a process with a soft limit of 256, and RocksDB keeps every table file of a store open."""
    if not _is_portable():
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
