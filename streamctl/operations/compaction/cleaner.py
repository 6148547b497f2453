"""What a broker's cleaner makes of a partition, and so what holds each piece of its garbage.

It cleans whole segments, up to the first that is active, holds an open transaction or is too young. It comes by when
the dirty share of those is large enough, or the oldest of them is overdue. A tombstone takes two visits.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple, Self

from streamctl.model.retention import FOREVER
from streamctl.model.summary import SegmentSummary, Summary
from streamctl.model.topics import Bounds, TopicInfo, Transaction
from streamctl.model.units import counted, show_age, show_duration, show_size, show_time
from streamctl.settings.topic_settings import with_settings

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
    cause: Cause
    records: int
    reason: str
    fix: str
    is_estimate: bool = False


@dataclass(frozen=True)
class CleanerSettings:
    """None where a setting is not known."""

    policy: str | None
    segment_ms: int | None
    segment_bytes: int | None
    dirty_ratio: float | None
    min_lag: int | None
    max_lag: int | None
    delete_retention: int | None
    is_assumed: bool
    """Whether the topic's own settings cannot be read."""
    compacts: bool
    """Taken to be so if the policy is not known, unless Streams made the topic for repartitioning."""

    @classmethod
    def of(cls, topic: str, own: TopicInfo, given: Mapping[str, str]) -> Self:
        info = with_settings(own, given)
        ratio = info.config.get("min.cleanable.dirty.ratio")
        return cls(
            info.config.get("cleanup.policy"),
            info.number("segment.ms"),
            info.number("segment.bytes"),
            None if ratio is None else float(ratio),
            info.min_compaction_lag,
            info.number("max.compaction.lag.ms"),
            info.tombstone_retention,
            is_assumed=not own.config,
            compacts=not topic.endswith("-repartition") if info.compacts is None else info.compacts,
        )


class Cleaner:
    def __init__(
        self, summary: Summary, bounds: Bounds, settings: CleanerSettings, cleaned_to: int | None, now: int
    ) -> None:
        self._summary, self._bounds, self._settings, self._now = summary, bounds, settings, now
        # Through a broker, segments are inferred from where its answers end.
        self._is_estimate = cleaned_to is None or settings.is_assumed
        closed = summary.segments[:-1]
        stable = list(takewhile(lambda each: each.next_offset <= bounds.stable, closed))
        self._clean = list(takewhile(lambda each: self._is_clean(each, cleaned_to), stable))
        self._dirty = list(takewhile(self._is_old_enough, stable[len(self._clean) :]))
        self._young = stable[len(self._clean) + len(self._dirty) :]
        self._unstable = closed[len(stable) :]

    def holds(self, transaction: Transaction | None, *, is_internal: bool) -> tuple[UncompactedRecords, ...]:
        """Each piece of garbage is counted once, under the first thing that would have to change.

        The policy of an internal topic is Streams' own choice, and changing it can lose records.
        """
        summary, settings = self._summary, self._settings
        if not settings.compacts:
            reason = f"cleanup.policy is {settings.policy or 'not compact'}, so only retention removes anything."
            fix = "If only the latest value of each key matters, set cleanup.policy=compact."
            fix = "None, for a repartition topic or a join. streamctl doctor checks the others." if is_internal else fix
            found = [UncompactedRecords(Cause.POLICY, summary.garbage, reason, fix)] if summary.garbage else []
            return (*found, *(hold._replace(records=0) for hold in self._transaction(transaction)))
        found = [
            *self._transaction(transaction),
            *self._active(),
            *self._too_young(),
            *self._not_cleaned(),
            *self._kept(),
        ]
        if summary.live_keys and summary.garbage <= _LITTLE_GARBAGE * summary.records:
            reason = f"The size is that of the live keys ({show_size(summary.live_bytes)}), which compaction keeps."
            fix = "Write tombstones for keys that are done with"
            fix += ", from the application." if is_internal else ", or expire them with cleanup.policy=compact,delete."
            found.append(UncompactedRecords(Cause.LIVE_KEYS, summary.live_keys, reason, fix))
        return tuple(sorted(found, key=lambda hold: -hold.records))

    def _transaction(self, transaction: Transaction | None) -> Iterator[UncompactedRecords]:
        _, stable, end = self._bounds
        if stable < end:
            owner = f" of {transaction}" if transaction else ""
            age = f", open for {show_age(self._now - at)}," if transaction and (at := transaction.started_at) else ""
            reason = f"A transaction{owner}{age} keeps the stable offset at {stable} of {end}. The cleaner stops there."
            fix = "End it. If it outlives its transaction.timeout.ms, see kafka-transactions find-hanging."
            yield UncompactedRecords(
                Cause.TRANSACTION, self._summary.held_by_transaction + _garbage(self._unstable), reason, fix
            )

    def _active(self) -> Iterator[UncompactedRecords]:
        settings, active = self._settings, self._summary.segments[-1:]
        if records := _garbage(active):
            is_sooner = 0 < (settings.max_lag or 0) < (settings.segment_ms or 0)
            name = "max.compaction.lag.ms" if is_sooner else "segment.ms"
            span = _shown(settings.max_lag if is_sooner else settings.segment_ms)
            size = _shown(settings.segment_bytes, show_size)
            reason = (
                f"The active segment is never cleaned. It has {show_size(active[0].size)}, and closes at segment.bytes "
                f"({size}), or at the first write that is {name} ({span}) after its first."
            )
            fix = f"Lower {name} or segment.bytes. With no further write, the segment stays open whatever they are."
            yield UncompactedRecords(Cause.ACTIVE_SEGMENT, records, reason, fix, self._is_estimate)

    def _too_young(self) -> Iterator[UncompactedRecords]:
        if records := _garbage(self._young):
            lag = self._settings.min_lag or 0
            reason = (
                f"min.compaction.lag.ms ({show_duration(lag)}) protects the log from offset "
                f"{self._young[0].base_offset} until {show_time(self._young[0].max_timestamp + lag)}."
            )
            fix = "Lower min.compaction.lag.ms, unless a versioned store or a consumer needs the history."
            yield UncompactedRecords(Cause.MIN_LAG, records, reason, fix, self._is_estimate)

    def _not_cleaned(self) -> Iterator[UncompactedRecords]:
        settings, dirty = self._settings, self._dirty
        if not (records := _garbage(dirty)):
            return
        if settings.dirty_ratio is None or settings.min_lag is None or settings.max_lag is None:
            reason = (
                "The cleaner has not been through these segments. Why not depends on min.cleanable.dirty.ratio, "
                "min.compaction.lag.ms and max.compaction.lag.ms, which are not all known."
            )
            fix = "Give the topic's settings with --topic-setting, or use a login with DescribeConfigs on the topic."
            yield UncompactedRecords(Cause.UNKNOWN_SETTINGS, records, reason, fix, self._is_estimate)
            return
        ratio = _size(dirty) / (_size(self._clean) + _size(dirty))
        is_overdue = any(0 < each.first_timestamp < self._now - settings.max_lag for each in [*dirty, *self._young])
        state = f"The dirty share is {ratio:.2f}, and min.cleanable.dirty.ratio is {settings.dirty_ratio:g}"
        if ratio <= settings.dirty_ratio and not is_overdue:
            lag = "is not set" if settings.max_lag == FOREVER else f"({show_duration(settings.max_lag)}) has not passed"
            fix = "Lower min.cleanable.dirty.ratio, or bound the wait with max.compaction.lag.ms."
            yield UncompactedRecords(
                Cause.DIRTY_RATIO, records, f"{state}. max.compaction.lag.ms {lag}.", fix, self._is_estimate
            )
            return
        state += ", and max.compaction.lag.ms has passed." if is_overdue else "."
        # A segment closed when the next one began. Record timestamps are all that tells when that was.
        closed_at = self._summary.segments[len(self._clean) + len(dirty)].first_timestamp
        due_at = max(closed_at, dirty[-1].max_timestamp + settings.min_lag)
        if closed_at > 0 and self._now - due_at > _STALLED_AFTER:
            reason = f"{state} The cleaner seems stalled: by timestamps, it was due {show_age(self._now - due_at)} ago."
            fix = "Read the broker's log-cleaner.log, and its metric uncleanable-partitions-count."
            yield UncompactedRecords(Cause.STALLED, records, reason, fix, is_estimate=True)
        else:
            fix = "None. If it is still so in some minutes, the cleaner is stalled or busy."
            yield UncompactedRecords(Cause.DUE, records, f"{state} The cleaner is due.", fix, self._is_estimate)

    def _kept(self) -> Iterator[UncompactedRecords]:
        if records := _garbage(self._clean):
            times = [each.time for each in self._summary.horizons]
            when = f" The first can go from {show_time(min(times))}." if times else ""
            life = self._settings.delete_retention
            end = " They are never removed." if life == FOREVER and not times else f"{when} That takes more writes."
            kept = counted(records, "tombstone")
            reason = f"The cleaner has kept {kept} for delete.retention.ms ({_shown(life)}).{end}"
            fix = "Lower delete.retention.ms, if every consumer and every copy of the state catches up within it."
            yield UncompactedRecords(Cause.DELETE_RETENTION, records, reason, fix, self._is_estimate)

    def _is_clean(self, segment: SegmentSummary, cleaned_to: int | None) -> bool:
        """Without the checkpoint: whether the segment shows nothing that a visit would have changed."""
        if segment.supersedes or segment.rejected:
            return False
        if cleaned_to is not None:
            return segment.next_offset <= cleaned_to
        horizons = self._summary.horizons
        return not segment.tombstones or any(
            each.start < segment.next_offset and each.stop > segment.base_offset for each in horizons
        )

    def _is_old_enough(self, segment: SegmentSummary) -> bool:
        lag = self._settings.min_lag or 0
        return lag <= 0 or segment.max_timestamp <= self._now - lag


def _shown(setting: int | None, show: Callable[[int], str] = show_duration) -> str:
    return "not known" if setting is None else show(setting) if 0 <= setting < FOREVER else "unlimited"


def _garbage(segments: Sequence[SegmentSummary]) -> int:
    return sum(each.supersedes + each.tombstones + each.rejected for each in segments)


def _size(segments: Sequence[SegmentSummary]) -> int:
    return sum(each.size for each in segments)
