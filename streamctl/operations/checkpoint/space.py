"""The disk space that a migration takes."""

from collections.abc import Iterable
from pathlib import Path

from streamctl.errors import NoSpaceError
from streamctl.model.units import show_size
from streamctl.operations.checkpoint.values import TaskMigration
from streamctl.state import files
from streamctl.state.database import open_database
from streamctl.state.directory import size_of
from streamctl.state.options import COMPRESSIONS
from streamctl.state.tuning import read_tuning

_PER_DATABASE = 128 << 10
"""Its MANIFEST and OPTIONS are copied and written anew, and a table is added."""


def rewritten_size(database: Path, scratch: Path | None) -> int:
    """Its tables are compressed as the application last had them, whatever they are now."""
    if read_tuning(database).compression in COMPRESSIONS:
        return size_of(database)
    with open_database(database, scratch) as opened:
        return max(size_of(database), opened.uncompressed_size())


def require_space(application_dir: Path, tasks: Iterable[TaskMigration], *, can_link: bool = True) -> int:
    """Tasks are swapped in one by one. Each frees the files that it replaces, and keeps what they have grown by."""
    needed = grown = 0
    for task in (each for each in tasks if each.changes):
        databases = [each for store in task.stores for each in store.databases]
        rewritten = sum(each.rewrite_size for each in databases)
        copied = 0 if can_link else size_of(application_dir / task.task.directory)
        needed = max(needed, grown + copied + rewritten + _PER_DATABASE * (len(databases) + len(task.stores)))
        grown += rewritten - sum(size_of(each.path) for each in databases if each.rewrite_size)
    if needed > (free := files.free_space(application_dir)):
        state_dir = application_dir.parent
        reason = "" if can_link else " The file system has no hard links, so each task is copied."
        raise NoSpaceError(
            f"The migration needs {show_size(needed)}, but {state_dir} has {show_size(free)} free.{reason}",
            "Make room. Nothing was changed.",
        )
    return needed
