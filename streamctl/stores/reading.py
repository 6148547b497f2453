"""Reads what a state directory says of itself: each store's column families, a sample of its rows, and its offsets."""

import time
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.formats.base import Sample
from streamctl.formats.recognition import segment_times
from streamctl.formats.table import Times
from streamctl.log.checkpoint import read_checkpoint, read_lines
from streamctl.model.layout import Fact, StoreLayout, settled
from streamctl.state.database import Database, Opener, open_database
from streamctl.state.directory import CHECKPOINT, DatabaseDir, StoreDir, position_file, read_store_dir, store_checkpoint
from streamctl.state.failures import TornManifestError, VanishedError, unsupported
from streamctl.state.locate import TaskDir
from streamctl.state.lock import is_in_running_application
from streamctl.state.manifest import has_torn_manifest
from streamctl.state.notes import read_notes
from streamctl.state.offsets_family import OFFSETS_FAMILY, read_offsets
from streamctl.state.tuning import read_tuning
from streamctl.state.views import reusing_views
from streamctl.stores.local import LocalStore, LocalTask

_SAMPLE = 20
"""Rows from each end of a column family."""
_PAUSES = (0, 0.1, 0.5)


def read_each_task(directories: Iterable[TaskDir], scratch: Path | None) -> list[LocalTask]:
    with reusing_views(scratch):
        return [read_task(directory, scratch) for directory in directories]


def read_task(directory: TaskDir, scratch: Path | None, only: Collection[str] | None = None) -> LocalTask:
    """Damage is noted, not raised. Stores outside `only` are listed but not opened."""
    stores = {
        store.name: read_store(store, directory.path, scratch)
        if only is None or store.name in only
        else LocalStore(store)
        for store in directory.stores
    }
    checkpoint, damage = {}, None
    try:
        checkpoint = read_lines(directory.path / CHECKPOINT)
    except DamagedError as error:
        damage = error
    application_dir, task = directory.application_dir, directory.task
    notes, notes_damage = None, None
    try:
        notes = read_notes(application_dir, task) if application_dir and task else None
    except DamagedError as error:
        notes_damage = error
    return LocalTask(directory, stores, checkpoint, damage, notes, notes_damage)


def read_store(directory: StoreDir, task_dir: Path, scratch: Path | None, opener: Opener = open_database) -> LocalStore:
    """A running application adds and drops segments, so the store is listed again if one is not there whole."""
    for pause in _PAUSES:
        try:
            return _read_store(directory, task_dir, scratch, opener)
        except VanishedError:
            time.sleep(pause)
            if not directory.path.exists():
                raise
            directory = read_store_dir(directory.path)
    return _read_store(directory, task_dir, scratch, opener)


def _read_store(directory: StoreDir, task_dir: Path, scratch: Path | None, opener: Opener) -> LocalStore:
    copy, path = LocalStore(directory), directory.path
    copy.tunings = {each.path: read_tuning(each.path) for each in directory.databases}
    try:
        _require_supported(copy)
        for (_, path), times in with_times(directory.databases):
            with opener(path, scratch) as opened:
                _read_database(copy, path, opened, times)
        if (path := store_checkpoint(task_dir, directory.name)).exists():
            copy.own_file = read_lines(path)
        copy.position_file = read_checkpoint(path := position_file(task_dir, directory.name))
    except (DamagedError, UnsupportedError) as error:
        copy.damage, copy.damaged_path = error, path
    return copy


def _require_supported(copy: LocalStore) -> None:
    directory = copy.directory
    if copy.custom_part:
        raise unsupported(directory.path, f"it uses {copy.custom_part}.")
    if directory.conflicting_path:
        raise UnsupportedError(
            f"Store {directory.name} lies both in {directory.path} and in {directory.conflicting_path}. "
            "That happens when a key-value store becomes a window or session store, or the reverse.",
            "Stop the instance, and remove the directory that belongs to the store's old kind.",
        )


def with_times(databases: Sequence[DatabaseDir]) -> list[tuple[DatabaseDir, Times]]:
    starts = [each.segment for each in databases if each.segment is not None]
    return list(zip(databases, segment_times(starts) or [Times()] * len(databases), strict=True))


def offsets_in_stores(tasks: Iterable[LocalTask]) -> bool | None:
    """Whether the state is in the form of 4.3 and later, if it shows a version at all."""
    in_stores = [
        copy.keeps_offsets
        for task in tasks
        for copy in task.stores.values()
        if copy.families and (copy.keeps_offsets or not ((note := copy.current_note) and note.portable))
    ]
    return any(in_stores) if in_stores else None


def _read_database(copy: LocalStore, path: Path, database: Database, times: Times) -> None:
    for family in set(database.families) - {OFFSETS_FAMILY}:
        copy.families.add(family)
        ends = (islice(database.scan(family, reverse=reverse), _SAMPLE) for reverse in (False, True))
        copy.samples += [Sample(row, times) for end in ends for row in end]
    copy.levels_in_use[path] = max(map(database.levels_in_use, set(database.families) - {OFFSETS_FAMILY}))
    unlisted = database.unlisted_files()
    if unlisted and not is_in_running_application(path) and has_torn_manifest(database.path):
        raise TornManifestError(
            f"The database {database.path} is damaged: its MANIFEST is cut short, and lacks {unlisted[0]}."
        )
    copy.unlisted_files += [database.path / name for name in unlisted]
    if stored := read_offsets(database):
        copy.stored[path] = stored


def find_levels(store: StoreLayout, tasks: Iterable[LocalTask]) -> Fact[int]:
    """Where copies differ the fewest are taken, since a database with too few levels opens all the same."""
    if store.levels.settled:
        return store.levels
    tunings = [each for task in tasks if store.name in task.stores for each in task.stores[store.name].tunings.values()]
    preferred = [each for each in tunings if each.is_applications] or tunings
    counts = [each.levels for each in preferred if each.levels]
    return settled(min(counts), "RocksDB's OPTIONS file") if counts else Fact()
