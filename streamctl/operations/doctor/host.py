"""Whether the state directory is lasting and writable, and its disk has room."""

import os
import shlex
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamctl.model.units import show_size
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.state import files
from streamctl.state.directory import size_of

_WRITTEN_IN_PLACE = (".lock", "LOCK")
"""Streams and RocksDB replace every other file, which takes only the right to write its directory."""


def check_state_dir(context: DoctorContext) -> Iterator[Finding]:
    application_dir = context.application_dir.resolve()
    # On macOS, /tmp and /var are symbolic links.
    for temporary in sorted({Path(each).resolve() for each in ("/tmp", "/var/tmp", tempfile.gettempdir())}):
        if application_dir.is_relative_to(temporary):
            reason = f"The state is under {temporary}, where the system may delete any of its files."
            yield Finding(Check.TEMPORARY_DIRECTORY, Effect.WARNING, reason, "Put state.dir on a persistent volume.")
            break
    if application_dir.exists():
        yield from _permissions(application_dir, context)


def check_space(context: DoctorContext, to_replay: int) -> Iterator[Finding]:
    """A compaction may hold a database twice. `to_replay` is bytes of log, of which a store keeps at most all."""
    databases = [each for task in context.tasks for store in task.current_stores for each in store.directory.databases]
    needed = to_replay + max((size_of(path) for _, path in databases), default=0)
    if needed > (free := files.free_space(context.application_dir)):
        reason = f"The disk has {show_size(free)} free. Restoring and compacting can take {show_size(needed)}."
        yield Finding(Check.DISK_SPACE, Effect.WARNING, reason, "Make room on the disk, or enlarge it.")


def _permissions(application_dir: Path, context: DoctorContext) -> Iterator[Finding]:
    """The owner of the directory is taken to be the user that runs the application."""
    owner = application_dir.stat()
    if os.statvfs(application_dir).f_flag & os.ST_RDONLY:
        reason = (
            f"{application_dir} is mounted read-only here. Streams fails if the application's mount is read-only too."
        )
        yield Finding(Check.UNWRITABLE, Effect.WARNING, reason, "Give the application a read-write mount.")
    paths = [application_dir, application_dir / ".lock"]
    paths += [path for task in context.tasks for path in files.walk(task.path)]
    if owner.st_uid and (denied := [path for path in paths if _is_denied(path, owner)]):
        others = f" and {len(denied) - 1} more" if len(denied) > 1 else ""
        reason = f"User {owner.st_uid}, who owns {application_dir}, lacks permissions on {denied[0]}{others}."
        place = shlex.quote(str(application_dir))
        fix = f"chown -R {owner.st_uid}:{owner.st_gid} {place} && chmod -R u+rwX {place}"
        yield Finding(Check.UNWRITABLE, Effect.FAIL, reason, fix)


def _is_denied(path: Path, user: os.stat_result) -> bool:
    try:
        found = path.stat()
    except FileNotFoundError:
        return False
    shift = 6 if found.st_uid == user.st_uid else 3 if found.st_gid == user.st_gid else 0
    needed = 0o7 if stat.S_ISDIR(found.st_mode) else 0o6 if path.name in _WRITTEN_IN_PLACE else 0o4
    return found.st_mode >> shift & needed != needed
