"""The tombstones of topics, and the groups that may miss them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from streamctl.model.names import listed
from streamctl.model.query import Entry
from streamctl.model.retention import FOREVER
from streamctl.model.topics import TopicInfo
from streamctl.model.units import counted, show_age, show_duration
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.tombstones.listing import ListedPartition, TombstoneListing
from streamctl.operations.tombstones.removal import Wait
from streamctl.output.blocks import BlockRows
from streamctl.output.report import Report, Table, Time, as_time
from streamctl.serdes.builtin import AUTO, HEX, KeyFormats, Shown

_OPTIONAL = ("primary_key", "window_start", "session_start", "session_end", "record_time")
_FOR_SCRIPTS = ("record_key", "timestamp", "age_ms", "delete_horizon")
_SETTINGS = {
    "compact": (
        *("delete.retention.ms", "segment.ms", "segment.bytes", "min.cleanable.dirty.ratio"),
        *("min.compaction.lag.ms", "max.compaction.lag.ms"),
    ),
    "delete": ("retention.ms", "retention.bytes"),
}


class TombstoneRow(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: Shown
    primary_key: Shown | None
    window_start: Time | None
    session_start: Time | None
    session_end: Time | None
    record_time: Time | None
    record_key: Shown | None
    timestamp: Time | None
    age: str | None
    age_ms: int | None
    older_values: int
    rewritten: bool
    delete_horizon: Time | None
    earliest_removal: Time | None
    waits_for: Wait | None


class PartitionRow(NamedTuple):
    topic: str
    partition: int
    tombstones: int
    with_older_values: int
    rewritten: int
    oldest: Time | None
    skipped_offsets: int


class GroupRow(NamedTuple):
    group: str
    topic: str
    partition: int
    commit: int
    lag: int
    at_risk: int
    read_by: Time | None
    may_have_missed: bool


class SettingRow(NamedTuple):
    topic: str
    setting: str
    value: str


def tombstones_report(listing: TombstoneListing, keys: KeyFormats, limit: int | None) -> Report:
    rows = islice(chain.from_iterable(_rows(each, keys) for each in listing.partitions), limit and min(limit, FOREVER))
    groups = [
        GroupRow(
            each.group,
            *each.partition,
            each.commit,
            each.lag,
            each.at_risk,
            as_time(each.read_by),
            each.may_have_missed,
        )
        for each in listing.groups
    ]
    topics = {each.topic.name: each.schedule.info for each in listing.partitions if each.counts.tombstones}
    settings = {topic: _settings(info) for topic, info in topics.items() if info.has_settings}
    setting_rows = [SettingRow(topic, *setting) for topic in settings for setting in settings[topic].items()]
    has_one_topic = len({each.topic.name for each in listing.partitions}) == 1
    tables = [
        Table(
            "tombstones",
            TombstoneRow._fields,
            BlockRows.of(TombstoneRow._fields, rows),
            for_scripts=(*_FOR_SCRIPTS, "topic") if has_one_topic else _FOR_SCRIPTS,
            optional=_OPTIONAL,
            decoded=("key", "primary_key", "record_key"),
        ),
        Table.of("partitions", PartitionRow, map(_partition_row, listing.partitions), for_scripts=("skipped_offsets",)),
        Table.of("groups", GroupRow, groups, "Groups that may miss a delete:"),
        Table.of("settings", SettingRow, setting_rows, for_scripts=SettingRow._fields),
    ]
    total = sum(each.counts.tombstones for each in listing.partitions)
    closing = [*_settings_lines(settings), _summary(listing, total, limit)]
    return Report("tombstones", tables, {"now": listing.now, "count": total}, closing, listing.warnings)


def _partition_row(each: ListedPartition) -> PartitionRow:
    counts, oldest = each.counts, as_time(each.counts.oldest)
    return PartitionRow(
        *each.span.partition, counts.tombstones, counts.with_older_values, counts.rewritten, oldest, each.skipped
    )


def _rows(partition: ListedPartition, formats: KeyFormats) -> Iterator[TombstoneRow]:
    serde = formats(partition.topic.store.name if partition.topic.store else None)
    schedule, decoder = partition.schedule, ChangelogKeyDecoder.of_topic(partition.topic.name, partition.topic.store)
    for each in partition.tombstones():
        earliest, waits_for = schedule.removal(each)
        age = schedule.now - each.timestamp if each.timestamp >= 0 else None
        entry = decoded.entry if (decoded := decoder.decode(each.key)) else Entry(each.key, None)
        primary_key = entry.details.get("primary_key")
        yield TombstoneRow(
            topic=partition.topic.name,
            partition=partition.span.partition.partition,
            offset=each.offset,
            key=serde.show(entry.key),
            primary_key=AUTO.show(primary_key) if isinstance(primary_key, bytes) else None,
            window_start=_time_in(entry, "window_start"),
            session_start=_time_in(entry, "session_start"),
            session_end=_time_in(entry, "session_end"),
            record_time=as_time(entry.timestamp or None),
            record_key=None if entry.key == each.key else HEX.show(each.key),
            timestamp=None if age is None else as_time(each.timestamp),
            age=None if age is None else _age_in_words(age // 1000),
            age_ms=age,
            older_values=each.older_values,
            rewritten=each.rewritten,
            delete_horizon=as_time(schedule.horizon(each.offset)),
            earliest_removal=as_time(earliest),
            waits_for=waits_for,
        )


@lru_cache(maxsize=4096)
def _age_in_words(seconds: int) -> str:
    return show_age(seconds * 1000)


def _time_in(entry: Entry, detail: str) -> Time | None:
    return Time(time) if isinstance(time := entry.details.get(detail), int) else None


def _settings(info: TopicInfo) -> dict[str, str]:
    names = [name for policy in sorted(info.policies) for name in _SETTINGS.get(policy, ())]
    return {name: info.config[name] for name in ("cleanup.policy", *names) if name in info.config}


def _settings_lines(settings: dict[str, dict[str, str]]) -> Iterator[str]:
    """Topics with the same settings share one line."""
    texts = {
        topic: ", ".join(f"{name}={_shown_setting(name, each[name])}" for name in each)
        for topic, each in settings.items()
    }
    for text in dict.fromkeys(texts.values()):
        yield f"Settings of {listed((topic for topic in texts if texts[topic] == text), 3)}:"
        yield f"  {text}"


def _shown_setting(name: str, value: str) -> str:
    if not name.endswith(".ms"):
        return value
    return show_duration(int(value)) if 0 <= int(value) < FOREVER else "unlimited"


def _summary(listing: TombstoneListing, total: int, limit: int | None) -> str:
    older = sum(each.counts.with_older_values for each in listing.partitions)
    text = f"{counted(total, 'tombstone')} in {counted(len(listing.partitions), 'partition')}"
    text += f", {older:,} with older values still readable." if total else "."
    return text + (f" --limit cuts the list to {limit:,}." if limit is not None and limit < total else "")
