"""Whether a store that is already on disk can go on from its saved offsets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from streamctl.formats.base import StoreFormat
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetStorage, next_to_read
from streamctl.model.retention import Retention
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.stores import health
from streamctl.stores.local import LocalStore, possible_kinds
from streamctl.stores.log_agreement import compare_with_log


@dataclass(frozen=True)
class RestoreTarget:
    """What a store should become, and the log from which."""

    store_format: StoreFormat | None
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


def resume_positions(store: LocalStore, target: RestoreTarget) -> dict[TopicPartition, int]:
    """The next offset to read, for each partition that has a saved one."""
    saved = store.applied_offsets(target.topic)
    return {
        partition: bounds.start if saved[partition] == UNKNOWN_OFFSET else next_to_read(store.task.id, saved[partition])
        for partition, bounds in target.bounds.items()
        if partition in saved
    }


def check_resumption(store: LocalStore, target: RestoreTarget) -> RebuildReason | Resumable:
    """The checks that read the log come last."""
    if reason := _why_log_is_another(store, target):
        return RebuildReason(reason, last_good_copy=True)
    for check in (_why_damaged, _why_unusable, _why_untrusted, _why_out_of_reach):
        if reason := check(store, target):
            return RebuildReason(reason)
    positions = resume_positions(store, target)
    logs = {partition: (at, target.bounds[partition]) for partition, at in positions.items()}
    agreement = compare_with_log(store, target.store_format, target.info, logs, target.source, target.scratch)
    if agreement.differing:
        return RebuildReason(str(agreement), last_good_copy=agreement.is_another_log)
    unread = [Span(partition, at, target.bounds[partition].stable) for partition, at in positions.items()]
    if reason := health.why_tombstones_may_be_missed(store, target.info, target.source, unread):
        return RebuildReason(f"it may have missed tombstones: {reason}")
    return Resumable(agreement.is_unknown)


def _why_log_is_another(store: LocalStore, target: RestoreTarget) -> str | None:
    if reason := health.why_from_another_log(store, target.cluster_id, target.topic, target.info):
        return reason
    for partition, position in resume_positions(store, target).items():
        if position > target.bounds[partition].end:
            return f"it has read {partition} up to offset {position}, beyond the log end {target.bounds[partition].end}"
    if store.samples and not any(bounds.end for bounds in target.bounds.values()):
        return f"it has rows, though nothing was ever written to its part of {target.topic}"
    return None


def _why_damaged(store: LocalStore, target: RestoreTarget) -> str | None:
    if damage := store.damage or store.task.notes_damage:
        return f"it is damaged ({damage})"
    if store.unlisted_files:
        return f"its MANIFEST does not list {store.unlisted_files[0].name}, so it may lack rows"
    return health.why_incomplete(store)


def why_other_kind(store: LocalStore, store_format: StoreFormat | None, retention: Retention | None) -> str | None:
    """Why the store on disk is not one of this kind and retention. Either may be unknown."""
    note = store.note
    if (
        store_format
        and store_format.kind not in (kinds := possible_kinds([store]))
        and not _is_upgrade(store, store_format)
    ):
        return f"it is a {kinds[0]} store, not {store_format.kind}"
    if store_format and retention:
        starts = [each.segment for each in store.directory.databases if each.segment is not None]
        was_other = note and note.retention not in (None, retention)
        if was_other or store_format.fits_retention(store.samples, starts, retention) is False:
            return "it was built for another retention"
    return None


def _why_unusable(store: LocalStore, target: RestoreTarget) -> str | None:
    if reason := why_other_kind(store, target.store_format, target.retention):
        return reason
    if store.keeps_offsets and target.home is not OffsetStorage.STORE:
        return "it was written by Kafka 4.3 or later, and older versions cannot open it"
    if target.version and health.unreadable_databases(store, target.version):
        return f"Kafka {target.version} cannot read its RocksDB files"
    return None


def _why_untrusted(store: LocalStore, target: RestoreTarget) -> str | None:
    saved = store.applied_offsets(target.topic)
    if store.task.checkpoint_damage:
        return f"its offset is unreadable ({store.task.checkpoint_damage})"
    if lacking := set(target.bounds) - set(saved):
        return f"it has no saved offset for {min(lacking)}"
    if not target.at_least_once and health.was_left_unclean(store):
        return "it was not closed cleanly, so under exactly-once it may hold aborted writes"
    if lagging := health.lagging_segments(store):
        return f"its segment {lagging[0].name} was not flushed as far as the others"
    if store.samples and UNKNOWN_OFFSET in saved.values():
        return "it has rows but its offset is unknown"
    return None


def _why_out_of_reach(store: LocalStore, target: RestoreTarget) -> str | None:
    positions = resume_positions(store, target)
    for partition, position in positions.items():
        if position < target.bounds[partition].start:
            return f"its next offset {position} is behind the start {target.bounds[partition].start} of {partition}"
        # Only a source topic's commit stops a read short of the stable offset.
        if target.stops[partition] < min(position, target.bounds[partition].stable):
            return f"it has read {partition} up to offset {position}, beyond the commit {target.stops[partition]}"
    return None


def _is_upgrade(store: LocalStore, store_format: StoreFormat) -> bool:
    """Whether the store is in an older format of this kind, and has no row yet that would need upgrading."""
    return (
        not store.samples
        and store.families <= store_format.families
        and store.directory.segmented == store_format.segmented
    )
