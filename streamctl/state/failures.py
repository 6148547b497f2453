"""Why a database could not be read. Only evidence of corruption counts as damage.

rocksdict raises plain exceptions, whose text starts with the name of RocksDB's status code.
"""

import errno
import os
from pathlib import Path

from streamctl.errors import (
    FREE_SPACE,
    DamagedError,
    NoSpaceError,
    RunningError,
    StreamctlError,
    UnsupportedError,
    hint_for,
    lack_of_space,
)
from streamctl.state.lock import is_in_running_application
from streamctl.state.tuning import read_tuning

_NEWEST_TABLE_FORMAT = 6
_CORRUPTION, _IO_ERROR, _REFUSALS = "Corruption:", "IO error:", ("Not implemented:", "Invalid argument:")
_ZLIB_FAILURE = "Corrupted compressed block contents: Zlib"
_FROM_CHANGELOG = "To read the store's rows from its changelog instead, run `streamctl inspect-store --from-changelog`."


class DamagedDatabaseError(DamagedError):
    """A RocksDB database is corrupt, and not a log that is read beside it."""


class TornManifestError(DamagedError):
    """The MANIFEST ends in the middle of a record. RocksDB opens such a database, without its newest tables."""


class UnsupportedDatabaseError(UnsupportedError):
    """The application may well open the database, but streamctl cannot."""


class VanishedError(RunningError):
    """A file or directory of the state was removed during a read."""


def damaged(path: Path, cause: str) -> DamagedDatabaseError:
    return DamagedDatabaseError(
        f"The database {path} is damaged: {cause}",
        "Rebuild the store from its changelog with `streamctl restore --rebuild`.",
    )


def unsupported(path: Path, cause: str) -> UnsupportedDatabaseError:
    return UnsupportedDatabaseError(
        f"streamctl cannot read the database {path}, though the application may be able to: {cause}", _FROM_CHANGELOG
    )


def vanished(path: Path) -> VanishedError:
    return VanishedError(
        f"Files of {path} were removed during the read. A running application does that when it drops a segment, "
        "compacts a store or gives up a task.",
        "Run the command again, or stop the application first.",
    )


def failure_to_find(error: FileNotFoundError) -> Exception:
    """Any file of a running application can go between its being listed and its being read."""
    path = Path(str(error.filename))
    return vanished(path.parent) if is_in_running_application(path) else error


def failure_to_read(path: Path, cause: str) -> StreamctlError:
    if words := lack_of_space(cause):  # For the file that rocksdict writes beside the links to the database.
        return NoSpaceError(f"Cannot write a temporary file to read the database {path}: {words}.", FREE_SPACE)
    lacks_a_file = os.strerror(errno.ENOENT) in cause
    if lacks_a_file and (not path.exists() or is_in_running_application(path)):
        return vanished(path)
    if not lacks_a_file and (_IO_ERROR in cause or not cause.startswith((_CORRUPTION, *_REFUSALS))):
        return StreamctlError(f"Cannot read the database {path}: {cause}", hint_for(cause))
    # A block's checksum is verified before it is decompressed. rocksdict fails on every one that has zlib.
    if _ZLIB_FAILURE in cause:
        return unsupported(path, "it is compressed with zlib.")
    tuning = read_tuning(path)
    if tuning.custom_part:
        return unsupported(path, f"it uses {tuning.custom_part}.")
    # RocksDB takes a table that is newer than itself for a corrupt one.
    if (newest := max((each.version for each in tuning.table_formats), default=0)) > _NEWEST_TABLE_FORMAT:
        return unsupported(path, f"its table files have format_version {newest}.")
    return unsupported(path, cause) if cause.startswith(_REFUSALS) else damaged(path, cause)
