"""Whether a store that is already on disk can go on from its saved offsets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamctl.application.survey import StoreCopy, TaskCopy, possible_kinds
from streamctl.formats.base import StoreFormat
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetHome, next_to_read
from streamctl.model.retention import Retention
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicInfo, TopicPartition
from streamctl.model.units import now, show_duration
from streamctl.model.version import KafkaVersion
from streamctl.state.database import newest_sst_format
from streamctl.state.directory import CHECKPOINT, store_checkpoint

_DEFAULT_TOMBSTONE_LIFE = 86_400_000


@dataclass(frozen=True)
class Wanted:
    """What a store should become, and the log from which."""

    task: TaskId
    store: str
    form: StoreFormat
    retention: Retention | None
    topic: str
    info: TopicInfo
    bounds: Mapping[TopicPartition, Bounds]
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
    store = copy.stores[wanted.store]
    reason = _why_unusable(store, wanted) or _why_untrusted(copy, wanted) or _why_too_old(copy, wanted)
    return Obstacle(reason) if reason else None


def _why_log_is_another(copy: TaskCopy, wanted: Wanted) -> str | None:
    note = copy.notes.stores.get(wanted.store) if copy.notes else None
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


def _why_unusable(store: StoreCopy, wanted: Wanted) -> str | None:
    databases = store.directory.databases
    if store.damage:
        return f"it is damaged ({store.damage})"
    if store.unlisted_files:
        return f"its MANIFEST does not list {store.unlisted_files[0].name}, so it may lack rows"
    if wanted.form.kind not in (kinds := possible_kinds([store])) and not _is_upgrade(store, wanted.form):
        return f"it is a {kinds[0]} store, not {wanted.form.kind}"
    starts = [each.segment for each in databases if each.segment is not None]
    if wanted.retention and wanted.form.fits_retention(store.samples, starts, wanted.retention) is False:
        return "its segments were cut for another retention"
    if store.keeps_offsets and wanted.home is not OffsetHome.STORE:
        return "it was written by Kafka 4.3 or later, and older versions cannot open it"
    if wanted.version and any(newest_sst_format(each.path) > wanted.version.newest_sst_format for each in databases):
        return f"Kafka {wanted.version} cannot read its RocksDB files"
    return None


def _why_untrusted(copy: TaskCopy, wanted: Wanted) -> str | None:
    store, saved = copy.stores[wanted.store], copy.saved_offsets(wanted.store, wanted.topic)
    if copy.checkpoint_damage:
        return f"its offset is unreadable ({copy.checkpoint_damage})"
    if not set(wanted.bounds) <= set(saved):
        return "it has no saved offset, as after a crash under exactly-once"
    if not wanted.at_least_once and (store.is_open or _was_written_after_its_checkpoint(copy, wanted.store)):
        return "it was not closed cleanly, so under exactly-once it may hold aborted writes"
    if store.samples and UNKNOWN_OFFSET in saved.values():
        return "it has rows but its offset is unknown"
    return None


def _why_too_old(copy: TaskCopy, wanted: Wanted) -> str | None:
    positions = resume_positions(copy, wanted)
    for partition, position in positions.items():
        if position < wanted.bounds[partition].start:
            return f"its next offset {position} is behind the start {wanted.bounds[partition].start} of {partition}"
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
    tables = copy.stores[store].directory.path.rglob("*.sst")
    return any(table.stat().st_mtime_ns > checkpoint.stat().st_mtime_ns for table in tables)


def _current_at(copy: TaskCopy, store: str) -> float:
    """When the store last lacked nothing. For state that Streams wrote, the time of its files must do."""
    if note := copy.current_note(store):
        return note.current_at
    task_dir = copy.directory.path
    holders: list[Path] = [task_dir / CHECKPOINT, store_checkpoint(task_dir, store)]
    holders = [path for path in holders if path.exists()] or list(copy.stores[store].directory.path.rglob("*.sst"))
    return max((path.stat().st_mtime for path in holders), default=0) * 1000


def _is_upgrade(store: StoreCopy, form: StoreFormat) -> bool:
    """Whether the store is in an older format of this kind, and has no row yet that would need upgrading."""
    return not store.samples and store.families <= form.families and store.directory.segmented == form.segmented


def _differ(noted: str | None, current: str | None) -> bool:
    return None not in (noted, current) and noted != current
