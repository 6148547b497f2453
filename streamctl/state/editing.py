"""Changes a RocksDB database in staging. Nothing else opens one for writing.

RocksDB puts an ingested or compacted file in the last level, and an application that has fewer levels cannot open
the result. So a database is opened with the application's own number of levels.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from rocksdict import BottommostLevelCompaction, CompactOptions, IngestExternalFileOptions, Options, Rdict

from streamctl.errors import NoSpaceError, StreamctlError, hint_for, lack_of_space
from streamctl.state.database import Database
from streamctl.state.directory import size_of
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets, offset_rows
from streamctl.state.options import reading_options, writing_options
from streamctl.state.tuning import levels_to_use, read_tuning

_MOST_OVERLAPPING_FILES = 3
"""In level 0. At one more, Streams' RocksDB starts to compact."""


class Editor:
    def __init__(self, path: Path, families: Mapping[str, Options], *, may_merge: bool) -> None:
        self._may_merge = may_merge
        self._database = Rdict(str(path), families["default"], dict(families))
        self._families = {name: self._database.get_column_family(name) for name in families}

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
            self._families[OFFSETS_FAMILY] = self._database.create_column_family(OFFSETS_FAMILY, writing_options(1))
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
        overlapping = int(family.property_value("rocksdb.num-files-at-level0") or 0)
        if overlapping > _MOST_OVERLAPPING_FILES and (self._may_merge or name == OFFSETS_FAMILY):
            family.compact_range(None, None)


@contextmanager
def editing(
    path: Path, families: Collection[str] = (), *, levels: int | None = None, growth: int = 0
) -> Iterator[Editor]:
    """The database, and any of `families`, are made if they do not exist.

    `levels` are the application's, where they are known from elsewhere. `growth` is how many bytes will be added.
    """
    path.mkdir(parents=True, exist_ok=True)
    tuning = read_tuning(path)
    known = min(filter(None, (levels, tuning.levels)), default=None)
    wanted = levels_to_use(known, size_of(path) + growth)
    # FIFO compaction drops the oldest file when the store is full, so that file must not hold all the rows.
    may_be_fifo = tuning.is_fifo if tuning.is_applications else known == 1
    with reporting_failure(path), _keeping_options(path, tuning.file, keep_new=known is not None):
        in_use = _levels_in_use(path)
        options = {
            # Streams does not give the application's tuning to the family of offsets.
            name: writing_options(max(in_use.get(name, 1), 1 if name == OFFSETS_FAMILY else wanted), tuning.compression)
            for name in ("default", *in_use, *families)
        }
        with closing(Editor(path, options, may_merge=not may_be_fifo)) as editor:
            yield editor
    for leftover in (path / "rocksdict-config.json", *path.glob("LOG*")):
        leftover.unlink(missing_ok=True)


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rocksdict raises nothing more specific.
        failure = NoSpaceError if lack_of_space(error) else StreamctlError
        raise failure(f"Cannot write the database {path}: {error}", hint_for(str(error))) from error


def _levels_in_use(path: Path) -> dict[str, int]:
    if not (path / "CURRENT").exists():
        return {}
    with closing(Database(path, path, reading_options())) as database:
        return {family: database.levels_in_use(family) for family in database.families}


@contextmanager
def _keeping_options(path: Path, original: Path | None, *, keep_new: bool) -> Iterator[None]:
    """The next run learns the application's tuning from its OPTIONS file, so RocksDB must not replace that."""
    aside = original and original.rename(path / "options-aside")
    yield
    if original or not keep_new:
        for file in path.glob("OPTIONS-*"):
            file.unlink()
    if original and aside:
        aside.rename(original)
