"""The tombstones of topics, and the groups that may miss them."""

from collections.abc import Iterator
from itertools import chain, islice

from streamctl.model.names import listed
from streamctl.model.retention import FOREVER
from streamctl.model.summary import Tombstone
from streamctl.model.topics import TopicInfo
from streamctl.model.units import counted, show_age, show_duration
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder
from streamctl.operations.tombstones.listing import ListedPartition, TombstoneListing
from streamctl.output.report import Cell, Report, Row, Table, as_time
from streamctl.serdes.builtin import AUTO, HEX, KeyFormats, Serde

_TIMES = ("window_start", "session_start", "session_end", "record_time")
_DETAILS = ("primary_key", *_TIMES)
_TOMBSTONES = (
    *("topic", "partition", "offset", "key", *_DETAILS, "record_key", "timestamp", "age", "age_ms"),
    *("older_values", "rewritten", "delete_horizon", "earliest_removal", "waits_for"),
)
_HIDDEN = ("record_key", "timestamp", "age_ms", "delete_horizon")
_PARTITIONS = ("topic", "partition", "tombstones", "with_older_values", "rewritten", "oldest", "skipped_offsets")
_GROUPS = ("group", "topic", "partition", "commit", "lag", "at_risk", "read_by", "may_have_missed")
_SETTINGS = {
    "compact": (
        *("delete.retention.ms", "segment.ms", "segment.bytes", "min.cleanable.dirty.ratio"),
        *("min.compaction.lag.ms", "max.compaction.lag.ms"),
    ),
    "delete": ("retention.ms", "retention.bytes"),
}


def tombstones_report(listing: TombstoneListing, keys: KeyFormats, limit: int | None) -> Report:
    rows = islice(chain.from_iterable(_rows(each, keys) for each in listing.partitions), limit and min(limit, FOREVER))
    partitions: list[Row] = [
        each.span.partition._asdict()
        | vars(each.counts)
        | {"oldest": as_time(each.counts.oldest), "skipped_offsets": each.skipped}
        for each in listing.partitions
    ]
    groups: list[Row] = [
        vars(each) | each.partition._asdict() | {"read_by": as_time(each.read_by)} for each in listing.groups
    ]
    topics = {each.topic.name: each.schedule.info for each in listing.partitions if each.counts.tombstones}
    settings = {topic: _settings(info) for topic, info in topics.items() if info.config}
    setting_rows: list[Row] = [
        {"topic": topic, "setting": name, "value": value}
        for topic in settings
        for name, value in settings[topic].items()
    ]
    hidden = (*_HIDDEN, *(["topic"] if len({each.topic.name for each in listing.partitions}) == 1 else []))
    tables = [
        Table("tombstones", _TOMBSTONES, rows, "", hidden, _DETAILS, decoded=("key", "primary_key", "record_key")),
        Table("partitions", _PARTITIONS, partitions, for_scripts=("skipped_offsets",)),
        Table("groups", _GROUPS, groups, "Groups that may miss a delete:"),
        Table("settings", ("topic", "setting", "value"), setting_rows, for_scripts=("topic", "setting", "value")),
    ]
    total = sum(each.counts.tombstones for each in listing.partitions)
    closing = [*_told_settings(settings), _summary(listing, total, limit)]
    return Report("tombstones", tables, {"now": listing.now, "count": total}, closing, listing.warnings)


def _rows(partition: ListedPartition, formats: KeyFormats) -> Iterator[Row]:
    keys = formats(partition.topic.store.name if partition.topic.store else None)
    schedule, decoder = partition.schedule, ChangelogKeyDecoder.of_topic(partition.topic.name, partition.topic.store)
    for each in partition.tombstones():
        earliest, waits_for = schedule.removal(each)
        age = schedule.now - each.timestamp if each.timestamp >= 0 else None
        yield {
            "topic": partition.topic.name,
            "partition": partition.span.partition.partition,
            "offset": each.offset,
            **_key_cells(each, decoder, keys),
            "timestamp": None if age is None else as_time(each.timestamp),
            "age": None if age is None else show_age(age),
            "age_ms": age,
            "older_values": each.older_values,
            "rewritten": each.rewritten,
            "delete_horizon": as_time(schedule.horizon(each.offset)),
            "earliest_removal": as_time(earliest),
            "waits_for": waits_for,
        }


def _key_cells(tombstone: Tombstone, decoder: ChangelogKeyDecoder, keys: Serde) -> dict[str, Cell]:
    decoded = decoder.decode(tombstone.key)
    if decoded is None or decoded.entry.key == tombstone.key:
        return {"key": keys.show(tombstone.key)}
    cells: dict[str, Cell] = {"key": keys.show(decoded.entry.key), "record_key": HEX.show(tombstone.key)}
    for name, detail in {**decoded.entry.details, "record_time": decoded.entry.timestamp or None}.items():
        if isinstance(detail, bytes):
            cells[name] = AUTO.show(detail)
        elif isinstance(detail, int) and name in _TIMES:
            cells[name] = as_time(detail)
    return cells


def _settings(info: TopicInfo) -> dict[str, str]:
    names = [name for policy in sorted(info.policies) for name in _SETTINGS.get(policy, ())]
    return {name: info.config[name] for name in ("cleanup.policy", *names) if name in info.config}


def _told_settings(settings: dict[str, dict[str, str]]) -> Iterator[str]:
    """Topics with the same settings are told once."""
    texts = {
        topic: ", ".join(f"{name}={_setting(name, each[name])}" for name in each) for topic, each in settings.items()
    }
    for text in dict.fromkeys(texts.values()):
        yield f"Settings of {listed((topic for topic in texts if texts[topic] == text), 3)}:"
        yield f"  {text}"


def _setting(name: str, value: str) -> str:
    if not name.endswith(".ms"):
        return value
    return show_duration(int(value)) if 0 <= int(value) < FOREVER else "unlimited"


def _summary(listing: TombstoneListing, total: int, limit: int | None) -> str:
    older = sum(each.counts.with_older_values for each in listing.partitions)
    text = f"{counted(total, 'tombstone')} in {counted(len(listing.partitions), 'partition')}"
    text += f", {older:,} with older values still readable." if total else "."
    return text + (f" --limit shows {limit:,}." if limit is not None and limit < total else "")
