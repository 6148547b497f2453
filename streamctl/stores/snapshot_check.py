"""Whether a changelog can be read on from a snapshot. `restore` and `snapshot create` both go by this answer."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from streamctl.errors import UsageError
from streamctl.fold.packed import pack_records
from streamctl.formats.base import StoreFormat
from streamctl.log.scan import committed_records
from streamctl.model.retention import Retention
from streamctl.model.topics import Bounds, LogSource, Record, Span, TopicInfo, TopicPartition
from streamctl.model.units import show_duration
from streamctl.snapshots.manifest import LastRecord, Manifest, SavedPartition, SavedRule, SavedStore
from streamctl.snapshots.repository import Snapshot
from streamctl.snapshots.source import SnapshotLog
from streamctl.stores import health
from streamctl.stores.end_offsets import Until
from streamctl.stores.resumption import RebuildReason, Resumable

_LOOK_BACK = (200, 20_000)
"""Offsets among which the last record is looked for. Markers and aborted records may come after it."""


@dataclass(frozen=True)
class SnapshotCheck:
    manifest: Manifest
    source: LogSource
    topics: Mapping[str, TopicInfo]
    """As they are now."""

    def of(self, store: SavedStore, partition: TopicPartition, bounds: Bounds, stop: int) -> RebuildReason | Resumable:
        """`stop` is the offset up to which the changelog is to be read. The checks that read the log come last."""
        if store.changelog != partition.topic or (saved := store.partition(partition.partition)) is None:
            return RebuildReason(f"the snapshot does not have {partition}")
        info = self.topics[partition.topic]
        if reason := self._why_another_log(saved, partition, bounds):
            return RebuildReason(reason, last_good_copy=bool(saved.layers))
        if saved.offset < bounds.start:
            return RebuildReason(
                f"the snapshot is too old: it ends at offset {saved.offset} of {partition}, and the topic's records "
                f"before offset {bounds.start} have been deleted"
            )
        if stop < min(saved.offset, bounds.stable):
            return RebuildReason(
                f"the snapshot has {partition} up to offset {saved.offset}, beyond the commit {stop} of the group"
            )
        if not saved.layers:
            return Resumable()
        is_confirmed = info.real_id is not None and info.real_id == self.manifest.topics[partition.topic].id
        # An unclean leader election cuts a log, which then grows again under the same id.
        if (last := saved.last_record) and last.offset >= bounds.start:
            found = list(committed_records(self.source, Span(partition, last.offset, last.offset + 1)))
            if found and _as_last(found[0]) != last:
                reason = f"the record at offset {last.offset} of {partition} is not the one that the snapshot saw there"
                return RebuildReason(reason, last_good_copy=True)
            is_confirmed = is_confirmed or bool(found)
        unread = [Span(partition, saved.offset, bounds.stable)]
        if reason := health.why_removed_tombstones_are_unread(saved.current_at, info, self.source, unread, "snapshot"):
            return RebuildReason(f"the snapshot is too old, and may have missed tombstones: {reason}")
        return Resumable(unconfirmed=not is_confirmed)

    def _why_another_log(self, saved: SavedPartition, partition: TopicPartition, bounds: Bounds) -> str | None:
        if reason := why_another_cluster(self.manifest, self.source):
            return reason
        if health.differ(self.manifest.topics[partition.topic].id, self.topics[partition.topic].real_id):
            return f"topic {partition.topic} has been deleted and created again since the snapshot was taken"
        if saved.offset > bounds.end:
            return f"the snapshot has {partition} up to offset {saved.offset}, beyond the log end {bounds.end}"
        return None


def snapshot_in_use(source: LogSource, named: Snapshot | None, until: Until) -> Snapshot | None:
    snapshot = source.snapshot if isinstance(source, SnapshotLog) else named
    if snapshot and until:
        raise UsageError(
            "--until-offset and --until-time cannot be combined with --from-snapshot.",
            "To see an earlier state, choose an earlier snapshot with --snapshot ID.",
        )
    return snapshot


def has_saved_records(snapshot: Snapshot | None, store: str) -> bool:
    saved = snapshot.manifest.store(store) if snapshot else None
    return saved is not None and any(each.layers for each in saved.partitions)


def why_another_cluster(manifest: Manifest, source: LogSource) -> str | None:
    if health.differ(manifest.cluster_id, source.cluster_id()):
        return f"the snapshot was taken from cluster {manifest.cluster_id}, but this is cluster {source.cluster_id()}"
    return None


def why_too_little_kept(rule: SavedRule, store_format: StoreFormat, retention: Retention | None = None) -> str | None:
    """Why records that were folded under `rule` cannot make a store of this kind, and of this retention if given."""
    if store_format.has_versions and not rule.history:
        return "the snapshot has only each key's latest record, and a versioned store needs the earlier ones too"
    if rule.retention and retention and retention.period > (kept := rule.retention.period):
        return f"the snapshot lacks records that are older than {show_duration(kept)}, which the store would keep"
    return None


def last_record(source: LogSource, span: Span) -> LastRecord | None:
    for length in _LOOK_BACK:
        if records := list(committed_records(source, span._replace(start=max(span.start, span.stop - length)))):
            return _as_last(records[-1])
    return None


def _as_last(record: Record) -> LastRecord:
    return LastRecord(record[4], hashlib.sha256(pack_records([record]).data).hexdigest())
