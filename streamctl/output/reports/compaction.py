"""What compacted logs hold, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from streamctl.errors import CheckFailedError
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed
from streamctl.model.units import counted, show_age, show_duration, show_size
from streamctl.operations.compaction.causes import UncompactedRecords
from streamctl.operations.compaction.run import AGES, CompactionStats, PartitionStats
from streamctl.output.report import Age, Cell, Report, Row, Size, Table, Time, as_time
from streamctl.serdes.builtin import KeyFormats

_COUNTS = ("records", "live_keys", "superseded", "tombstones", "null_keys", "aborted", "open", "markers")
_TOTALS = (*_COUNTS, "gaps", "garbage_ratio", "size", "freeable_size", "live_bytes", "garbage_bytes")
_AGES = ("oldest_superseded", "oldest_tombstone")
_LOG = ("log_start", "stable_offset", "log_end", "cleaned_to", "skipped_offsets")
_HIDDEN = ("size", "oldest_tombstone", "markers", "garbage_ratio", "live_bytes", "garbage_bytes", *_LOG)
_OPTIONAL = ("tombstones", "null_keys", "aborted", "open", "gaps", *_AGES)
_HOLDS = ("topic", "partition", "cause", "records", "estimate", "reason", "fix")
_SEGMENTS = ("topic", "partition", "base_offset", "size", "records", "max_timestamp", "state", "delete_horizon")
_BAR = 30


def compaction_report(census: CompactionStats, key_format: KeyFormats, most_rewritten: int) -> Report:
    partitions = census.partitions
    by_topic = {topic: list(found) for topic, found in groupby(partitions, lambda each: each.partition.topic)}
    place = ("topic",) if len(by_topic) == 1 else ()
    columns = (*_TOTALS, *_AGES)
    topics = [{"topic": topic, **_totals(found, census.at)} for topic, found in by_topic.items()]
    holds = [_place(each) | _hold_cells(hold) for each in partitions for hold in each.holds]
    tables = [
        Table(
            "partitions",
            ("topic", "partition", *columns, *_LOG),
            [_partition_row(each, census.at) for each in partitions],
            f"Topic {next(iter(by_topic))}:" if place else "",
            (*_HIDDEN, *place),
            _OPTIONAL,
        ),
        Table("topics", ("topic", *columns), topics, "By topic:", ("topic", *columns) if place else _HIDDEN, _OPTIONAL),
        _rewritten(partitions, key_format, most_rewritten, place),
        Table("segments", _SEGMENTS, _segments(partitions), "Segments:", place, ("delete_horizon",)),
        Table(
            "ages",
            ("from_age", "to_age", "live", "garbage"),
            _ages(partitions),
            for_scripts=("from_age", "to_age", "live", "garbage"),
        ),
        Table("holds", _HOLDS, holds, for_scripts=_HOLDS),
    ]
    total = _totals(partitions, census.at)
    closing = [*_histogram(partitions), *_explanations(by_topic), _in_total(partitions)]
    if isinstance(age := total["oldest_tombstone"], Age):
        closing.append(f"The oldest tombstone is {show_age(age)} old.")
    failure = (
        CheckFailedError("\n".join(census.problems), "The report says what holds it.") if census.problems else None
    )
    facts = {"at": census.at, "ok": not census.problems, **total}
    return Report("compaction", tables, facts, closing, census.warnings, failure)


def _place(census: PartitionStats) -> dict[str, Cell]:
    return {"topic": census.partition.topic, "partition": census.partition.partition}


def _partition_row(census: PartitionStats, at: int) -> Row:
    log = (*census.bounds, census.cleaned_to, census.skipped)
    return _place(census) | _totals([census], at) | dict(zip(_LOG, log, strict=True))


def _totals(partitions: Sequence[PartitionStats], at: int) -> dict[str, Cell]:
    summaries = [each.summary for each in partitions]
    counts = {name: sum(getattr(each, name) for each in summaries) for name in _COUNTS}
    sizes = {
        name: Size(sum(getattr(each, name) for each in summaries)) for name in ("size", "live_bytes", "garbage_bytes")
    }
    oldest = {name: [time for each in summaries if (time := getattr(each, name)) is not None] for name in _AGES}
    return {
        **counts,
        **sizes,
        **{name: Age(max(at - min(times), 0)) if times else None for name, times in oldest.items()},
        "gaps": sum(each.gaps for each in partitions),
        "garbage_ratio": round(sum(each.garbage for each in summaries) / max(counts["records"], 1), 4),
        "freeable_size": Size(sum(each.freeable_size for each in partitions)),
    }


def _rewritten(partitions: Sequence[PartitionStats], key_format: KeyFormats, most: int, hidden: Sequence[str]) -> Table:
    ranked = [(count, each, key) for each in partitions for key, count in each.summary.most_rewritten]
    ranked.sort(key=lambda found: -found[0])
    rows = [_place(each) | _key_cells(each, key, key_format) | {"records": count} for count, each, key in ranked[:most]]
    columns = ("topic", "partition", "key", "window_start", "records")
    return Table("most_rewritten", columns, rows, "Most rewritten:", hidden, ("window_start",), ("key",))


def _key_cells(census: PartitionStats, key: bytes, formats: KeyFormats) -> dict[str, Cell]:
    key_format = formats(census.store.name if census.store else None)
    store_formats = [FORMATS[kind] for kind in census.store.possible_kinds if kind in FORMATS] if census.store else []
    try:
        if len({store_format.shape for store_format in store_formats}) == 1:
            entry = store_formats[0].logged_entries((key, None, 0, None, 0))[0]
            start = entry.details.get("window_start", entry.details.get("session_start"))
            return {"key": key_format.show(entry.key), "window_start": Time(start) if isinstance(start, int) else None}
    except MalformedError:
        pass
    return {"key": key_format.show(key)}


def _segments(partitions: Sequence[PartitionStats]) -> Iterator[Row]:
    """Only a log directory shows the real ones."""
    for census in partitions:
        segments = census.summary.segments if census.cleaned_to is not None else []
        for each in segments:
            horizons = [
                h.time for h in census.summary.horizons if h.start < each.next_offset and h.stop > each.base_offset
            ]
            is_clean = each.base_offset < (census.cleaned_to or 0)
            yield _place(census) | {
                "base_offset": each.base_offset,
                "size": Size(each.size),
                "records": each.records,
                "max_timestamp": as_time(each.max_timestamp if each.max_timestamp >= 0 else None),
                "state": "active" if each is segments[-1] else "clean" if is_clean else "dirty",
                "delete_horizon": as_time(min(horizons, default=None)),
            }


def _buckets(partitions: Sequence[PartitionStats]) -> list[tuple[int, int | None, int, int]]:
    """The youngest first."""
    limits = zip((0, *AGES), (*AGES, None), strict=True)
    return [
        (
            low,
            high,
            sum(each.summary.live_by_age[-1 - index] for each in partitions),
            sum(each.summary.garbage_by_age[-1 - index] for each in partitions),
        )
        for index, (low, high) in enumerate(limits)
    ]


def _ages(partitions: Sequence[PartitionStats]) -> Iterator[Row]:
    return (dict(zip(("from_age", "to_age", "live", "garbage"), each, strict=True)) for each in _buckets(partitions))


def _histogram(partitions: Sequence[PartitionStats]) -> Iterator[str]:
    buckets = _buckets(partitions)
    used = [index for index, (_, _, live, garbage) in enumerate(buckets) if live + garbage]
    if not used:
        return
    most = max(live + garbage for _, _, live, garbage in buckets)
    yield "Records by age (█ live, ░ garbage):"
    for low, high, live, garbage in buckets[used[0] : used[-1] + 1]:
        label = f"under {show_duration(high)}" if high else f"over {show_duration(low)}"
        bar = "█" * -(-live * _BAR // most) + "░" * -(-garbage * _BAR // most)
        yield f"  {label:<10} {bar:<{_BAR + 1}} {live + garbage:,}"
    yield ""


def _hold_cells(hold: UncompactedRecords) -> dict[str, Cell]:
    return {name: getattr(hold, name) for name in ("cause", "records", "reason", "fix")} | {
        "estimate": hold.is_estimate
    }


def _explanations(by_topic: dict[str, list[PartitionStats]]) -> Iterator[str]:
    """A cause is told once for a topic, in the words of the partition where it weighs most. A fix is told once."""
    fixes: set[str] = set()
    for topic, partitions in by_topic.items():
        causes: dict[str, list[tuple[UncompactedRecords, int]]] = defaultdict(list)
        for census in partitions:
            for hold in census.holds:
                causes[hold.cause].append((hold, census.partition.partition))
        for cause, found in sorted(causes.items(), key=lambda each: -sum(hold.records for hold, _ in each[1])):
            hold, number = max(found, key=lambda each: each[0].records)
            amount = counted(sum(each.records for each, _ in found), "record")
            where = f"{topic}, partition{'s' * (len(found) > 1)} {listed(each for _, each in found)}"
            yield f"{cause}: {amount} in {where}{' (estimated)' if hold.is_estimate else ''}"
            yield f"  {f'In partition {number}: ' if len(found) > 1 else ''}{hold.reason}"
            yield from [""] if hold.fix in fixes else [f"  fix: {hold.fix}", ""]
            fixes.add(hold.fix)


def _in_total(partitions: Sequence[PartitionStats]) -> str:
    summaries = [each.summary for each in partitions]
    records, live = sum(each.records for each in summaries), sum(each.live_keys for each in summaries)
    size, freeable = sum(each.size for each in summaries), sum(each.freeable_size for each in partitions)
    return (
        f"In total {counted(records, 'record')}: {counted(live, 'live key')} and "
        f"{sum(each.garbage for each in summaries):,} garbage. "
        f"Compaction could free about {show_size(freeable)} of {show_size(size)}."
    )
