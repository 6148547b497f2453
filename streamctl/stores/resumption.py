"""Whether a store that is already on disk can go on from its saved offsets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetStorage, next_to_read
from streamctl.model.retention import Retention
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.stores import health
from streamctl.stores.local import LocalStore, possible_kinds
from streamctl.stores.log_agreement import compare_with_log
from streamctl.stores.repair_history import RepairHistory


@dataclass(frozen=True)
class RestoreTarget:
    """One store of one task: what it should become, and from which offsets of its changelog."""

    task: TaskId
    layout: StoreLayout
    bounds: Mapping[TopicPartition, Bounds]
    """Of the task's partition, or of every partition for a global store."""
    stops: Mapping[TopicPartition, int]

    @property
    def store_format(self) -> StoreFormat | None:
        """None for a segmented store whose changelog is empty, so that its kind does not matter."""
        return FORMATS.get(self.layout.kind.known or "")

    @property
    def topic(self) -> str:
        return next(iter(self.bounds)).topic


@dataclass(frozen=True)
class RestoreContext:
    """What all the targets of one restore have in common."""

    source: LogSource
    cluster_id: str | None
    topics: Mapping[str, TopicInfo]
    offset_storage: OffsetStorage
    version: KafkaVersion | None
    at_least_once: bool
    scratch: Path | None

    @cached_property
    def history(self) -> RepairHistory:
        return RepairHistory(self.source)


@dataclass(frozen=True)
class RebuildReason:
    reason: str
    last_good_copy: bool = False
    """The log no longer has what the store was made from, so a rebuild may lose data."""


@dataclass(frozen=True)
class Resumable:
    unconfirmed: bool = False
    """Neither a topic id nor the log's records could show that the store was made from this log."""


def resume_positions(store: LocalStore, target: RestoreTarget) -> dict[TopicPartition, int]:
    """The next offset to read, for each partition that has a saved one."""
    saved = store.applied_offsets(target.topic)
    return {
        partition: bounds.start if saved[partition] == UNKNOWN_OFFSET else next_to_read(store.task.id, saved[partition])
        for partition, bounds in target.bounds.items()
        if partition in saved
    }


def check_resumption(store: LocalStore, target: RestoreTarget, context: RestoreContext) -> RebuildReason | Resumable:
    """The checks that read the log come last."""
    if reason := _why_log_is_another(store, target, context):
        return RebuildReason(reason, last_good_copy=True)
    if reason := (
        _why_damaged(store)
        or _why_unusable(store, target, context)
        or _why_offset_is_unreliable(store, target, context)
        or _why_out_of_range(store, target)
    ):
        return RebuildReason(reason)
    info = context.topics[target.topic]
    positions = resume_positions(store, target)
    if reason := next(filter(None, (context.history.why_outdated(store, each, info) for each in positions)), None):
        return RebuildReason(reason, last_good_copy=True)
    logs = {partition: (at, target.bounds[partition]) for partition, at in positions.items()}
    agreement = compare_with_log(store, target.store_format, info, logs, context.source, context.scratch)
    if agreement.differing:
        return RebuildReason(str(agreement), last_good_copy=agreement.is_another_log)
    unread = [Span(partition, at, target.bounds[partition].stable) for partition, at in positions.items()]
    if reason := health.why_tombstones_may_be_missed(store, info, context.source, unread):
        return RebuildReason(f"the store may have missed tombstones: {reason}")
    return Resumable(agreement.is_unknown)


def _why_log_is_another(store: LocalStore, target: RestoreTarget, context: RestoreContext) -> str | None:
    if reason := health.why_from_another_log(store, context.cluster_id, target.topic, context.topics[target.topic]):
        return reason
    for partition, position in resume_positions(store, target).items():
        if position > (end := target.bounds[partition].end):
            return f"the store has read {partition} up to offset {position}, beyond the log end {end}"
    if store.samples and not any(bounds.end for bounds in target.bounds.values()):
        return f"the store has rows, though nothing was ever written to its partition of {target.topic}"
    return None


def _why_damaged(store: LocalStore) -> str | None:
    if damage := store.damage or store.task.notes_damage:
        return f"the store is damaged ({damage})"
    if store.unlisted_files:
        return f"RocksDB's MANIFEST does not list {store.unlisted_files[0].name}, so the store may lack rows"
    return health.why_incomplete(store)


def why_other_kind(store: LocalStore, store_format: StoreFormat | None, retention: Retention | None) -> str | None:
    """Why the store on disk is not one of this kind and retention. Either may be unknown."""
    note = store.note
    if (
        store_format
        and store_format.kind not in (kinds := possible_kinds([store]))
        and not _is_upgrade(store, store_format)
    ):
        return f"the store on disk is of kind {kinds[0]}, not {store_format.kind}"
    if store_format and retention:
        starts = [each.segment for each in store.directory.databases if each.segment is not None]
        was_other = note and note.retention not in (None, retention)
        if was_other or store_format.fits_retention(store.samples, starts, retention) is False:
            return "the store was built for another retention"
    return None


def _why_unusable(store: LocalStore, target: RestoreTarget, context: RestoreContext) -> str | None:
    if reason := why_other_kind(store, target.store_format, target.layout.retention.known):
        return reason
    if store.keeps_offsets and context.offset_storage is not OffsetStorage.STORE:
        return "the store was written by Kafka 4.3 or later, and older versions cannot open it"
    if context.version and health.unreadable_databases(store, context.version):
        return f"Kafka {context.version} cannot read its RocksDB files"
    return None


def _why_offset_is_unreliable(store: LocalStore, target: RestoreTarget, context: RestoreContext) -> str | None:
    saved = store.applied_offsets(target.topic)
    if store.task.checkpoint_damage:
        return f"the store's offset is unreadable ({store.task.checkpoint_damage})"
    if lacking := set(target.bounds) - set(saved):
        return f"the store has no saved offset for {min(lacking)}"
    if not context.at_least_once and health.was_left_unclean(store):
        return "the store was not closed cleanly, so under exactly-once it may hold aborted writes"
    if lagging := health.lagging_segments(store):
        return f"segment {lagging[0].name} was not flushed as far as the store's other segments"
    if store.samples and UNKNOWN_OFFSET in saved.values():
        return "the store has rows, but its offset is unknown"
    return None


def _why_out_of_range(store: LocalStore, target: RestoreTarget) -> str | None:
    positions = resume_positions(store, target)
    for partition, position in positions.items():
        if position < (start := target.bounds[partition].start):
            return f"the store's next offset {position} is behind the start {start} of {partition}"
        # Only a source topic's commit stops a read short of the stable offset.
        if (stop := target.stops[partition]) < min(position, target.bounds[partition].stable):
            return f"the store has read {partition} up to offset {position}, beyond the commit {stop} of the group"
    return None


def _is_upgrade(store: LocalStore, store_format: StoreFormat) -> bool:
    """Whether the store is in an older format of this kind, and has no row yet that would need upgrading."""
    return (
        not store.samples
        and store.families <= store_format.families
        and store.directory.segmented == store_format.segmented
    )
