"""Counts every partition of the chosen topics."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Final

from streamctl.application.internal_topics import looks_internal
from streamctl.application.topic_choice import TopicChoice, choose_topics
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.fold.summary import summarize
from streamctl.log.scan import read_remaining, skip_warnings
from streamctl.model.layout import StoreLayout
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.summary import Summary, SummaryRule
from streamctl.model.topics import Bounds, LogSource, Span, TopicPartition
from streamctl.model.units import MILLISECONDS, now, show_age
from streamctl.operations.compaction.causes import UncompactedRecords, find_causes
from streamctl.operations.compaction.cleaner import CleanerSettings, CleanerView
from streamctl.state.files import scratch_directory
from streamctl.workers.pool import run_jobs

AGES: Final = tuple(MILLISECONDS["m"] * each for each in (10, 60, 6 * 60, 1440, 7 * 1440, 30 * 1440, 365 * 1440))
"""Where one bucket of the histogram ends and the next begins."""

_RECORD_OVERHEAD = 8
"""About the bytes that a record takes beside its key and value."""


@dataclass(frozen=True, kw_only=True)
class CompactionRequest:
    choice: TopicChoice
    most_rewritten: int = 5
    max_garbage_ratio: float | None = None
    max_tombstone_age: int | None = None
    """In milliseconds."""
    topic_settings: Mapping[str, str] = field(default_factory=dict)
    """Settings to assume where a topic's own cannot be read, as in a log directory."""


@dataclass(frozen=True)
class PartitionStats:
    partition: TopicPartition
    store: StoreLayout | None
    bounds: Bounds
    summary: Summary
    settings: CleanerSettings
    cleaned_to: int | None
    """The cleaner's checkpoint, where it can be read."""
    holds: tuple[UncompactedRecords, ...]
    """Why the garbage is still in the log, by cause."""
    skipped: int = 0
    """Offsets that were deleted from the log's start during the count. `bounds` starts after them."""

    @property
    def gaps(self) -> int:
        """Offsets that hold nothing any more."""
        return self.bounds.end - self.bounds.start - self.summary.records - self.summary.markers

    @property
    def garbage_ratio(self) -> float:
        return self.summary.garbage / max(self.summary.records, 1)

    @property
    def freeable_size(self) -> int:
        """An estimate: the garbage's share of the stored bytes, which may be compressed."""
        summary = self.summary
        garbage = summary.garbage_bytes + _RECORD_OVERHEAD * summary.garbage
        kept = summary.live_bytes + summary.open_bytes + _RECORD_OVERHEAD * (summary.live_keys + summary.open)
        return summary.size * garbage // max(garbage + kept, 1)


@dataclass(frozen=True)
class CompactionStats:
    at: int
    """The time from which ages are counted."""
    partitions: tuple[PartitionStats, ...]
    problems: tuple[str, ...]
    """A sentence for each partition that exceeds a limit of the request."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Job:
    span: Span
    rule: SummaryRule

    @property
    def length(self) -> int:
        return self.span.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> tuple[Span, Summary]:
        return read_remaining(self.span, lambda span: summarize(span, self.rule, job_context, report))


def measure_compaction(
    source: LogSource,
    request: CompactionRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> CompactionStats:
    """Reads every record of the chosen topics, and counts live keys and garbage in each partition."""
    chosen, at = choose_topics(source, request.choice), now()
    described = source.describe([topic.name for topic in chosen.topics])
    settings = {name: CleanerSettings.of(name, info, request.topic_settings) for name, info in described.items()}
    stores = {partition: topic.store for topic in chosen.topics for partition in topic.partitions}
    bounds, limits = source.bounds(stores), sorted(at - age for age in AGES)
    work = [
        _Job(
            Span(each, bounds[each].start, bounds[each].end),
            SummaryRule(bounds[each].stable, limits, request.most_rewritten),
        )
        for each in stores
    ]
    with (
        scratch_directory(request.choice.scratch_dir) as scratch,
        closing(run_jobs(work, JobContext(source, scratch, memory), jobs, on_progress)) as ended,
    ):
        summaries = dict(ended)
    partitions = []
    for index, (partition, store) in enumerate(stores.items()):
        (span, summary), cleaned_to = summaries[index], source.cleaned_to(partition)
        start, stable, end = bounds[partition]
        found, own = Bounds(span.start, max(span.start, stable), end), settings[partition.topic]
        transaction = source.open_transaction(partition) if found.stable < found.end else None
        log = CleanerView(summary, found.stable, own, cleaned_to, at)
        causes = find_causes(log, found, transaction, is_internal=store is not None or looks_internal(partition.topic))
        partitions.append(PartitionStats(partition, store, found, summary, own, cleaned_to, causes, span.start - start))
    warnings = [*chosen.warnings, *skip_warnings({each.partition: each.skipped for each in partitions})]
    if assumed := [name for name, each in settings.items() if each.is_assumed]:
        outcome = (
            "the causes assume the values of --topic-setting, and Kafka's defaults for the other settings."
            if request.topic_settings
            else "the causes are incomplete, and assume that the topics are compacted. The counts are exact. "
            "Give the settings with --topic-setting, as in --topic-setting cleanup.policy=compact."
        )
        warnings.append(f"The settings of {listed(assumed, 3)} cannot be read, so {outcome}")
    problems = [text for each in partitions for text in _problems(each, request, at)]
    return CompactionStats(at, tuple(partitions), tuple(problems), tuple(warnings))


def _problems(stats: PartitionStats, request: CompactionRequest, at: int) -> Iterator[str]:
    """The limits skip an application's topics that are not compacted, since garbage is normal there."""
    if not (stats.settings.compacts or request.choice.topics):
        return
    if request.max_garbage_ratio is not None and stats.garbage_ratio > request.max_garbage_ratio:
        yield f"{stats.garbage_ratio:.1%} of the records of {stats.partition} are garbage."
    oldest = stats.summary.oldest_tombstone
    if request.max_tombstone_age is None or not stats.summary.tombstones:
        return
    if oldest is None:
        yield f"The tombstones of {stats.partition} have no timestamps, so their age cannot be checked."
    elif at - oldest > request.max_tombstone_age:
        yield f"{stats.partition} has a tombstone that is {show_age(at - oldest)} old, over --max-tombstone-age."
