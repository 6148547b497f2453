"""Reads a RocksDB database without touching its directory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rocksdict import AccessType, Rdict

from streamctl.errors import DamagedError, StreamctlError
from streamctl.model.query import StoredRow
from streamctl.state.options import reading_options

_ATTEMPTS = 10


class Database:
    """A Table. Every read is whole, or raises DamagedError."""

    def __init__(self, path: Path, view: Path) -> None:
        self.path = path
        self._view = view
        self.families = Rdict.list_cf(str(view), reading_options())
        options = {family: reading_options() for family in self.families}
        self._database = Rdict(str(view), reading_options(), options, AccessType.read_only(False))
        self._families = {family: self._database.get_column_family(family) for family in self.families}

    def get(self, family: str, key: bytes) -> bytes | None:
        try:
            return self._families[family].get(key)
        except Exception as error:  # rocksdict raises nothing more specific.
            raise _damaged(self.path, self._view, error) from error

    def scan(
        self, family: str, lower: bytes = b"", upper: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[StoredRow]:
        # Not items(), which takes a corrupt block for the end of the rows.
        cursor = self._families[family].iter()
        if not reverse:
            cursor.seek(lower)
        elif upper is None:
            cursor.seek_to_last()
        else:
            cursor.seek_for_prev(upper)
            if cursor.valid() and cursor.key() == upper:
                cursor.prev()
        step = cursor.prev if reverse else cursor.next
        while cursor.valid() and lower <= (key := cursor.key()) and (upper is None or key < upper):
            yield StoredRow(family, key, cursor.value())
            step()
        try:
            cursor.status()
        except Exception as error:
            raise _damaged(self.path, self._view, error) from error

    def unlisted_files(self) -> list[str]:
        """SST files that the MANIFEST does not name. A crash leaves some, and so does a MANIFEST cut short."""
        listed = {Path(file["name"]).name for file in self._database.live_files()}
        return sorted({path.name for path in self._view.glob("*.sst")} - listed)

    def close(self) -> None:
        for handle in (*self._families.values(), self._database):
            handle.close()


@contextmanager
def open_database(path: Path, scratch: Path | None) -> Iterator[Database]:
    """Opens a directory of symbolic links, because rocksdict writes a file even on a read-only open."""
    with tempfile.TemporaryDirectory(prefix="streamctl-", dir=scratch) as parent:
        database = _open_view(path.absolute(), Path(parent))
        try:
            yield database
        finally:
            database.close()


def _open_view(path: Path, parent: Path) -> Database:
    for attempt in range(_ATTEMPTS):
        view, names = parent / str(attempt), _data_files(path)
        view.mkdir()
        for name in names:
            (view / name).symlink_to(path / name)
        try:
            return Database(path, view)
        except Exception as error:
            # A running application may have flushed or compacted since the files were listed.
            if _data_files(path) == names:
                raise _damaged(path, view, error) from error
    raise StreamctlError(f"{path} changes too fast to be opened.", "Try again, or stop the application.")


def _data_files(path: Path) -> set[str]:
    return {
        file.name
        for file in path.iterdir()
        if file.suffix in (".sst", ".blob", ".log") or file.name.startswith(("CURRENT", "MANIFEST-", "IDENTITY"))
    }


def _damaged(path: Path, view: Path, error: Exception) -> StreamctlError:
    cause = str(error).replace(str(view), str(path))
    if "Permission denied" in cause or "Too many open files" in cause:
        return StreamctlError(f"Cannot read the database {path}: {cause}")
    return DamagedError(
        f"The database {path} is damaged: {cause}",
        "Rebuild it from its changelog with streamctl restore --rebuild.",
    )
