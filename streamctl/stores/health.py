"""Whether a store on disk is what its offset says. Restore, migrate and doctor all go by these answers."""

from collections.abc import Iterable
from pathlib import Path

from streamctl.formats.kinds import FORMATS
from streamctl.log.scan import scan
from streamctl.model.topics import LogSource, Span, TopicInfo
from streamctl.model.units import now, show_duration
from streamctl.model.version import KafkaVersion
from streamctl.state.directory import CHECKPOINT, newest_table_time, store_checkpoint
from streamctl.state.manifest import last_flush_time, last_table_creation
from streamctl.state.tuning import table_formats, was_opened_by_streams
from streamctl.stores.local import LocalStore, LocalTask, possible_kinds

_LONGEST_TABLE_WRITE = 3600 * 10**9


def was_left_unclean(store: LocalStore) -> bool:
    """Whether rows reached the disk after the last clean close. Under exactly-once they may be aborted ones."""
    checkpoint = store.task.path / CHECKPOINT
    # A global store holds only what it has read from its topic, so it never has to be rolled back.
    if store.keeps_offsets or not checkpoint.exists() or store.task.id.is_global:
        return store.is_open
    # 3.9 writes .checkpoint after restoring and leaves it there, so the file can outlive a crash.
    restored_at = note.written_at if (note := store.current_note) else 0
    flushed_at = max((last_flush_time(path) for _, path in store.directory.databases if not store.damage), default=0)
    return flushed_at > max(checkpoint.stat().st_mtime_ns, restored_at)


def lagging_segments(store: LocalStore) -> list[Path]:
    """Each segment flushes when it likes, so after a crash the newest one's offset may cover rows that another lost."""
    if store.own_file is not None:
        return []
    return [
        path
        for path, stored in store.stored.items()
        for partition, saved in store.offsets.items()
        if (stored.offsets[partition] < saved if partition in stored.offsets else store.is_open)
    ]


def unreadable_databases(store: LocalStore, version: KafkaVersion) -> list[Path]:
    """Those with a table file that is too new for the RocksDB of `version`."""
    return [path for _, path in store.directory.databases if not all(map(version.reads, table_formats(path)))]


def kind_unknown_to(store: LocalStore, version: KafkaVersion) -> str | None:
    """The store's kind, if `version` has none that could open it."""
    store_formats = [FORMATS[kind] for kind in possible_kinds([store]) if kind in FORMATS]
    return (
        store_formats[0].kind
        if store_formats and not any(store_format.exists_in(version) for store_format in store_formats)
        else None
    )


def why_incomplete(store: LocalStore) -> str | None:
    note, present = store.current_note, {path.name for _, path in store.directory.databases}
    lost = set(note.identities) - present if note else None
    part = "segment" if store.directory.segmented else "database"
    return f"the store's {part} {min(lost)} is gone" if lost else None


def why_from_another_log(store: LocalStore, cluster_id: str | None, topic: str, info: TopicInfo) -> str | None:
    """Streams notes neither cluster nor topic id, so this is known only of what streamctl restored."""
    note = store.note
    if note and differ(note.cluster_id, cluster_id):
        return f"the store was restored from cluster {note.cluster_id}, but this is cluster {cluster_id}"
    if note and note.topic == topic and differ(note.topic_id, info.id):
        return f"topic {topic} has been deleted and created again since the store was restored"
    return None


def is_of_this_topic(store: LocalStore, info: TopicInfo) -> bool:
    """Whether a topic id shows it. Otherwise only the store's rows can: see log_agreement.py."""
    note = store.current_note
    return note is not None and info.id is not None and note.topic_id == info.id


def why_tombstones_may_be_missed(
    store: LocalStore, info: TopicInfo, source: LogSource, unread: Iterable[Span]
) -> str | None:
    if info.compacts is False or not store.samples:
        return None
    current_at = note.current_at if (note := store.current_note) else saved_at(store) // 1_000_000
    return why_removed_tombstones_are_unread(current_at, info, source, unread, "store")


def why_removed_tombstones_are_unread(
    current_at: int, info: TopicInfo, source: LogSource, unread: Iterable[Span], reader: str
) -> str | None:
    """It takes both: the time for a tombstone to be removed, and a gap in the `unread` offsets where it was.

    `reader` is the noun for what had read the whole log at the time `current_at`.
    """
    if info.compacts is False:
        return None
    if (kept_for := info.tombstone_retention) is not None and now() - current_at <= kept_for:
        return None
    span = next((span for span in unread if has_gap(source, span)), None)
    if span is None:
        return None
    compacted = f"{span.partition} has been compacted after the {reader}'s offset"
    if kept_for is None:
        return f"{compacted}, and the topic's delete.retention.ms cannot be read"
    return f"{compacted}, and the {reader} is older than delete.retention.ms ({show_duration(kept_for)})"


def has_gap(source: LogSource, span: Span) -> bool:
    """Whether any offset has lost its record. The read ends at the first such offset."""
    position = span.start
    for batch, _ in scan(source, span) if span.length > 0 else ():
        stop = min(batch.next_offset, span.stop)
        if batch.count(position, stop) < stop - position:
            return True
        position = stop
    return position < span.stop


def saved_at(store: LocalStore) -> int:
    """When the store's offset was last written, in nanoseconds.

    The times of its files tell, unless a copy has renewed them. Then it is taken to be as old as its newest table.
    """
    task_dir = store.task.path
    modified_at = newest_table_time(store.directory)
    created_at = max(
        (last_table_creation(path) for _, path in store.directory.databases if not store.damage), default=0
    )
    if created_at and modified_at - created_at > _LONGEST_TABLE_WRITE:
        return created_at
    files = [path for path in (task_dir / CHECKPOINT, store_checkpoint(task_dir, store.name)) if path.exists()]
    return max((path.stat().st_mtime_ns for path in files), default=modified_at)


def differ(noted: str | None, current: str | None) -> bool:
    return None not in (noted, current) and noted != current


def _is_guessed(store: LocalStore) -> bool:
    note = store.note
    return note is not None and note.assumed


def shows_kind(store: LocalStore) -> bool:
    """Streams cannot open a database with the column families of another kind.

    The kinds that have only the default family differ in their rows alone, so Streams must have written some.
    """
    if not _is_guessed(store):
        return True
    return was_opened(store) and (len(store.families) > 1 or shows_everything(store))


def shows_everything(store: LocalStore) -> bool:
    """Retention and the like show only in what Streams writes: it opens segments of a wrong size with no error."""
    note = store.note
    if note is None or not note.assumed:
        return True
    saved = store.applied_offsets(note.topic)
    return was_opened(store) and bool(saved) and not note.describes(saved)


def was_opened(store: LocalStore) -> bool:
    """Whether Streams has opened the store."""
    return any(was_opened_by_streams(path) for _, path in store.directory.databases)


def first_old_store(tasks: Iterable[LocalTask]) -> Path | None:
    return next(
        (store.directory.path for task in tasks for store in task.stores.values() if store.is_before_kafka_3), None
    )


def old_state_warnings(tasks: Iterable[LocalTask], version: KafkaVersion | None = None) -> list[str]:
    if store := first_old_store(tasks):
        needed = f"Start the application on Kafka {version} only" if version else "Upgrade the application first"
        return [
            f"{store} was last opened by a Kafka Streams older than 3.0, which cannot open a store that streamctl "
            f"has built, caught up or migrated. {needed}."
        ]
    return []
