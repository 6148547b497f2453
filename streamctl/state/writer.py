"""Writes a RocksDB database in staging, as sorted SST files that are then ingested."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocksdict import SstFileWriter

from streamctl.model.topics import TopicPartition
from streamctl.state.database import open_database
from streamctl.state.editing import editing, reporting_failure
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets
from streamctl.state.options import writing_options

_FILE_SIZE = 128 << 20


class _SortedFiles:
    """SST files whose keys ascend from each one to the next."""

    def __init__(self, scratch: Path, *, deletes: bool = True) -> None:
        self._scratch, self._deletes = scratch, deletes
        self._writer: SstFileWriter | None = None
        self._paths: list[str] = []

    def add(self, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        if not any(self._deletes or value is not None for _, value in rows):
            return  # RocksDB refuses a file with no row.
        writer = self._writer = self._writer or self._start_file()
        for key, value in rows:
            if value is not None:
                writer[key] = value
            elif self._deletes:
                del writer[key]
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
    `levels` are those of the application's RocksDB, if they are known.
    """

    def __init__(self, path: Path, families: Sequence[str], scratch: Path, levels: int | None = None) -> None:
        self._path, self._scratch, self._levels = path, scratch, levels
        self._is_new = not path.exists()
        self._superseded: dict[str, _SortedFiles] = {}
        self._family, self._files = families[0], _SortedFiles(scratch, deletes=not self._is_new)
        if not self._is_new:
            with open_database(path, scratch) as database:
                older = [family for family in families[1:] if family in database.families]
                self._superseded = {each: _SortedFiles(scratch) for each in older if any(database.scan(each))}

    def add(self, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        """Keys must ascend, also from one call to the next. A value of None deletes."""
        with reporting_failure(self._path):
            self._files.add(rows)
            for files in self._superseded.values():
                files.add([(key, None) for key, _ in rows])

    def finish(self, offsets: Mapping[TopicPartition, int] | None) -> None:
        """With `offsets`, the database gets the family in which 4.3 and later look for them."""
        with reporting_failure(self._path):
            tables = {name: files.finish() for name, files in {self._family: self._files, **self._superseded}.items()}
        families = [self._family, *([] if offsets is None else [OFFSETS_FAMILY])]
        growth = sum(Path(table).stat().st_size for table in tables[self._family])
        with editing(self._path, families, levels=self._levels, growth=growth) as database:
            for name, paths in tables.items():
                database.ingest(name, paths)
            if offsets is not None:
                database.save_offsets(StoredOffsets(dict(offsets), {}, is_open=False))
