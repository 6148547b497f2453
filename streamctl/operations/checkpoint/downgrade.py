"""Plans one task's move to Kafka 4.2 or older: offsets and positions go into files."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streamctl.errors import UnsupportedError
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.topics import TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.operations.checkpoint.values import DatabaseChange, StoreMigration, TaskMigration
from streamctl.state.database import open_database
from streamctl.state.directory import newest_table_time, position_file, size_of, store_checkpoint
from streamctl.state.options import COMPRESSIONS
from streamctl.state.tuning import read_tuning
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask

_LEFT_OPEN = (
    "A store of {tasks} was not closed cleanly, so no .checkpoint is written, and Streams will restore every store "
    "there from its changelog. If the application uses at-least-once, the offsets are still good: to keep them, "
    "migrate with `--processing-guarantee at_least_once`."
)
_NO_OFFSET = "A store of {tasks} has no saved offset, so Streams will replay its changelog or rebuild the task."


def plan_downgrade(
    task: LocalTask, version: KafkaVersion, scratch: Path | None, *, at_least_once: bool
) -> TaskMigration:
    stores = [_plan_store(task, store, version, scratch) for store in task.stores.values()]
    entries = {each: line.offset for each, line in task.loose_entries().items() if is_valid_offset(line.offset)}
    entries |= {each: at for store in stores for each, at in store.offsets.items()}
    if not at_least_once and any(health.was_left_unclean(store) for store in task.current_stores):
        without_offsets = [replace(store, offsets={}, note="the task was not closed cleanly") for store in stores]
        return TaskMigration(task.id, tuple(without_offsets), {}, (_LEFT_OPEN,))
    lacks_offset = any(set(store.partitions()) - set(entries) for store in task.current_stores)
    is_settled = entries == task.checkpoint and not any(each.keeps_offsets for each in task.stores.values())
    return TaskMigration(task.id, tuple(stores), None if is_settled else entries, (_NO_OFFSET,) * lacks_offset)


def _plan_store(task: LocalTask, store: LocalStore, version: KafkaVersion, scratch: Path | None) -> StoreMigration:
    databases = tuple(_database_changes(store, version, scratch))
    if kind := health.kind_unknown_to(store, version):
        raise UnsupportedError(
            f"Store {store.name} of task {task.id} is of kind {kind}, which Kafka {version} does not have.",
            f"Rebuild the store with `streamctl restore --rebuild --kafka-version {version} --layout FILE`. "
            "In the layout file, give the kind that the store has on that version.",
        )
    if databases and store.store_format is None:
        application_dir = task.path.parent.resolve()
        names = ["--state-dir", str(application_dir.parent), "--application-id", application_dir.name]
        raise UnsupportedError(
            f"Store {store.name} of task {task.id} is a custom store in a form that Kafka {version} cannot open.",
            "Clear the task, so that Streams restores it at the next start: "
            f"`streamctl reset --local-only {shlex.join(names)} --task {task.id} --execute`",
        )
    files: dict[Path, dict[TopicPartition, int]] = {}
    if store.own_file is not None:
        files[store_checkpoint(task.path, store.name)] = {}
    if store.position != store.position_file:
        files[position_file(task.path, store.name)] = store.position
    offsets = {each: at for each in store.partitions() if (at := _safe_offset(task, store, each)) is not None}
    saved_at = newest_table_time(store.directory) or health.saved_at(store)
    note = "the segments disagree, so the lowest offset is used" if health.lagging_segments(store) else ""
    return StoreMigration(store.name, offsets, saved_at, databases, files, note)


def _safe_offset(task: LocalTask, store: LocalStore, partition: TopicPartition) -> int | None:
    saved = store.offset_at_start(partition, from_4_3=store.keeps_offsets)
    if saved is None:
        return UNKNOWN_OFFSET if task.can_start_empty(store) else None
    behind = [store.stored[path].offsets for path in health.lagging_segments(store)]
    return min([saved.offset, *(offsets.get(partition, UNKNOWN_OFFSET) for offsets in behind)])


def _database_changes(store: LocalStore, version: KafkaVersion, scratch: Path | None) -> Iterator[DatabaseChange]:
    too_new = health.unreadable_databases(store, version)
    for _, path in store.directory.databases:
        if path in too_new or path in store.stored:
            size = _rewritten_size(path, scratch) if path in too_new else 0
            yield DatabaseChange(path, drop_offsets=path in store.stored, rewrite_size=size)


def _rewritten_size(database: Path, scratch: Path | None) -> int:
    """A rewrite compresses the tables as the application last did, however they are compressed now."""
    if read_tuning(database).compression in COMPRESSIONS:
        return size_of(database)
    with open_database(database, scratch) as opened:
        return max(size_of(database), opened.uncompressed_size())
