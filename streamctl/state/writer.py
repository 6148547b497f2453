"""Writes a RocksDB database in staging, as sorted SST files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from streamctl.model.topics import TopicPartition
from streamctl.state.database import open_database
from streamctl.state.editing import editing, reporting_failure
from streamctl.state.new_database import create_database
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets, offset_rows
from streamctl.state.tables import SstFile, SstFiles, Takes, sst_files


class DatabaseWriter:
    """Makes the database at `path`, or adds to the one there. `scratch` is on the same file system.

    `families` are the one to write, and then the older ones in which a written key must no longer be.
    `levels` are those of the application's RocksDB, if they are known.
    """

    def __init__(self, path: Path, families: Sequence[str], scratch: Path, levels: int | None = None) -> None:
        self._path, self._scratch, self._levels = path, scratch, levels
        self._is_new, self._family = not path.exists(), families[0]
        self._files = {self._family: sst_files(scratch, Takes.PUTS if self._is_new else Takes.EVERYTHING)}
        if not self._is_new:
            with open_database(path, scratch) as database:
                older = [each for each in families[1:] if each in database.families and any(database.scan(each))]
            self._files |= {family: sst_files(scratch, Takes.KEYS_AS_DELETES) for family in older}

    @property
    def files(self) -> list[SstFiles]:
        """Each of them must be given every row."""
        return list(self._files.values())

    def add(self, rows: list[tuple[bytes, bytes | None]]) -> None:
        """Keys must ascend, also from one call to the next. A value of None deletes."""
        with reporting_failure(self._path):
            for files in self.files:
                files.add(rows)

    def finish(self, offsets: Mapping[TopicPartition, int] | None) -> None:
        """With `offsets`, the database gets the family in which 4.3 and later look for them."""
        stored = None if offsets is None else StoredOffsets(dict(offsets), {}, is_open=False)
        with reporting_failure(self._path):
            if stored and self._is_new:
                self._files[OFFSETS_FAMILY] = sst_files(self._scratch, Takes.PUTS)
                self._files[OFFSETS_FAMILY].add(sorted(offset_rows(stored).items()))
            tables = {name: list(map(SstFile._make, files.finish())) for name, files in self._files.items()}
            if self._is_new:
                create_database(self._path, tables, self._levels)
                return
        families = [self._family, *([OFFSETS_FAMILY] if stored else [])]
        growth = sum(table.path.stat().st_size for table in tables[self._family])
        with editing(self._path, families, levels=self._levels, growth=growth) as database:
            for name, files in tables.items():
                database.ingest(name, [str(file.path) for file in files])
            if stored:
                database.save_offsets(stored)
