"""A sample of a store's keys, and what it shows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from streamctl.cluster.partitioners import Partitioner


class PlacedKey(NamedTuple):
    partition: int
    key: bytes
    """As the input record had it, without what the store adds."""


@dataclass
class KeySample:
    keys: set[PlacedKey] = field(default_factory=set)
    passed_over: Counter[int] = field(default_factory=Counter)
    """For each partition, how many more keys were looked at, and left out because they lie where they belong."""

    def add(self, partition: int, keys: Iterable[bytes]) -> None:
        self.keys.update(PlacedKey(partition, key) for key in keys)


class Routing(NamedTuple):
    """One way in which a store's keys may have got their partitions."""

    partitioner: Partitioner
    window_bytes: int = 0
    """After a windowed aggregation, a key ends in its window, which had no part in choosing the partition."""

    def hashed_part(self, key: bytes) -> bytes:
        return key[: -self.window_bytes or None]

    def partition(self, key: bytes, count: int) -> int:
        return self.partitioner.partition_of(self.hashed_part(key), count)


class Placement(StrEnum):
    BY_KEY = "by-key"
    """The keys lie in the tasks that get their records."""
    MISPLACED = "misplaced"
    """Keys lie where they belonged when there were fewer partitions."""
    NOT_BY_KEY = "not-by-key"
    """Where a key lies has nothing to do with its hash, so nothing says where it should."""
    UNDECIDED = "undecided"
    """The keys would lie so if partitions had been added, but they could also by chance."""


@dataclass(frozen=True)
class PlacementResult:
    placement: Placement
    count: int
    """The number of partitions now."""
    routing: Routing | None = None
    """Set for misplaced and undecided keys, if the sample proves it."""
    earlier_counts: tuple[int, ...] = ()
    """The numbers of partitions that would explain the strays."""
    strays: tuple[PlacedKey, ...] = ()
    """The sampled keys whose records now go to another partition."""
    may_be_of_an_input: bool = False
    """The result is undecided because a topic that the store may read still has those numbers of partitions."""

    @property
    def is_suspect(self) -> bool:
        return self.placement in (Placement.MISPLACED, Placement.UNDECIDED)
