"""Chooses how each changelog partition gets back to the point: not at all, by appending, or by being replaced."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from streamctl.fold.context import JobContext
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.progress import OnProgress
from streamctl.model.topics import Bounds, Span, TopicInfo, TopicPartition
from streamctl.operations.repair.differences import compare
from streamctl.operations.repair.values import Write, WriteMethod
from streamctl.operations.rollback.values import SavedLog
from streamctl.workers.pool import run_jobs
from streamctl.workers.resources import is_small_job


class _Difference(NamedTuple):
    records: int | None
    """None if they were not counted."""
    turns_time_back: bool = False


@dataclass(frozen=True)
class _CompareJob:
    saved: SavedLog
    logged: Span

    @property
    def length(self) -> int:
        return self.logged.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> _Difference:
        rule = self.saved.rule
        try:
            with compare(self.saved.source, self.logged, rule.fold_rule, job_context) as found:
                time = found.wanted.stream_time
                records = sum(1 for _ in found.changes(rule.expired_before(time)))
        except MalformedError:  # The log is that of another kind of store by now.
            return _Difference(None, turns_time_back=True)
        report(self.length)
        return _Difference(records, rule.key_time_at is not None and found.logged.stream_time > time)


@dataclass(frozen=True)
class ChangelogPlanner:
    bounds: Mapping[TopicPartition, Bounds]
    """Of the partitions that exist."""
    sizes: Mapping[TopicPartition, int]
    topics: Mapping[str, TopicInfo]
    same_topics: Collection[str]
    """Those that have not been deleted since the point."""
    half_replaced: Collection[TopicPartition]
    """By an unfinished repair or a rename, so that disks may be outdated even where the log is right."""

    def writes(self, logs: Sequence[SavedLog], context: JobContext, jobs: int, on_progress: OnProgress) -> list[Write]:
        """Even where the log is empty, the point is read now, so that damage shows before the first change."""
        logs = [each for each in logs if each.partition in self.half_replaced or not self._is_untouched(each)]
        work = [_CompareJob(each, self._span(each.partition)) for each in logs]
        is_small = is_small_job([self._size(logs)])
        with closing(run_jobs(work, context, 1 if is_small else jobs, on_progress)) as ended:
            found = {work[index].saved.partition: difference for index, difference in ended}
        return [write for each in logs if (write := self._write(each, found[each.partition]))]

    def _is_untouched(self, saved: SavedLog) -> bool:
        """Whether nothing was added to the log since the point, and nothing was ever deleted from its start."""
        bounds = self.bounds.get(saved.partition)
        is_same_log = bounds and saved.partition.topic in self.same_topics and bounds.end == saved.end
        return bool(bounds and is_same_log and bounds.start == 0)

    def _write(self, saved: SavedLog, difference: _Difference) -> Write | None:
        partition, bounds = saved.partition, self.bounds.get(saved.partition)
        is_same_log = bounds is not None and partition.topic in self.same_topics
        must_replace = difference.turns_time_back or partition in self.half_replaced
        if difference.records == 0 and not must_replace and bounds:
            return None
        appends = not must_replace and self._can_append(saved)
        # A disk may have rows of which the log has lost every record, and for which no tombstone is written.
        has_lost_records = bounds is not None and bounds.start > 0 and saved.rule.key_time_at is None
        return Write(
            *partition,
            WriteMethod.MATCH if appends else WriteMethod.REPLACE,
            saved.source,
            saved.store,
            records=difference.records if appends else None,
            size=self._size([saved]),
            outdates_disks=not (appends and is_same_log) or has_lost_records,
        )

    def _can_append(self, saved: SavedLog) -> bool:
        """No record removes a version or a duplicate, and Streams' restore garbles the rows of a grace buffer."""
        formats = [FORMATS[kind] for kind in saved.possible_kinds if kind in FORMATS]
        if saved.rule.history or any(each.restore_alters_rows for each in formats):
            return False
        if not any(each.expires for each in formats):
            return True
        return saved.rule.key_time_at is not None and bool(self.topics[saved.partition.topic].compacts)

    def _span(self, partition: TopicPartition) -> Span:
        start, stable, _ = self.bounds.get(partition, Bounds(0, 0, 0))
        return Span(partition, start, stable)

    def _size(self, logs: Collection[SavedLog]) -> int | None:
        """Of both sides. None where the login may not see the sizes of topics."""
        live = [self.sizes.get(each.partition) if self._span(each.partition).length else 0 for each in logs]
        return None if None in live else sum(filter(None, live)) + sum(each.size for each in logs)
