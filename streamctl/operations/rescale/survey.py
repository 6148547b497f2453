"""Reads a changelog partition, and tests on every key each way in which the keys may have got their partitions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, repeat
from operator import itemgetter, ne
from typing import NamedTuple

from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import DamagedError
from streamctl.fold.context import JobContext, Watcher
from streamctl.fold.records import fold
from streamctl.fold.sorter import Sorter
from streamctl.formats.binary import MalformedError
from streamctl.formats.routing import KeyPart, subscriber_partition
from streamctl.model.topics import Record, Span
from streamctl.operations.repair.sources import UNWATCHED
from streamctl.operations.repair.spread import Route, live_blocks
from streamctl.snapshots.manifest import SavedRule

_ENOUGH_KEYS = 256
"""Of each partition, to work out how likely a fit is by chance."""
_MOST_LISTED = 20


class Theory(NamedTuple):
    """That the keys lie where a route put them among `old` partitions."""

    route: Route
    """With the count that the store is to have."""
    old: int
    is_mixed: bool = False
    """Some keys may be in their new partitions already."""

    def holds(self, hashed: Sequence[bytes], found: Sequence[int]) -> bool:
        partition_of, new = self.route.partitioner.partition_of, self.route.count
        if not self.is_mixed:
            return not any(map(ne, map(partition_of, hashed, repeat(self.old)), found))
        pairs = zip(hashed, found, strict=True)
        return all(at == partition_of(key, new) or at == partition_of(key, self.old) for key, at in pairs)

    def chance(self, partition: int) -> float:
        """That a key in this partition fits, though the theory is wrong."""
        return min((partition < self.old) / self.old + self.is_mixed / self.route.count, 1)


@dataclass
class Shares:
    """What a route does with the records, by new partition."""

    records: Counter[int] = field(default_factory=Counter)
    sizes: Counter[int] = field(default_factory=Counter)
    leaving: int = 0
    sample: dict[bytes, int] = field(default_factory=dict)
    """Some of the hashed keys, each with the partition that it was found in."""

    def add(self, hashed: Sequence[bytes], found: Sequence[int], targets: list[int], sizes: list[int]) -> None:
        self.records.update(targets)
        self.leaving += sum(map(ne, targets, found))
        totals: dict[int, int] = defaultdict(int)
        for target, size in zip(targets, sizes, strict=True):
            totals[target] += size
        self.sizes.update(totals)
        if len(self.sample) < _ENOUGH_KEYS:
            self.sample.update(islice(dict(zip(hashed, found, strict=True)).items(), _ENOUGH_KEYS))


class Survey(NamedTuple):
    records: int
    theories: frozenset[Theory]
    """Those that every key bears out."""
    shares: dict[Route, Shares]


@dataclass(frozen=True)
class SurveyJob:
    span: Span
    rule: SavedRule
    theories: frozenset[Theory]
    of_subscribers: bool
    """The partitions in question are those that the values of a subscription store name."""

    @property
    def length(self) -> int:
        return self.span.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Survey:
        count, theories, shares = 0, self.theories, defaultdict[Route, Shares](Shares)
        try:
            with fold([self.span], self.rule.fold_rule, job_context, Watcher(report, UNWATCHED.check)) as folded:
                for block in live_blocks(folded, self.rule):
                    block, found = self._located(block)
                    count += len(block)
                    theories = _test(theories, block, found, shares)
                    if not theories:
                        break
        except MalformedError as error:
            raise DamagedError(f"A record of {self.span.partition} does not fit its store: {error}.") from error
        return Survey(count, theories, dict(shares))

    def _located(self, block: list[Record]) -> tuple[list[Record], list[int]]:
        if not self.of_subscribers:
            return block, [self.span.partition.partition] * len(block)
        named = [(each, at) for each in block if (at := subscriber_partition(each[1] or b"")) is not None]
        return [each for each, _ in named], [at for _, at in named]


def theories_of(parts: Sequence[KeyPart], new: int, counts: Sequence[int], *, is_mixed: bool) -> frozenset[Theory]:
    routes = [Route(partitioner, part, new) for partitioner in Partitioner for part in parts]
    return frozenset(Theory(route, count, is_mixed) for route in routes for count in counts)


def _test(
    theories: frozenset[Theory], block: list[Record], found: list[int], shares: dict[Route, Shares]
) -> frozenset[Theory]:
    keys, sizes = list(map(itemgetter(0), block)), [len(each[0]) + len(each[1] or b"") for each in block]
    hashed = {part: part.of(keys) for part in {each.route.part for each in theories} if part.suits(keys)}
    left = frozenset(e for e in theories if e.route.part in hashed and e.holds(hashed[e.route.part], found))
    for route in {each.route for each in left}:
        targets = list(map(route.partitioner.partition_of, hashed[route.part], repeat(route.count)))
        shares[route].add(hashed[route.part], found, targets, sizes)
    return left


class Doubled(NamedTuple):
    total: int
    some: list[tuple[bytes, list[int]]]
    """Keys, as the producer hashed them, each with its partitions."""


def find_doubled(spans: Sequence[Span], rule: SavedRule, route: Route, context: JobContext, *, by_row: bool) -> Doubled:
    """The keys that have a row in an old partition, and a row or a tombstone in the new one, or a row in a third.

    With `by_row`, a key's windows or subscriptions may lie in different partitions.
    """
    half, count, some = JobContext(context.source, context.scratch, context.memory // 2), 0, []
    with Sorter[tuple[bytes, bytes, int, bool]](half.scratch, half.memory, latest_only=False) as sorter:
        for span in spans:
            with fold([span], rule.fold_rule, half, UNWATCHED) as folded:
                for block in live_blocks(folded, rule) if rule.key_time_at else folded.blocks:
                    pairs = zip(block, route.part.of([each[0] for each in block]), strict=True)
                    at = span.partition.partition
                    sorter.add(
                        [(e[0] if by_row else key, key, at, e[1] is not None or rule.history) for e, key in pairs]
                    )
        for _, group in groupby((each for block in sorter.blocks() for each in block), itemgetter(0)):
            entries = list(group)
            target = route.partitioner.partition_of(key := entries[0][1], route.count)
            if len(places := {at for _, _, at, is_live in entries if is_live or at == target}) > 1:
                count += 1
                some += [(key, sorted(places))] * (count <= _MOST_LISTED)
    return Doubled(count, some)
