"""Changes a RocksDB database in staging. Nothing else opens one for writing."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rocksdict import BottommostLevelCompaction, CompactOptions, IngestExternalFileOptions, Rdict

from streamctl.errors import FREE_SPACE, StreamctlError
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets, offset_rows
from streamctl.state.options import reading_options, writing_options

_MOST_OVERLAPPING_FILES = 3
"""In level 0. At one more, Streams' RocksDB starts to compact."""


class Editor:
    def __init__(self, path: Path, families: Collection[str]) -> None:
        present = Rdict.list_cf(str(path), reading_options()) if (path / "CURRENT").exists() else ["default"]
        names = dict.fromkeys([*present, *families])
        self._database = Rdict(str(path), writing_options(), {name: writing_options() for name in names})
        self._families = {name: self._database.get_column_family(name) for name in names}

    def ingest(self, family: str, paths: list[str]) -> None:
        """The files are moved in, and their keys must ascend from each one to the next."""
        if paths:
            options = IngestExternalFileOptions()
            options.set_move_files(True)
            self._families[family].ingest_external_file(paths, options)
            self._limit_overlap(family)

    def save_offsets(self, stored: StoredOffsets) -> None:
        """What `stored` leaves out stays as it is."""
        if OFFSETS_FAMILY not in self._families:
            self._families[OFFSETS_FAMILY] = self._database.create_column_family(OFFSETS_FAMILY, writing_options())
        family = self._families[OFFSETS_FAMILY]
        for key, value in offset_rows(stored).items():
            family[key] = value
        family.flush()
        self._limit_overlap(OFFSETS_FAMILY)

    def drop_offsets(self) -> None:
        if (family := self._families.pop(OFFSETS_FAMILY, None)) is not None:
            family.close()
            self._database.drop_column_family(OFFSETS_FAMILY)

    def rewrite(self) -> None:
        """Every table file is written anew, in the format that all versions read."""
        options = CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force())
        for family in self._families.values():
            family.compact_range(None, None, options)

    def close(self) -> None:
        for handle in (*self._families.values(), self._database):
            handle.close()

    def _limit_overlap(self, name: str) -> None:
        """Repeated catch-ups would otherwise pile up files that every read has to consult."""
        family = self._families[name]
        if int(family.property_value("rocksdb.num-files-at-level0") or 0) > _MOST_OVERLAPPING_FILES:
            family.compact_range(None, None)


@contextmanager
def editing(path: Path, families: Collection[str] = ()) -> Iterator[Editor]:
    """The database, and any of `families`, are made if they do not exist."""
    path.mkdir(parents=True, exist_ok=True)
    with reporting_failure(path):
        editor = Editor(path, families)
        try:
            yield editor
        finally:
            editor.close()
    for leftover in (path / "rocksdict-config.json", *path.glob("LOG*")):
        leftover.unlink(missing_ok=True)


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rocksdict raises nothing more specific.
        hint = FREE_SPACE if os.strerror(errno.ENOSPC) in str(error) else ""
        raise StreamctlError(f"Cannot write the database {path}: {error}", hint) from error
