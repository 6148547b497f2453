"""What compacted logs hold, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Literal, NamedTuple

from streamctl.errors import CheckFailedError
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed
from streamctl.model.units import counted, show_age, show_duration, show_size
from streamctl.operations.compaction.causes import Cause
from streamctl.operations.compaction.run import AGES, CompactionStats, PartitionStats
from streamctl.output.report import Age, Report, Row, Size, Table, Time, as_time
from streamctl.output.reports.metrics import compaction_metrics
from streamctl.serdes.builtin import KeyFormats, Shown

_FOR_SCRIPTS = (
    *("size", "oldest_tombstone", "markers", "garbage_ratio", "live_bytes", "garbage_bytes"),
    *("log_start", "stable_offset", "log_end", "cleaned_to", "skipped_offsets"),
)
_OPTIONAL = ("tombstones", "null_keys", "aborted", "open", "gaps", "oldest_superseded", "oldest_tombstone")
_BAR_WIDTH = 30


class TotalsRow(NamedTuple):
    """The counts of one topic. All but `topic` are also the document's own fields, for all topics together."""

    topic: str
    records: int
    live_keys: int
    superseded: int
    tombstones: int
    null_keys: int
    aborted: int
    open: int
    markers: int
    gaps: int
    garbage_ratio: float
    size: Size
    freeable_size: Size
    live_bytes: Size
    garbage_bytes: Size
    oldest_superseded: Age | None
    oldest_tombstone: Age | None


class PartitionRow(NamedTuple):
    topic: str
    partition: int
    records: int
    live_keys: int
    superseded: int
    tombstones: int
    null_keys: int
    aborted: int
    open: int
    markers: int
    gaps: int
    garbage_ratio: float
    size: Size
    freeable_size: Size
    live_bytes: Size
    garbage_bytes: Size
    oldest_superseded: Age | None
    oldest_tombstone: Age | None
    log_start: int
    stable_offset: int
    log_end: int
    cleaned_to: int | None
    skipped_offsets: int


class RewrittenKeyRow(NamedTuple):
    topic: str
    partition: int
    key: Shown
    window_start: Time | None
    records: int


class SegmentRow(NamedTuple):
    topic: str
    partition: int
    base_offset: int
    size: Size
    records: int
    max_timestamp: Time | None
    state: Literal["clean", "dirty", "active"]
    delete_horizon: Time | None


class AgeRow(NamedTuple):
    from_age: int
    to_age: int | None
    live: int
    garbage: int


class CauseRow(NamedTuple):
    topic: str
    partition: int
    cause: Cause
    records: int
    estimate: bool
    reason: str
    fix: str


def compaction_report(stats: CompactionStats, key_formats: KeyFormats, most_rewritten: int) -> Report:
    partitions = stats.partitions
    by_topic = {topic: list(found) for topic, found in groupby(partitions, lambda each: each.partition.topic)}
    in_title = ("topic",) if len(by_topic) == 1 else ()
    total, ages = _totals("", partitions, stats.at), list(_ages(partitions))
    causes = [
        CauseRow(*each.partition, held.cause, held.records, held.is_estimate, held.reason, held.fix)
        for each in partitions
        for held in each.holds
    ]
    tables = [
        Table.of(
            "partitions",
            PartitionRow,
            [_partition_row(each, stats.at) for each in partitions],
            f"Topic {next(iter(by_topic))}:" if in_title else "",
            for_scripts=(*_FOR_SCRIPTS, *in_title),
            optional=_OPTIONAL,
        ),
        Table.of(
            "topics",
            TotalsRow,
            [_totals(topic, found, stats.at) for topic, found in by_topic.items()],
            "By topic:",
            for_scripts=TotalsRow._fields if in_title else _FOR_SCRIPTS,
            optional=_OPTIONAL,
        ),
        Table.of(
            "most_rewritten",
            RewrittenKeyRow,
            _most_rewritten(partitions, key_formats, most_rewritten),
            "Most rewritten:",
            for_scripts=in_title,
            optional=("window_start",),
            decoded=("key",),
        ),
        Table.of(
            "segments",
            SegmentRow,
            _segments(partitions),
            "Segments:",
            for_scripts=in_title,
            optional=("delete_horizon",),
        ),
        Table.of("ages", AgeRow, ages, for_scripts=AgeRow._fields),
        Table.of("holds", CauseRow, causes, for_scripts=CauseRow._fields),
    ]
    closing = [*_histogram(ages), *_explanations(causes), *_summary(total)]
    hint = "The report gives the cause for each topic's garbage, and a fix."
    failure = CheckFailedError("\n".join(stats.problems), hint) if stats.problems else None
    facts = {"at": stats.at, "ok": not stats.problems, **_without_topic(total)}
    return Report("compaction", tables, facts, closing, stats.warnings, failure, compaction_metrics(stats))


def _totals(topic: str, partitions: Sequence[PartitionStats], at: int) -> TotalsRow:
    summaries = [each.summary for each in partitions]
    records = sum(each.records for each in summaries)
    return TotalsRow(
        topic=topic,
        records=records,
        live_keys=sum(each.live_keys for each in summaries),
        superseded=sum(each.superseded for each in summaries),
        tombstones=sum(each.tombstones for each in summaries),
        null_keys=sum(each.null_keys for each in summaries),
        aborted=sum(each.aborted for each in summaries),
        open=sum(each.open for each in summaries),
        markers=sum(each.markers for each in summaries),
        gaps=sum(each.gaps for each in partitions),
        garbage_ratio=round(sum(each.garbage for each in summaries) / max(records, 1), 4),
        size=Size(sum(each.size for each in summaries)),
        freeable_size=Size(sum(each.freeable_size for each in partitions)),
        live_bytes=Size(sum(each.live_bytes for each in summaries)),
        garbage_bytes=Size(sum(each.garbage_bytes for each in summaries)),
        oldest_superseded=_greatest_age([each.oldest_superseded for each in summaries], at),
        oldest_tombstone=_greatest_age([each.oldest_tombstone for each in summaries], at),
    )


def _greatest_age(times: Sequence[int | None], at: int) -> Age | None:
    return max((Age(max(at - time, 0)) for time in times if time is not None), default=None)


def _without_topic(totals: TotalsRow) -> Row:
    return {name: value for name, value in totals._asdict().items() if name != "topic"}


def _partition_row(stats: PartitionStats, at: int) -> PartitionRow:
    totals = _totals(stats.partition.topic, [stats], at)
    return PartitionRow(
        **totals._asdict(),
        partition=stats.partition.partition,
        log_start=stats.bounds.start,
        stable_offset=stats.bounds.stable,
        log_end=stats.bounds.end,
        cleaned_to=stats.cleaned_to,
        skipped_offsets=stats.skipped,
    )


def _most_rewritten(partitions: Sequence[PartitionStats], formats: KeyFormats, most: int) -> list[RewrittenKeyRow]:
    ranked = [(count, each, key) for each in partitions for key, count in each.summary.most_rewritten]
    ranked.sort(key=lambda found: -found[0])
    return [
        RewrittenKeyRow(*each.partition, *_key_and_window(each, key, formats), count)
        for count, each, key in ranked[:most]
    ]


def _key_and_window(stats: PartitionStats, key: bytes, formats: KeyFormats) -> tuple[Shown, Time | None]:
    serde = formats(stats.store.name if stats.store else None)
    store_formats = [FORMATS[kind] for kind in stats.store.possible_kinds if kind in FORMATS] if stats.store else []
    if len({store_format.shape for store_format in store_formats}) == 1:
        with suppress(MalformedError):
            entry = store_formats[0].logged_entries((key, None, 0, None, 0))[0]
            start = entry.details.get("window_start", entry.details.get("session_start"))
            return serde.show(entry.key), Time(start) if isinstance(start, int) else None
    return serde.show(key), None


def _segments(partitions: Sequence[PartitionStats]) -> Iterator[SegmentRow]:
    """Only a log directory shows the real segments."""
    for stats in partitions:
        segments = stats.summary.segments if stats.cleaned_to is not None else []
        for each in segments:
            horizons = [
                h.time for h in stats.summary.horizons if h.start < each.next_offset and h.stop > each.base_offset
            ]
            is_clean = each.base_offset < (stats.cleaned_to or 0)
            yield SegmentRow(
                *stats.partition,
                base_offset=each.base_offset,
                size=Size(each.size),
                records=each.records,
                max_timestamp=as_time(each.max_timestamp if each.max_timestamp >= 0 else None),
                state="active" if each is segments[-1] else "clean" if is_clean else "dirty",
                delete_horizon=as_time(min(horizons, default=None)),
            )


def _ages(partitions: Sequence[PartitionStats]) -> Iterator[AgeRow]:
    """The youngest first."""
    for index, (low, high) in enumerate(zip((0, *AGES), (*AGES, None), strict=True)):
        live = sum(each.summary.live_by_age[-1 - index] for each in partitions)
        yield AgeRow(low, high, live, sum(each.summary.garbage_by_age[-1 - index] for each in partitions))


def _histogram(ages: Sequence[AgeRow]) -> Iterator[str]:
    used = [index for index, each in enumerate(ages) if each.live + each.garbage]
    if not used:
        return
    most = max(each.live + each.garbage for each in ages)
    yield "Records by age (█ live, ░ garbage):"
    for low, high, live, garbage in ages[used[0] : used[-1] + 1]:
        label = f"under {show_duration(high)}" if high else f"over {show_duration(low)}"
        bar = "█" * -(-live * _BAR_WIDTH // most) + "░" * -(-garbage * _BAR_WIDTH // most)
        yield f"  {label:<10} {bar:<{_BAR_WIDTH + 1}} {live + garbage:,}"
    yield ""


def _explanations(causes: Sequence[CauseRow]) -> Iterator[str]:
    """Each cause is shown once for a topic, for the partition with the most records. Each fix is shown once."""
    fixes: set[str] = set()
    for topic, of_topic in groupby(causes, lambda each: each.topic):
        by_cause: dict[Cause, list[CauseRow]] = defaultdict(list)
        for row in of_topic:
            by_cause[row.cause].append(row)
        for rows in sorted(by_cause.values(), key=lambda rows: -sum(each.records for each in rows)):
            largest = max(rows, key=lambda each: each.records)
            amount = counted(sum(each.records for each in rows), "record")
            where = f"{topic}, partition{'s' * (len(rows) > 1)} {listed(each.partition for each in rows)}"
            yield f"{largest.cause}: {amount} in {where}{' (estimated)' if largest.estimate else ''}"
            yield f"  {f'In partition {largest.partition}: ' if len(rows) > 1 else ''}{largest.reason}"
            yield from [""] if largest.fix in fixes else [f"  fix: {largest.fix}", ""]
            fixes.add(largest.fix)


def _summary(total: TotalsRow) -> Iterator[str]:
    yield (
        f"In total {counted(total.records, 'record')}: {counted(total.live_keys, 'live key')} and "
        f"{counted(total.records - total.live_keys - total.open, 'garbage record')}. "
        f"Compaction could free about {show_size(total.freeable_size)} of {show_size(total.size)}."
    )
    if total.oldest_tombstone is not None:
        yield f"The oldest tombstone is {show_age(total.oldest_tombstone)} old."
