"""How a broker's log cleaner sees a partition: the settings that steer it, and which segments it may clean.

The cleaner takes whole segments, up to the first that is active, has an open transaction or is too young. It runs when
the dirty share of those segments is large enough, or the oldest is overdue. Removing a tombstone takes two runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from streamctl.model.summary import SegmentSummary, Summary
from streamctl.model.topics import TopicInfo
from streamctl.settings.topic_settings import with_settings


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
    """True if the topic's own settings cannot be read."""
    compacts: bool
    """If the policy is not known, every topic but a repartition topic is taken to be compacted."""

    @classmethod
    def of(cls, topic: str, own: TopicInfo, given: Mapping[str, str]) -> Self:
        info = with_settings(own, given)
        return cls(
            policy=info.cleanup_policy,
            segment_ms=info.segment_ms,
            segment_bytes=info.segment_bytes,
            dirty_ratio=info.min_dirty_ratio,
            min_lag=info.min_compaction_lag,
            max_lag=info.max_compaction_lag,
            delete_retention=info.tombstone_retention,
            is_assumed=not own.has_settings,
            compacts=not topic.endswith("-repartition") if info.compacts is None else info.compacts,
        )


class CleanerView:
    """A partition's segments at the time `now`, in five groups that follow each other in the log."""

    def __init__(
        self, summary: Summary, stable_offset: int, settings: CleanerSettings, cleaned_to: int | None, now: int
    ) -> None:
        self.summary, self.settings, self.now = summary, settings, now
        self.is_estimate = cleaned_to is None or settings.is_assumed
        """Through a broker, segments are inferred from where its answers end."""
        closed = summary.segments[:-1]
        stable = list(takewhile(lambda each: each.next_offset <= stable_offset, closed))
        self.clean = list(takewhile(lambda each: self._is_clean(each, cleaned_to), stable))
        self.dirty = list(takewhile(self._is_old_enough, stable[len(self.clean) :]))
        self.too_young = stable[len(self.clean) + len(self.dirty) :]
        self.unstable = closed[len(stable) :]
        self.active = summary.segments[-1:]

    @property
    def dirty_ratio(self) -> float:
        """Needs a dirty segment."""
        return _size(self.dirty) / (_size(self.clean) + _size(self.dirty))

    def has_dirty_records_before(self, time: int) -> bool:
        return any(0 < each.first_timestamp < time for each in [*self.dirty, *self.too_young])

    @property
    def due_at(self) -> int | None:
        """When the last dirty segment became cleanable. None if the timestamps do not tell."""
        # A segment closed when the next one began. Record timestamps are all that tells when that was.
        closed_at = self.summary.segments[len(self.clean) + len(self.dirty)].first_timestamp
        return max(closed_at, self.dirty[-1].max_timestamp + (self.settings.min_lag or 0)) if closed_at > 0 else None

    def _is_clean(self, segment: SegmentSummary, cleaned_to: int | None) -> bool:
        """Without the cleaner's checkpoint, a segment counts as clean if cleaning would change nothing in it."""
        if segment.supersedes or segment.rejected:
            return False
        if cleaned_to is not None:
            return segment.next_offset <= cleaned_to
        return not segment.tombstones or any(
            each.start < segment.next_offset and each.stop > segment.base_offset for each in self.summary.horizons
        )

    def _is_old_enough(self, segment: SegmentSummary) -> bool:
        lag = self.settings.min_lag or 0
        return lag <= 0 or segment.max_timestamp <= self.now - lag


def _size(segments: Sequence[SegmentSummary]) -> int:
    return sum(each.size for each in segments)
