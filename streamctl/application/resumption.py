"""Whether a store that is already on disk can go on from its saved offsets."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamctl.application.survey import StoreCopy, TaskCopy, possible_kinds
from streamctl.formats.base import StoreFormat
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetHome, next_to_read
from streamctl.model.retention import Retention
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.units import now, show_duration
from streamctl.model.version import KafkaVersion
from streamctl.state.database import newest_sst_format
from streamctl.state.directory import CHECKPOINT, newest_table_time, store_checkpoint

_DEFAULT_TOMBSTONE_LIFE = 86_400_000


@dataclass(frozen=True)
class Wanted:
    """What a store should become, and the log from which."""

    task: TaskId
    store: str
    form: StoreFormat | None
    """None for a segmented store whose changelog is empty, so that its kind does not matter."""
    retention: Retention | None
    topic: str
    info: TopicInfo
    bounds: Mapping[TopicPartition, Bounds]
    stops: Mapping[TopicPartition, int]
    cluster_id: str | None
    home: OffsetHome
    version: KafkaVersion | None
    at_least_once: bool


@dataclass(frozen=True)
class Obstacle:
    reason: str
    last_good_copy: bool = False
    """The log no longer has what the store was made from, so a rebuild may lose data."""


def resume_positions(copy: TaskCopy, wanted: Wanted) -> dict[TopicPartition, int]:
    """The next offset to read, for each partition that has a saved one."""
    saved = copy.saved_offsets(wanted.store, wanted.topic)
    return {
        partition: bounds.start if saved[partition] == UNKNOWN_OFFSET else next_to_read(wanted.task, saved[partition])
        for partition, bounds in wanted.bounds.items()
        if partition in saved
    }


def find_obstacle(copy: TaskCopy, wanted: Wanted) -> Obstacle | None:
    """Why catching up would be wrong, if it would."""
    if reason := _why_log_is_another(copy, wanted):
        return Obstacle(reason, last_good_copy=True)
    checks = (_why_damaged, _why_unusable, _why_untrusted, _why_out_of_reach)
    return next((Obstacle(reason) for check in checks if (reason := check(copy, wanted))), None)


def _why_log_is_another(copy: TaskCopy, wanted: Wanted) -> str | None:
    note = copy.note(wanted.store)
    if note and _differ(note.cluster_id, wanted.cluster_id):
        return f"it was restored from cluster {note.cluster_id}, and this is {wanted.cluster_id}"
    if note and note.topic == wanted.topic and _differ(note.topic_id, wanted.info.id):
        return f"topic {wanted.topic} has been deleted and made anew since it was restored"
    for partition, position in resume_positions(copy, wanted).items():
        if position > wanted.bounds[partition].end:
            return f"it has read {partition} up to offset {position}, beyond the log end {wanted.bounds[partition].end}"
    if copy.stores[wanted.store].samples and not any(bounds.end for bounds in wanted.bounds.values()):
        return f"it has rows, though nothing was ever written to its part of {wanted.topic}"
    return None


def _why_damaged(copy: TaskCopy, wanted: Wanted) -> str | None:
    store, note = copy.stores[wanted.store], copy.current_note(wanted.store)
    if damage := store.damage or copy.notes_damage:
        return f"it is damaged ({damage})"
    if store.unlisted_files:
        return f"its MANIFEST does not list {store.unlisted_files[0].name}, so it may lack rows"
    if note and (lost := set(note.identities) - {path.name for _, path in store.directory.databases}):
        return f"its segment {min(lost)} is gone"
    return None


def _why_unusable(copy: TaskCopy, wanted: Wanted) -> str | None:
    store, form, note = copy.stores[wanted.store], wanted.form, copy.note(wanted.store)
    databases = store.directory.databases
    if form and form.kind not in (kinds := possible_kinds([store])) and not _is_upgrade(store, form):
        return f"it is a {kinds[0]} store, not {form.kind}"
    if form and wanted.retention:
        starts = [each.segment for each in databases if each.segment is not None]
        was_other = note and note.retention not in (None, wanted.retention)
        if was_other or form.fits_retention(store.samples, starts, wanted.retention) is False:
            return "it was built for another retention"
    if store.keeps_offsets and wanted.home is not OffsetHome.STORE:
        return "it was written by Kafka 4.3 or later, and older versions cannot open it"
    if wanted.version and any(newest_sst_format(each.path) > wanted.version.newest_sst_format for each in databases):
        return f"Kafka {wanted.version} cannot read its RocksDB files"
    return None


def _why_untrusted(copy: TaskCopy, wanted: Wanted) -> str | None:
    store, saved = copy.stores[wanted.store], copy.saved_offsets(wanted.store, wanted.topic)
    if copy.checkpoint_damage:
        return f"its offset is unreadable ({copy.checkpoint_damage})"
    if lacking := set(wanted.bounds) - set(saved):
        return f"it has no saved offset for {min(lacking)}" + ("" if saved else ", as after a crash under exactly-once")
    if not wanted.at_least_once and (store.is_open or _was_written_after_its_checkpoint(copy, wanted.store)):
        return "it was not closed cleanly, so under exactly-once it may hold aborted writes"
    if store.samples and UNKNOWN_OFFSET in saved.values():
        return "it has rows but its offset is unknown"
    return None


def _why_out_of_reach(copy: TaskCopy, wanted: Wanted) -> str | None:
    positions = resume_positions(copy, wanted)
    for partition, position in positions.items():
        if position < wanted.bounds[partition].start:
            return f"its next offset {position} is behind the start {wanted.bounds[partition].start} of {partition}"
        # Only a source topic's commit stops a read short of the stable offset.
        if wanted.stops[partition] < min(position, wanted.bounds[partition].stable):
            return f"it has read {partition} up to offset {position}, beyond the commit {wanted.stops[partition]}"
    is_behind = any(position < wanted.bounds[each].stable for each, position in positions.items())
    life = int(wanted.info.config.get("delete.retention.ms", _DEFAULT_TOMBSTONE_LIFE))
    compacted = "compact" in wanted.info.config.get("cleanup.policy", "compact")
    if is_behind and compacted and now() - _current_at(copy, wanted.store) > life:
        return f"it is older than delete.retention.ms ({show_duration(life)}), so tombstones it lacks may be gone"
    return None


def _was_written_after_its_checkpoint(copy: TaskCopy, store: str) -> bool:
    """3.9 writes .checkpoint after restoring and leaves it there, so the file can outlive a crash."""
    checkpoint = copy.directory.path / CHECKPOINT
    if copy.stores[store].keeps_offsets or not checkpoint.exists():
        return False
    restored_at = note.written_at if (note := copy.current_note(store)) else 0
    return newest_table_time(copy.stores[store].directory) > max(checkpoint.stat().st_mtime_ns, restored_at)


def _current_at(copy: TaskCopy, store: str) -> float:
    """When the store last lacked nothing. For state that Streams wrote, the time of its files must do."""
    if note := copy.current_note(store):
        return note.current_at
    task_dir = copy.directory.path
    files = [path for path in (task_dir / CHECKPOINT, store_checkpoint(task_dir, store)) if path.exists()]
    written_at = max((path.stat().st_mtime_ns for path in files), default=0)
    return (written_at or newest_table_time(copy.stores[store].directory)) / 1_000_000


def _is_upgrade(store: StoreCopy, form: StoreFormat) -> bool:
    """Whether the store is in an older format of this kind, and has no row yet that would need upgrading."""
    return not store.samples and store.families <= form.families and store.directory.segmented == form.segmented


def _differ(noted: str | None, current: str | None) -> bool:
    return None not in (noted, current) and noted != current
