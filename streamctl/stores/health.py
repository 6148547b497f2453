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
from streamctl.stores.local import StoreCopy, TaskCopy
from streamctl.stores.reading import possible_kinds

_LONGEST_TABLE_WRITE = 3600 * 10**9


def was_left_unclean(task: TaskCopy, store: str) -> bool:
    """Whether rows reached the disk after the last clean close. Under exactly-once they may be aborted ones."""
    copy, checkpoint = task.stores[store], task.directory.path / CHECKPOINT
    # A global store holds only what it has read from its topic, so it never has to be rolled back.
    if copy.keeps_offsets or not checkpoint.exists() or (task.task and task.task.is_global):
        return copy.is_open
    # 3.9 writes .checkpoint after restoring and leaves it there, so the file can outlive a crash.
    restored_at = note.written_at if (note := task.current_note(store)) else 0
    flushed_at = max((last_flush_time(path) for _, path in copy.directory.databases if not copy.damage), default=0)
    return flushed_at > max(checkpoint.stat().st_mtime_ns, restored_at)


def lagging_segments(copy: StoreCopy) -> list[Path]:
    """Each segment flushes when it likes, so after a crash the newest may vouch for rows that another lost."""
    if copy.own_file is not None:
        return []
    return [
        path
        for path, stored in copy.stored.items()
        for partition, believed in copy.offsets.items()
        if (stored.offsets[partition] < believed if partition in stored.offsets else copy.is_open)
    ]


def unreadable_databases(copy: StoreCopy, version: KafkaVersion) -> list[Path]:
    """Those with a table file that is too new for the RocksDB of `version`."""
    return [path for _, path in copy.directory.databases if not all(map(version.reads, table_formats(path)))]


def kind_unknown_to(copy: StoreCopy, version: KafkaVersion) -> str | None:
    """The store's kind, if `version` has none that could open it."""
    forms = [FORMATS[kind] for kind in possible_kinds([copy]) if kind in FORMATS]
    return forms[0].kind if forms and not any(form.exists_in(version) for form in forms) else None


def why_incomplete(task: TaskCopy, store: str) -> str | None:
    note, present = task.current_note(store), {path.name for _, path in task.stores[store].directory.databases}
    lost = set(note.identities) - present if note else None
    return (
        f"its {'segment' if task.stores[store].directory.segmented else 'database'} {min(lost)} is gone"
        if lost
        else None
    )


def why_from_another_log(task: TaskCopy, store: str, cluster_id: str | None, topic: str, info: TopicInfo) -> str | None:
    """Streams notes neither cluster nor topic id, so this is known only of what streamctl restored."""
    note = task.note(store)
    if note and _differ(note.cluster_id, cluster_id):
        return f"it was restored from cluster {note.cluster_id}, and this is {cluster_id}"
    if note and note.topic == topic and _differ(note.topic_id, info.id):
        return f"topic {topic} has been deleted and made anew since it was restored"
    return None


def is_of_this_topic(task: TaskCopy, store: str, info: TopicInfo) -> bool:
    """Whether a topic id shows it. Otherwise only the store's rows can: see log_agreement.py."""
    note = task.current_note(store)
    return note is not None and info.id is not None and note.topic_id == info.id


def why_tombstones_may_be_missed(
    task: TaskCopy, store: str, info: TopicInfo, source: LogSource, unread: Iterable[Span]
) -> str | None:
    """It takes both: the time for a tombstone to be removed, and a gap in the `unread` offsets where it was."""
    if info.compacts is False or not task.stores[store].samples:
        return None
    current_at = note.current_at if (note := task.current_note(store)) else saved_at(task, store) / 1_000_000
    if (kept_for := info.tombstone_retention) is not None and now() - current_at <= kept_for:
        return None
    span = next((span for span in unread if has_gap(source, span)), None)
    if span is None:
        return None
    compacted = f"{span.partition} has been compacted after the store's offset"
    if kept_for is None:
        return f"{compacted}, and the topic's delete.retention.ms cannot be read"
    return f"{compacted}, and the store is older than delete.retention.ms ({show_duration(kept_for)})"


def has_gap(source: LogSource, span: Span) -> bool:
    """Whether any offset has lost its record. The read ends at the first such offset."""
    position = span.start
    for batch, _ in scan(source, span) if span.length > 0 else ():
        stop = min(batch.next_offset, span.stop)
        if batch.count(position, stop) < stop - position:
            return True
        position = stop
    return position < span.stop


def saved_at(task: TaskCopy, store: str) -> int:
    """When the store's offset was last written, in nanoseconds.

    The times of its files tell, unless a copy has renewed them. Then it is taken to be as old as its newest table.
    """
    task_dir, copy = task.directory.path, task.stores[store]
    modified_at = newest_table_time(copy.directory)
    created_at = max((last_table_creation(path) for _, path in copy.directory.databases if not copy.damage), default=0)
    if created_at and modified_at - created_at > _LONGEST_TABLE_WRITE:
        return created_at
    files = [path for path in (task_dir / CHECKPOINT, store_checkpoint(task_dir, store)) if path.exists()]
    return max((path.stat().st_mtime_ns for path in files), default=modified_at)


def _differ(noted: str | None, current: str | None) -> bool:
    return None not in (noted, current) and noted != current


def _is_guessed(task: TaskCopy, store: str) -> bool:
    note = task.note(store)
    return note is not None and note.assumed


def shows_kind(task: TaskCopy, store: str) -> bool:
    """Streams cannot open a database with the column families of another kind.

    The kinds that have only the default family differ in their rows alone, so Streams must have written some.
    """
    if not _is_guessed(task, store):
        return True
    return was_opened(task, store) and (len(task.stores[store].families) > 1 or shows_everything(task, store))


def shows_everything(task: TaskCopy, store: str) -> bool:
    """Retention and the like show only in what Streams writes: it opens segments of a wrong size with no error."""
    note = task.note(store)
    if note is None or not note.assumed:
        return True
    saved = task.saved_offsets(store, note.topic)
    return was_opened(task, store) and bool(saved) and not note.describes(saved)


def was_opened(task: TaskCopy, store: str) -> bool:
    """By Streams."""
    return any(was_opened_by_streams(path) for _, path in task.stores[store].directory.databases)


def first_old_store(tasks: Iterable[TaskCopy]) -> Path | None:
    return next(
        (copy.directory.path for task in tasks for copy in task.stores.values() if copy.is_before_kafka_3), None
    )


def old_state_warnings(tasks: Iterable[TaskCopy], version: KafkaVersion | None = None) -> list[str]:
    if store := first_old_store(tasks):
        needed = f"Start the application on Kafka {version} only" if version else "Upgrade the application first"
        return [
            f"{store} was last opened by a Kafka Streams older than 3.0, which cannot open a store that streamctl "
            f"has built, caught up or migrated. {needed}."
        ]
    return []
