"""Explains why the cleaner has not removed a partition's garbage, and what would let it."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from streamctl.model.retention import FOREVER
from streamctl.model.summary import SegmentSummary
from streamctl.model.topics import Bounds, Transaction
from streamctl.model.units import counted, show_age, show_duration, show_size, show_time
from streamctl.operations.compaction.cleaner import CleanerView

_STALLED_AFTER = 15 * 60_000
"""A working cleaner looks for dirty logs every 15 seconds."""
_LITTLE_GARBAGE = 0.1


class Cause(StrEnum):
    """Scripts rely on these names."""

    POLICY = "cleanup-policy"
    TRANSACTION = "open-transaction"
    ACTIVE_SEGMENT = "active-segment"
    MIN_LAG = "min-compaction-lag"
    DIRTY_RATIO = "dirty-ratio"
    DUE = "cleaner-due"
    STALLED = "cleaner-stalled"
    UNKNOWN_SETTINGS = "unknown-settings"
    DELETE_RETENTION = "delete-retention"
    LIVE_KEYS = "live-keys"


class UncompactedRecords(NamedTuple):
    """The records of a partition that stay in the log for one cause."""

    cause: Cause
    records: int
    reason: str
    fix: str
    is_estimate: bool = False


_Found = Iterator[UncompactedRecords]


def find_causes(
    log: CleanerView, bounds: Bounds, transaction: Transaction | None, *, is_internal: bool
) -> tuple[UncompactedRecords, ...]:
    """Each garbage record is counted once, under the first thing that would have to change.

    The policy of an internal topic is Streams' own choice. Changing it can lose records, so no fix suggests that.
    """
    blocked = _open_transaction(log, bounds, transaction)
    if not log.settings.compacts:
        return (*_not_compacted(log, is_internal), *(each._replace(records=0) for each in blocked))
    found = [
        *blocked,
        *_active_segment(log),
        *_too_young(log),
        *_not_cleaned(log),
        *_kept_tombstones(log),
        *_live_keys(log, is_internal),
    ]
    return tuple(sorted(found, key=lambda each: -each.records))


def _not_compacted(log: CleanerView, is_internal: bool) -> _Found:
    if records := log.summary.garbage:
        reason = f"cleanup.policy is {log.settings.policy or 'not compact'}, so only retention removes records."
        fix = (
            "A repartition topic or a join's changelog needs no change. To check the settings of the application's "
            "other changelogs, run `streamctl doctor`."
            if is_internal
            else "If only the latest value of each key matters, set cleanup.policy=compact."
        )
        yield UncompactedRecords(Cause.POLICY, records, reason, fix)


def _open_transaction(log: CleanerView, bounds: Bounds, transaction: Transaction | None) -> _Found:
    if bounds.stable < bounds.end:
        owner = f" of {transaction}" if transaction else ""
        age = f", open for {show_age(log.now - at)}," if transaction and (at := transaction.started_at) else ""
        reason = (
            f"A transaction{owner}{age} keeps the last stable offset at {bounds.stable} of {bounds.end}. "
            "The cleaner does not go past that offset."
        )
        fix = (
            "Have the producer commit or abort the transaction. If the transaction is older than the producer's "
            "transaction.timeout.ms, look for it with `kafka-transactions find-hanging`."
        )
        records = log.summary.held_by_transaction + _garbage(log.unstable)
        yield UncompactedRecords(Cause.TRANSACTION, records, reason, fix)


def _active_segment(log: CleanerView) -> _Found:
    settings = log.settings
    if records := _garbage(log.active):
        is_sooner = 0 < (settings.max_lag or 0) < (settings.segment_ms or 0)
        name, age = ("max.compaction.lag.ms", settings.max_lag) if is_sooner else ("segment.ms", settings.segment_ms)
        reason = (
            f"The cleaner never cleans the active segment, which now holds {show_size(log.active[0].size)}. The "
            f"segment rolls when it reaches segment.bytes ({_shown(settings.segment_bytes, show_size)}), or when a "
            f"record arrives more than {name} ({_shown(age)}) after the segment's first record."
        )
        fix = f"Lower {name} or segment.bytes. Even then, the segment rolls only when a new record is written."
        yield UncompactedRecords(Cause.ACTIVE_SEGMENT, records, reason, fix, log.is_estimate)


def _too_young(log: CleanerView) -> _Found:
    if records := _garbage(log.too_young):
        lag, first = log.settings.min_lag or 0, log.too_young[0]
        reason = (
            f"min.compaction.lag.ms ({show_duration(lag)}) keeps the cleaner from the records at offset "
            f"{first.base_offset} and later, until {show_time(first.max_timestamp + lag)}."
        )
        fix = "Lower min.compaction.lag.ms, unless a versioned store or a consumer needs the history."
        yield UncompactedRecords(Cause.MIN_LAG, records, reason, fix, log.is_estimate)


def _not_cleaned(log: CleanerView) -> _Found:
    settings = log.settings
    if not (records := _garbage(log.dirty)):
        return
    if settings.dirty_ratio is None or settings.min_lag is None or settings.max_lag is None:
        reason = (
            "The cleaner has not cleaned the segments with these records yet. The cause depends on "
            "min.cleanable.dirty.ratio, min.compaction.lag.ms and max.compaction.lag.ms, which are not all known."
        )
        fix = "Give the topic's settings with --topic-setting, or use a login with DescribeConfigs on the topic."
        yield UncompactedRecords(Cause.UNKNOWN_SETTINGS, records, reason, fix, log.is_estimate)
        return
    is_overdue = log.has_dirty_records_before(log.now - settings.max_lag)
    state = f"The log's dirty ratio is {log.dirty_ratio:.2f}, and min.cleanable.dirty.ratio is {settings.dirty_ratio:g}"
    if log.dirty_ratio <= settings.dirty_ratio and not is_overdue:
        lag = "is not set" if settings.max_lag == FOREVER else f"({show_duration(settings.max_lag)}) has not passed"
        reason = f"{state}, so the cleaner waits for more records. max.compaction.lag.ms {lag}."
        fix = "Lower min.cleanable.dirty.ratio, or limit the wait with max.compaction.lag.ms."
        yield UncompactedRecords(Cause.DIRTY_RATIO, records, reason, fix, log.is_estimate)
        return
    state += ". max.compaction.lag.ms has passed." if is_overdue else "."
    if log.due_at is not None and (delay := log.now - log.due_at) > _STALLED_AFTER:
        reason = f"{state} The cleaner seems stalled: by the records' timestamps, it was due {show_age(delay)} ago."
        fix = "Look for errors in the broker's log-cleaner.log, and check its metric uncleanable-partitions-count."
        yield UncompactedRecords(Cause.STALLED, records, reason, fix, is_estimate=True)
    else:
        fix = "Wait for the cleaner. If the records are still there in some minutes, the cleaner is stalled or busy."
        yield UncompactedRecords(Cause.DUE, records, f"{state} The cleaner is due to run.", fix, log.is_estimate)


def _kept_tombstones(log: CleanerView) -> _Found:
    if records := _garbage(log.clean):
        retention, times = log.settings.delete_retention, [each.time for each in log.summary.horizons]
        reason = f"The cleaner has kept {counted(records, 'tombstone')} for delete.retention.ms ({_shown(retention)})."
        if times:
            reason += f" The first tombstone can be removed from {show_time(min(times))}."
        if retention == FOREVER and not times:
            reason += " Tombstones are never removed from this topic."
        else:
            reason += " The cleaner returns to remove tombstones only after more records are written."
        fix = "Lower delete.retention.ms, if every consumer and every copy of the state catches up within that time."
        yield UncompactedRecords(Cause.DELETE_RETENTION, records, reason, fix, log.is_estimate)


def _live_keys(log: CleanerView, is_internal: bool) -> _Found:
    summary = log.summary
    if summary.live_keys and summary.garbage <= _LITTLE_GARBAGE * summary.records:
        reason = (
            f"There is little garbage. The live keys take {show_size(summary.live_bytes)}, and compaction keeps them."
        )
        fix = (
            "To shrink the topic, have the application delete the keys that it no longer needs."
            if is_internal
            else "To shrink the topic, write tombstones for the keys that are no longer needed, or let old keys expire "
            "with cleanup.policy=compact,delete."
        )
        yield UncompactedRecords(Cause.LIVE_KEYS, summary.live_keys, reason, fix)


def _shown(setting: int | None, show: Callable[[int], str] = show_duration) -> str:
    return "not known" if setting is None else show(setting) if 0 <= setting < FOREVER else "unlimited"


def _garbage(segments: Sequence[SegmentSummary]) -> int:
    return sum(each.supersedes + each.tombstones + each.rejected for each in segments)
