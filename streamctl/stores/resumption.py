"""Whether a store that is already on disk can go on from its saved offsets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamctl.formats.base import StoreFormat
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetStorage, next_to_read
from streamctl.model.retention import Retention
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.stores import health
from streamctl.stores.local import StoreCopy, TaskCopy
from streamctl.stores.log_agreement import compare_with_log
from streamctl.stores.reading import possible_kinds


@dataclass(frozen=True)
class RestoreTarget:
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
    home: OffsetStorage
    version: KafkaVersion | None
    at_least_once: bool
    source: LogSource
    scratch: Path | None


@dataclass(frozen=True)
class RebuildReason:
    reason: str
    last_good_copy: bool = False
    """The log no longer has what the store was made from, so a rebuild may lose data."""


@dataclass(frozen=True)
class Resumable:
    unconfirmed: bool = False
    """Neither a topic id nor the log's records could show that the store was made from this log."""


def resume_positions(copy: TaskCopy, wanted: RestoreTarget) -> dict[TopicPartition, int]:
    """The next offset to read, for each partition that has a saved one."""
    saved = copy.saved_offsets(wanted.store, wanted.topic)
    return {
        partition: bounds.start if saved[partition] == UNKNOWN_OFFSET else next_to_read(wanted.task, saved[partition])
        for partition, bounds in wanted.bounds.items()
        if partition in saved
    }


def check_resumption(copy: TaskCopy, wanted: RestoreTarget) -> RebuildReason | Resumable:
    """The checks that read the log come last."""
    if reason := _why_log_is_another(copy, wanted):
        return RebuildReason(reason, last_good_copy=True)
    for check in (_why_damaged, _why_unusable, _why_untrusted, _why_out_of_reach):
        if reason := check(copy, wanted):
            return RebuildReason(reason)
    positions = resume_positions(copy, wanted)
    logs = {partition: (at, wanted.bounds[partition]) for partition, at in positions.items()}
    agreement = compare_with_log(copy, wanted.store, wanted.form, wanted.info, logs, wanted.source, wanted.scratch)
    if agreement.differing:
        return RebuildReason(str(agreement), last_good_copy=agreement.is_another_log)
    unread = [Span(partition, at, wanted.bounds[partition].stable) for partition, at in positions.items()]
    if reason := health.why_tombstones_may_be_missed(copy, wanted.store, wanted.info, wanted.source, unread):
        return RebuildReason(f"it may have missed tombstones: {reason}")
    return Resumable(agreement.is_unknown)


def _why_log_is_another(copy: TaskCopy, wanted: RestoreTarget) -> str | None:
    if reason := health.why_from_another_log(copy, wanted.store, wanted.cluster_id, wanted.topic, wanted.info):
        return reason
    for partition, position in resume_positions(copy, wanted).items():
        if position > wanted.bounds[partition].end:
            return f"it has read {partition} up to offset {position}, beyond the log end {wanted.bounds[partition].end}"
    if copy.stores[wanted.store].samples and not any(bounds.end for bounds in wanted.bounds.values()):
        return f"it has rows, though nothing was ever written to its part of {wanted.topic}"
    return None


def _why_damaged(copy: TaskCopy, wanted: RestoreTarget) -> str | None:
    store = copy.stores[wanted.store]
    if damage := store.damage or copy.notes_damage:
        return f"it is damaged ({damage})"
    if store.unlisted_files:
        return f"its MANIFEST does not list {store.unlisted_files[0].name}, so it may lack rows"
    return health.why_incomplete(copy, wanted.store)


def why_other_kind(copy: TaskCopy, name: str, form: StoreFormat | None, retention: Retention | None) -> str | None:
    """Why the store on disk is not one of this kind and retention. Either may be unknown."""
    store, note = copy.stores[name], copy.note(name)
    if form and form.kind not in (kinds := possible_kinds([store])) and not _is_upgrade(store, form):
        return f"it is a {kinds[0]} store, not {form.kind}"
    if form and retention:
        starts = [each.segment for each in store.directory.databases if each.segment is not None]
        was_other = note and note.retention not in (None, retention)
        if was_other or form.fits_retention(store.samples, starts, retention) is False:
            return "it was built for another retention"
    return None


def _why_unusable(copy: TaskCopy, wanted: RestoreTarget) -> str | None:
    store = copy.stores[wanted.store]
    if reason := why_other_kind(copy, wanted.store, wanted.form, wanted.retention):
        return reason
    if store.keeps_offsets and wanted.home is not OffsetStorage.STORE:
        return "it was written by Kafka 4.3 or later, and older versions cannot open it"
    if wanted.version and health.unreadable_databases(store, wanted.version):
        return f"Kafka {wanted.version} cannot read its RocksDB files"
    return None


def _why_untrusted(copy: TaskCopy, wanted: RestoreTarget) -> str | None:
    store, saved = copy.stores[wanted.store], copy.saved_offsets(wanted.store, wanted.topic)
    if copy.checkpoint_damage:
        return f"its offset is unreadable ({copy.checkpoint_damage})"
    if lacking := set(wanted.bounds) - set(saved):
        return f"it has no saved offset for {min(lacking)}"
    if not wanted.at_least_once and health.was_left_unclean(copy, wanted.store):
        return "it was not closed cleanly, so under exactly-once it may hold aborted writes"
    if lagging := health.lagging_segments(store):
        return f"its segment {lagging[0].name} was not flushed as far as the others"
    if store.samples and UNKNOWN_OFFSET in saved.values():
        return "it has rows but its offset is unknown"
    return None


def _why_out_of_reach(copy: TaskCopy, wanted: RestoreTarget) -> str | None:
    positions = resume_positions(copy, wanted)
    for partition, position in positions.items():
        if position < wanted.bounds[partition].start:
            return f"its next offset {position} is behind the start {wanted.bounds[partition].start} of {partition}"
        # Only a source topic's commit stops a read short of the stable offset.
        if wanted.stops[partition] < min(position, wanted.bounds[partition].stable):
            return f"it has read {partition} up to offset {position}, beyond the commit {wanted.stops[partition]}"
    return None


def _is_upgrade(store: StoreCopy, form: StoreFormat) -> bool:
    """Whether the store is in an older format of this kind, and has no row yet that would need upgrading."""
    return not store.samples and store.families <= form.families and store.directory.segmented == form.segmented
