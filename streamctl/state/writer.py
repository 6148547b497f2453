"""Writes a RocksDB database in staging, as sorted SST files that are then ingested."""

import errno
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rocksdict import IngestExternalFileOptions, Rdict, SstFileWriter

from streamctl.errors import StreamctlError
from streamctl.model.topics import TopicPartition
from streamctl.state.database import open_database
from streamctl.state.offsets_family import OFFSETS_FAMILY, offset_rows
from streamctl.state.options import writing_options

_FILE_SIZE = 128 << 20
_MOST_OVERLAPPING_FILES = 3
"""In level 0. At one more, Streams' RocksDB starts to compact."""


class _SortedFiles:
    """SST files whose keys ascend from each one to the next."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._writer: SstFileWriter | None = None
        self._paths: list[str] = []

    def add(self, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        if not rows:
            return
        writer = self._writer = self._writer or self._start_file()
        for key, value in rows:
            if value is None:
                del writer[key]
            else:
                writer[key] = value
        if writer.file_size() >= _FILE_SIZE:
            self.finish()

    def finish(self) -> list[str]:
        if self._writer:
            self._writer.finish()
            self._writer = None
        return self._paths

    def _start_file(self) -> SstFileWriter:
        self._paths.append(str(self._scratch / f"{uuid.uuid4().hex}.sst"))
        writer = SstFileWriter(writing_options())
        writer.open(self._paths[-1])
        return writer


class DatabaseWriter:
    """Makes the database at `path`, or adds to the one there. `scratch` is on the same file system.

    `families` are the one to write, and then the older ones in which a written key must no longer be.
    """

    def __init__(self, path: Path, families: Sequence[str], scratch: Path) -> None:
        self._path, self._scratch = path, scratch
        self._is_new = not path.exists()
        self._present = ["default"]
        self._superseded: dict[str, _SortedFiles] = {}
        self._family, self._files = families[0], _SortedFiles(scratch)
        if not self._is_new:
            with open_database(path, scratch) as database:
                self._present = database.families
                older = [family for family in families[1:] if family in self._present]
                self._superseded = {each: _SortedFiles(scratch) for each in older if any(database.scan(each))}

    def add(self, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        """Keys must ascend, also from one call to the next. A value of None deletes."""
        with self._reporting_failure():
            self._files.add([row for row in rows if row[1] is not None] if self._is_new else rows)
            for files in self._superseded.values():
                files.add([(key, None) for key, _ in rows])

    def finish(self, offsets: Mapping[TopicPartition, int] | None) -> None:
        """With `offsets`, the database gets the family in which 4.3 and later look for them."""
        names = dict.fromkeys([*self._present, self._family, *([] if offsets is None else [OFFSETS_FAMILY])])
        self._path.mkdir(parents=True, exist_ok=True)
        with self._reporting_failure():
            database = Rdict(str(self._path), writing_options(), {name: writing_options() for name in names})
            families = {name: database.get_column_family(name) for name in names}
            try:
                for name, files in {self._family: self._files, **self._superseded}.items():
                    _ingest(families[name], files.finish())
                if offsets is not None:
                    _put_all(families[OFFSETS_FAMILY], offset_rows(offsets))
            finally:
                for handle in (*families.values(), database):
                    handle.close()
        for leftover in (self._path / "rocksdict-config.json", *self._path.glob("LOG*")):
            leftover.unlink(missing_ok=True)

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing more specific.
            hint = "Free some space and run it again." if os.strerror(errno.ENOSPC) in str(error) else ""
            raise StreamctlError(f"Cannot write the database {self._path}: {error}", hint) from error


def _ingest(family: Rdict, paths: list[str]) -> None:
    if paths:
        options = IngestExternalFileOptions()
        options.set_move_files(True)
        family.ingest_external_file(paths, options)
        _limit_overlap(family)


def _put_all(family: Rdict, rows: Mapping[bytes, bytes]) -> None:
    for key, value in rows.items():
        family[key] = value
    family.flush()
    _limit_overlap(family)


def _limit_overlap(family: Rdict) -> None:
    """Repeated catch-ups would otherwise pile up files that every read has to consult."""
    if int(family.property_value("rocksdb.num-files-at-level0") or 0) > _MOST_OVERLAPPING_FILES:
        family.compact_range(None, None)
