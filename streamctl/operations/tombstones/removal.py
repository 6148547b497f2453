"""The earliest time at which a broker can remove a tombstone."""

from bisect import bisect_right
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from streamctl.model.retention import FOREVER
from streamctl.model.summary import Summary, Tombstone
from streamctl.model.topics import TopicInfo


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
    """None if the topic's settings are unknown, or keep it for ever."""
    waits_for: Wait | None


@dataclass(frozen=True)
class Schedule:
    """Of one partition. Each time is a lower bound, while the settings stay and the key is not written again."""

    topic: str
    info: TopicInfo
    summary: Summary
    stable: int
    now: int

    def horizon(self, offset: int) -> int | None:
        horizons = self.summary.horizons
        index = bisect_right(horizons, offset, key=lambda each: each.start) - 1
        return horizons[index].time if index >= 0 and offset < horizons[index].stop else None

    def removal(self, tombstone: Tombstone) -> Removal:
        if self.topic.endswith("-repartition"):
            return Removal(self.now, Wait.PURGE)
        if self.info.compacts is None:
            return self._without_settings(tombstone)
        ways = [self._by_cleaner(tombstone)] if self.info.compacts else []
        ways += self._by_retention(tombstone) if self.info.deletes else []
        return min(ways, key=lambda way: (way.earliest is None, way.earliest), default=Removal(None, Wait.POLICY))

    def _without_settings(self, tombstone: Tombstone) -> Removal:
        if self.horizon(tombstone.offset) is not None:
            return self._by_cleaner(tombstone)
        return Removal(None, self._obstacle(tombstone))

    def _by_cleaner(self, tombstone: Tombstone) -> Removal:
        """One round of the cleaner sets a horizon, and one after that time drops it. A later record needs none."""
        if (horizon := self.horizon(tombstone.offset)) is not None:
            is_held = tombstone.is_last and horizon > self.now
            return Removal(horizon, Wait.HORIZON) if is_held else Removal(self.now, Wait.CLEANER)
        lag = self.info.min_compaction_lag or 0  # If it is not known, the time is still a lower bound.
        # Without a lag, the cleaner does not mind timestamps in the future.
        first_round = max(self.now, tombstone.timestamp + lag) if lag else self.now
        kept = self.info.tombstone_retention if tombstone.is_last else 0
        if kept == FOREVER:
            return Removal(None, Wait.HORIZON)
        waits_for = self._obstacle(tombstone) or (Wait.LAG if first_round > self.now else Wait.CLEANER)
        return Removal(None if kept is None else min(first_round + kept, FOREVER), waits_for)

    def _by_retention(self, tombstone: Tombstone) -> list[Removal]:
        ways = []
        if (age := self.info.retention) is not None and age < FOREVER:
            ways.append(Removal(min(max(self.now, tombstone.timestamp + age), FOREVER), Wait.AGE))
        if self.info.retention_bytes not in (None, FOREVER):
            ways.append(Removal(self.now, Wait.SIZE))
        return ways

    def _obstacle(self, tombstone: Tombstone) -> Wait | None:
        if tombstone.offset >= self.stable:
            return Wait.TRANSACTION
        return Wait.ROLL if tombstone.offset >= self.summary.segments[-1].base_offset else None
