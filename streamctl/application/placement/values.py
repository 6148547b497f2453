"""A sample of a store's keys, what it shows, and what verify and doctor say of that."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, NamedTuple

from streamctl.cluster.partitioners import Partitioner
from streamctl.model.layout import StoreLayout

REMEDY: Final = (
    "Rebuilding the store does not help, because its changelog has the keys in their old partitions too. "
    "So does the input topic, which is why a reset alone helps only a store that is fed from a repartition topic. "
    "Where `streamctl rescale` cannot move the keys, copy the input to a new topic, or add repartition() before the "
    "store, and then reset the application."
)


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
    """The numbers of partitions that would explain the misplaced keys."""
    misplaced_keys: tuple[PlacedKey, ...] = ()
    """The sampled keys whose records now go to another partition."""
    may_be_of_an_input: bool = False
    """The result is undecided because a topic that the store may read still has those numbers of partitions."""

    @property
    def is_suspect(self) -> bool:
        return self.placement in (Placement.MISPLACED, Placement.UNDECIDED)


def explain_placement(store: StoreLayout, result: PlacementResult) -> str:
    """The sentences for a placement that is misplaced or undecided."""
    *others, last = result.earlier_counts
    then = f"{', '.join(map(str, others))} and {last}" if others else str(last)
    then += " partition" if result.earlier_counts == (1,) else " partitions"
    now = f"there are now {result.count}"
    if not store.partitions.settled:
        now += " or more (give the exact number as `partitions` in a --layout file: it decides where each key belongs)"
    if result.placement is Placement.MISPLACED and result.routing:
        return (
            f"Partitions were added after the store was filled. Keys lie where {result.routing.partitioner} put them "
            f"among {then}, and {now}. "
            "New records for those keys go to other tasks, which do not have the keys' rows."
        )
    doubt = "That could also be chance, or the store may not be partitioned by its key."
    if result.may_be_of_an_input:
        doubt = (
            "That is correct if the store's own input topic still has the smaller number of partitions. "
            "To find out, run again with --bootstrap-server and `--topology FILE`."
        )
    return f"Cannot tell whether partitions were added. The keys lie as if placed among {then}, and {now}. {doubt}"
