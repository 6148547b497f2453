"""Lists the tombstones of topics. They wait in scratch files, so that memory does not grow with them."""

import marshal
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamctl.application.topic_choice import ChosenTopic, TopicChoice, choose_topics
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.fold.summary import summarize
from streamctl.log.scan import read_remaining, skip_warnings
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.retention import FOREVER
from streamctl.model.summary import Summary, SummaryRule, Tombstone
from streamctl.model.topics import LogSource, Span, TopicInfo
from streamctl.model.units import now
from streamctl.operations.tombstones.removal import LaggingGroup, Schedule, lagging_groups, last_old_gap, read_commits
from streamctl.settings.topic_settings import with_settings
from streamctl.state.files import scratch_directory
from streamctl.workers.pool import run_jobs


@dataclass
class Counts:
    tombstones: int = 0
    with_older_values: int = 0
    rewritten: int = 0
    oldest: int | None = None
    """The timestamp of the oldest tombstone."""

    def add(self, block: list[Tombstone]) -> None:
        self.tombstones += len(block)
        self.with_older_values += sum(each.older_values > 0 for each in block)
        self.rewritten += sum(each.rewritten for each in block)
        times = [self.oldest, *(each.timestamp for each in block)]
        self.oldest = min((time for time in times if time is not None and time >= 0), default=None)


@dataclass(frozen=True)
class ListedPartition:
    topic: ChosenTopic
    span: Span
    counts: Counts
    schedule: Schedule
    spool: Path
    """The scratch file that holds the tombstones."""
    skipped: int = 0
    """Offsets that were deleted from the log's start during the read. `span` starts after them."""

    def tombstones(self) -> Iterator[Tombstone]:
        """The committed tombstones, in key order."""
        with self.spool.open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield from map(Tombstone._make, marshal.loads(file.read(size)))


@dataclass(frozen=True)
class TombstoneListing:
    now: int
    partitions: tuple[ListedPartition, ...]
    groups: tuple[LaggingGroup, ...]
    warnings: tuple[str, ...]


class _JobResult(NamedTuple):
    summary: Summary
    counts: Counts
    gap: int
    """The last missing offset that may have held a tombstone, or -1."""


@dataclass(frozen=True)
class _Job:
    span: Span
    stable: int
    spool: Path
    first_commit: int
    removable_before: int
    """Only a tombstone from before this time can have been compacted away."""

    @property
    def length(self) -> int:
        return self.span.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> tuple[Span, _JobResult]:
        return read_remaining(self.span, lambda span: self._read(span, job_context, report))

    def _read(self, span: Span, job_context: JobContext, report: Callable[[int], None]) -> _JobResult:
        counts = Counts()
        with self.spool.open("wb") as file:

            def keep(block: list[Tombstone]) -> None:
                counts.add(block)
                data = marshal.dumps(list(map(tuple, block)))
                file.write(len(data).to_bytes(8) + data)

            summary = summarize(span, SummaryRule(self.stable), job_context, report, keep)
        has_gaps = summary.records + summary.markers < span.length
        if not has_gaps or self.first_commit >= span.stop:
            return _JobResult(summary, counts, -1)
        return _JobResult(summary, counts, last_old_gap(job_context.source, span, self.removable_before))


@contextmanager
def list_tombstones(
    source: LogSource,
    choice: TopicChoice,
    *,
    topic_settings: Mapping[str, str] | None = None,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> Iterator[TombstoneListing]:
    """Reads the chosen topics. The listing's tombstones can be read only inside the `with` block."""
    chosen, started = choose_topics(source, choice), now()
    topics = {partition: topic for topic in chosen.topics for partition in topic.partitions}
    described = source.describe([topic.name for topic in chosen.topics])
    warnings = [*chosen.warnings, *_unchecked(source, described, are_given=bool(topic_settings))]
    described = {topic: with_settings(info, topic_settings or {}) for topic, info in described.items()}
    commits, bounds = read_commits(source, topics, warnings), source.bounds(list(topics))
    with scratch_directory(choice.scratch_dir) as scratch:
        work = []
        for number, partition in enumerate(topics):
            start, stable, end = bounds[partition]
            # If the setting is not known, a tombstone of any age may have gone.
            retention = described[partition.topic].tombstone_retention
            removable_before, first = (
                FOREVER if retention is None else started - retention,
                min(commits[partition].values(), default=end),
            )
            work.append(_Job(Span(partition, start, end), stable, Path(scratch, str(number)), first, removable_before))
        with closing(run_jobs(work, JobContext(source, scratch, memory), jobs, on_progress)) as ended:
            results = dict(ended)
        partitions, groups = [], list[LaggingGroup]()
        for index, job in enumerate(work):
            (span, (summary, counts, gap)), partition = results[index], job.span.partition
            schedule = Schedule(partition.topic, described[partition.topic], summary, job.stable, started)
            listed_partition = ListedPartition(
                topics[partition], span, counts, schedule, job.spool, span.start - job.span.start
            )
            partitions.append(listed_partition)
            groups += lagging_groups(span, commits[partition], gap, listed_partition.tombstones(), schedule)
        warnings += skip_warnings({each.span.partition: each.skipped for each in partitions})
        yield TombstoneListing(started, tuple(partitions), tuple(groups), tuple(warnings))


def _unchecked(source: LogSource, described: Mapping[str, TopicInfo], *, are_given: bool) -> Iterator[str]:
    if not source.lists_everything:
        yield "A log directory does not show consumer groups, so no group was checked for deletes that it may miss."
    elif not source.lists_every_group():
        yield (
            "The login may not describe the cluster, so ACLs may hide consumer groups. "
            "Hidden groups are neither seen nor checked for deletes that they may miss."
        )
    if unread := sorted(topic for topic, info in described.items() if not info.has_settings):
        yield f"The settings of {listed(unread, 3)} cannot be read, so " + (
            "the times of removal assume the values of --topic-setting, and Kafka's defaults for the other settings."
            if are_given
            else "only tombstones with a delete horizon have a time of removal, and any gap in the log counts as a "
            "removed tombstone. Give the settings with --topic-setting, as in --topic-setting cleanup.policy=compact."
        )
