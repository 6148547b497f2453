"""When a broker can remove a tombstone, and which consumer groups are so far behind that they may miss it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from streamctl.errors import DeniedError
from streamctl.log.scan import scan
from streamctl.model.names import listed
from streamctl.model.retention import FOREVER
from streamctl.model.summary import Summary, Tombstone
from streamctl.model.topics import LogSource, Span, TopicInfo, TopicPartition


class Wait(StrEnum):
    """What has to happen next for a tombstone to go."""

    TRANSACTION = "open-transaction"
    ROLL = "segment-roll"
    LAG = "min.compaction.lag.ms"
    CLEANER = "cleaner"
    HORIZON = "delete.retention.ms"
    AGE = "retention.ms"
    SIZE = "retention.bytes"
    PURGE = "purge"
    POLICY = "cleanup.policy"


class Removal(NamedTuple):
    earliest: int | None
    """None if the topic's settings are unknown, or keep the tombstone for ever."""
    waits_for: Wait | None


class _Settings(NamedTuple):
    """Those of `TopicInfo`, parsed once and not for each tombstone."""

    compacts: bool | None
    deletes: bool | None
    min_compaction_lag: int | None
    tombstone_retention: int | None
    retention: int | None
    retention_bytes: int | None


@dataclass(frozen=True)
class Schedule:
    """When one partition's tombstones can go: lower bounds, unless the settings change or a key is written again."""

    topic: str
    info: TopicInfo
    summary: Summary
    stable: int
    now: int

    def horizon(self, offset: int) -> int | None:
        if not (horizons := self.summary.horizons):
            return None
        index = bisect_right(horizons, offset, key=lambda each: each.start) - 1
        return horizons[index].time if index >= 0 and offset < horizons[index].stop else None

    @cached_property
    def _settings(self) -> _Settings:
        return _Settings._make(getattr(self.info, name) for name in _Settings._fields)

    def removal(self, tombstone: Tombstone) -> Removal:
        if self.topic.endswith("-repartition"):
            return Removal(self.now, Wait.PURGE)
        if self._settings.compacts is None:
            return self._without_settings(tombstone)
        removals = [self._by_cleaner(tombstone)] if self._settings.compacts else []
        if removals and not self._settings.deletes:
            return removals[0]
        removals += self._by_retention(tombstone) if self._settings.deletes else []
        return min(
            removals,
            key=lambda removal: (removal.earliest is None, removal.earliest),
            default=Removal(None, Wait.POLICY),
        )

    def _without_settings(self, tombstone: Tombstone) -> Removal:
        if self.horizon(tombstone.offset) is not None:
            return self._by_cleaner(tombstone)
        return Removal(None, self._obstacle(tombstone))

    def _by_cleaner(self, tombstone: Tombstone) -> Removal:
        """One cleaner run sets a delete horizon, and a later run drops the tombstone. A superseded one goes at once."""
        if (horizon := self.horizon(tombstone.offset)) is not None:
            is_held = tombstone.is_last and horizon > self.now
            return Removal(horizon, Wait.HORIZON) if is_held else Removal(self.now, Wait.CLEANER)
        lag = self._settings.min_compaction_lag or 0  # If it is not known, the time is still a lower bound.
        # Without a lag, the cleaner does not mind timestamps in the future.
        first_round = max(self.now, tombstone.timestamp + lag) if lag else self.now
        retention = self._settings.tombstone_retention if tombstone.is_last else 0
        if retention == FOREVER:
            return Removal(None, Wait.HORIZON)
        waits_for = self._obstacle(tombstone) or (Wait.LAG if first_round > self.now else Wait.CLEANER)
        return Removal(None if retention is None else min(first_round + retention, FOREVER), waits_for)

    def _by_retention(self, tombstone: Tombstone) -> list[Removal]:
        removals = []
        if (age := self._settings.retention) is not None and age < FOREVER:
            removals.append(Removal(min(max(self.now, tombstone.timestamp + age), FOREVER), Wait.AGE))
        if self._settings.retention_bytes not in (None, FOREVER):
            removals.append(Removal(self.now, Wait.SIZE))
        return removals

    def _obstacle(self, tombstone: Tombstone) -> Wait | None:
        if tombstone.offset >= self.stable:
            return Wait.TRANSACTION
        return Wait.ROLL if tombstone.offset >= self.summary.segments[-1].base_offset else None


@dataclass
class LaggingGroup:
    group: str
    partition: TopicPartition
    commit: int
    lag: int
    may_have_missed: bool
    """Records beyond its commit have been removed, and are old enough to have been tombstones."""
    at_risk: int = 0
    """Unread tombstones that are the last record of their key, and whose time is running or has run out."""
    read_by: int | None = None
    """When the first of those tombstones can be removed."""


def read_commits(
    source: LogSource, partitions: Collection[TopicPartition], warnings: list[str]
) -> dict[TopicPartition, dict[str, int]]:
    """Each group's commit, by partition. Leaves out commits of 0: a group that has read nothing can miss no delete."""
    commits: dict[TopicPartition, dict[str, int]] = defaultdict(dict)
    denied = []
    for group in source.group_ids():
        try:
            for partition, offset in source.commits(group).items():
                if partition in partitions and offset > 0:
                    commits[partition][group] = offset
        except DeniedError:
            denied.append(group)
    if denied:
        warnings.append(
            f"The login may not read the committed offsets of group {listed(denied, 3)}. Such groups were not checked "
            "for deletes that they may miss."
        )
    return commits


def last_old_gap(source: LogSource, span: Span, before: int) -> int:
    """The last missing offset that may have been written by the time `before`, or -1."""
    gap, expected, written_after = -1, span.start, -1
    for batch, _ in scan(source, span):
        if batch.base_offset > expected and written_after <= before:
            gap = batch.base_offset - 1
        first, expected = max(batch.base_offset, span.start), batch.next_offset
        if batch.count(first, expected) < expected - first and min(written_after, batch.max_timestamp) <= before:
            times = {offset: time for _, _, time, _, offset in batch.all_records(first, expected)}
            for offset in range(first, expected):
                written_after = times.get(offset, written_after)
                gap = offset if offset not in times and written_after <= before else gap
        written_after = written_after if batch.is_empty else batch.max_timestamp
    return gap


def lagging_groups(
    span: Span, commits: Mapping[str, int], gap: int, tombstones: Iterable[Tombstone], schedule: Schedule
) -> Iterator[LaggingGroup]:
    groups = [
        LaggingGroup(group, span.partition, commit, span.stop - commit, commit < span.start or commit <= gap)
        for group, commit in sorted(commits.items())
        if commit < span.stop
    ]
    oldest = min((each.commit for each in groups), default=span.stop)
    for tombstone in tombstones if groups else ():
        if tombstone.is_last and tombstone.offset >= oldest and (time := _deadline(tombstone, schedule)) is not None:
            for group in (each for each in groups if each.commit <= tombstone.offset):
                group.at_risk, group.read_by = group.at_risk + 1, min(group.read_by or time, time)
    return (each for each in groups if each.at_risk or each.may_have_missed)


def _deadline(tombstone: Tombstone, schedule: Schedule) -> int | None:
    """None for a tombstone that a healthy consumer may just not have reached yet."""
    earliest, waits_for = schedule.removal(tombstone)
    if earliest is None or waits_for is Wait.PURGE:  # An application purges only what it has read.
        return None
    allowed = schedule.info.tombstone_retention if schedule.info.compacts else schedule.info.retention
    is_overdue = allowed is not None and allowed < schedule.now - tombstone.timestamp
    is_expired = waits_for is Wait.AGE and earliest <= schedule.now
    return earliest if is_overdue or is_expired or schedule.horizon(tombstone.offset) is not None else None
