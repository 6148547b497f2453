"""Plans one task's move to Kafka 4.3 or later: offsets and positions go into the stores."""

from collections.abc import Iterator
from pathlib import Path

from streamctl.application.questions import is_on_disk
from streamctl.errors import UndecidedError
from streamctl.model.names import store_of_changelog
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.topics import TopicPartition
from streamctl.operations.checkpoint.values import DatabaseChange, StoreMigration, TaskMigration
from streamctl.state.directory import CHECKPOINT, database_path, position_file, store_checkpoint
from streamctl.state.offsets_family import StoredOffsets
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask, partitions_of

_UNCLEAN = (
    "Under exactly-once, Streams will rebuild {tasks}: a store has rows that were written after .checkpoint, "
    "as happens in a crash. A copy of the state that did not keep its files' modification times looks the same."
)
_NO_OFFSET = (
    "A store of {tasks} has no saved offset, so Streams will replay its changelog or rebuild the task, "
    "as it would without the migration."
)
_LOOSE = (
    "Some entries stay in the .checkpoint of {tasks}, as it is not known which stores they belong to. "
    "Streams moves them itself at the next start. To move them now, migrate again with `--topology FILE`."
)


def plan_upgrade(task: LocalTask, *, at_least_once: bool) -> TaskMigration:
    stores = [_plan_store(task, store, at_least_once) for store in task.stores.values()]
    loose = {each: line.offset for each, line in task.loose_entries().items() if is_valid_offset(line.offset)}
    for partition, store in list(_without_directory(task, loose)):
        stores.append(store)
        del loose[partition]
    if UNKNOWN_OFFSET in loose.values() and any(store.topic is None for store in task.current_stores):
        raise UndecidedError(
            f"Task {task.id} has the unknown offset ({UNKNOWN_OFFSET}) in {CHECKPOINT}, which Kafka 4.3 would lose. "
            "streamctl cannot tell which store that entry belongs to.",
            "Run the command again with `--topology FILE` or `--layout FILE`.",
        )
    moved = {each.store: each for each in stores}
    warnings = {
        _UNCLEAN: any(each.save and each.save.is_open for store in stores for each in store.databases),
        _NO_OFFSET: any(
            set(partitions_of(store, task.id)) - set(moved[store.name].offsets)
            for store in task.layouts
            if store.name in moved
        ),
        _LOOSE: bool(loose),
    }
    is_settled = len(loose) == len(task.checkpoint_lines) and (loose or not (task.path / CHECKPOINT).exists())
    found = tuple(text for text, applies in warnings.items() if applies)
    return TaskMigration(task.id, tuple(stores), None if is_settled else loose, found)


def _plan_store(task: LocalTask, store: LocalStore, at_least_once: bool) -> StoreMigration:
    offsets, to_write, saved_at = {}, {}, health.saved_at(store)
    for partition in store.partitions():
        saved = store.offset_at_start(partition, from_4_3=True) or store.offset_at_start(partition, from_4_3=False)
        # An offset that has outlived its segments stands for rows that are gone.
        if (saved and store.lacks_a_segment and not task.id.is_global) or task.can_start_empty(store):
            offsets[partition] = to_write[partition] = UNKNOWN_OFFSET
        elif saved and not store.lacks_a_segment:
            offsets[partition] = saved.offset
            to_write |= {partition: saved.offset} if saved.path.name == CHECKPOINT else {}
    if not (offsets or store.keeps_offsets or store.topic == ""):
        return StoreMigration(store.name, {}, saved_at, note="no offset to move")
    is_unclean = not at_least_once and health.was_left_unclean(store)
    files: dict[Path, dict[TopicPartition, int]] = {}
    if store.uses_own_file:
        if to_write:
            # Such a store has no status, so only a missing offset can tell Streams of a crash.
            files[store_checkpoint(task.path, store.name)] = offsets = {} if is_unclean else offsets
        to_write = {}
    databases = tuple(_database_changes(store, to_write, is_unclean))
    if databases and (file := position_file(task.path, store.name)).exists():
        files[file] = {}
    note = "gets an empty segment to hold its offset" if databases and not store.directory.databases else ""
    return StoreMigration(
        store.name, offsets, saved_at, databases, files, "the store was not closed cleanly" if is_unclean else note
    )


def _database_changes(
    store: LocalStore, offsets: dict[TopicPartition, int], is_unclean: bool
) -> Iterator[DatabaseChange]:
    paths = [path for _, path in store.directory.databases]
    if store.store_format is None and not store.stored:
        return  # The files of a custom store are its own business.
    if offsets and not paths:
        paths = [database_path(store.directory.path, 0)]
    has_position_file = position_file(store.task.directory.path, store.name).exists()
    for path in paths:
        if offsets or has_position_file or not store.stored:
            # A status that Streams wrote stays as it is.
            is_open = None if path in store.stored else is_unclean
            yield DatabaseChange(path, StoredOffsets(offsets, store.position, is_open))


def _without_directory(
    task: LocalTask, loose: dict[TopicPartition, int]
) -> Iterator[tuple[TopicPartition, StoreMigration]]:
    """Stores that have an offset but no directory, known by their changelogs' names.

    None are found if another store may have such a topic as its source.
    Only a custom store reads its own file, so if the store is one of Streams' after all, it is rebuilt.
    """
    lost = {store.name: "its directory is gone, so its offset is dropped" for store in task.absent if is_on_disk(store)}
    if any(store.topic is None for store in task.current_stores):
        return
    written_at = (task.path / CHECKPOINT).stat().st_mtime_ns if loose else 0
    for partition, offset in loose.items():
        if name := store_of_changelog(task.application_id, partition.topic):
            offsets = {partition: offset}
            files = {} if name in lost else {store_checkpoint(task.path, name): offsets}
            yield (
                partition,
                StoreMigration(name, {} if name in lost else offsets, written_at, (), files, lost.get(name, "")),
            )
