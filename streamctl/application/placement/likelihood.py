"""Tells keys that added partitions have left behind from keys that were never placed by their hash.

Nothing records how many partitions a topic once had. But a key that was placed then still lies where its hash
points under that count, and any other key does so only once in `count` times. So each explanation (a routing and
some earlier counts) is scored by a likelihood ratio, in bits, less the bits that it takes to pick that explanation
among all those tried. By Markov's inequality, chance reaches a score of b bits at most once in 2**b stores.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, combinations, compress, repeat
from math import log2, prod
from operator import eq, itemgetter
from typing import NamedTuple

from streamctl.application.placement.values import KeySample, PlacedKey, Placement, PlacementResult, Routing
from streamctl.cluster.partitioners import Partitioner

_PROOF_OF_HASHING = log2(10_000)
"""Against a store whose keys are not placed by their hash at all."""
_PROOF_OF_GROWTH = log2(1_000)
"""Against one whose keys are, but for some that a processor keeps for itself in any task."""
_OWN_KEYS = 0.02
"""The share of keys that an explanation expects to leave unexplained. Many more than that refute it."""

_PARTITIONER_SHARES = {Partitioner.MURMUR2: 0.7, Partitioner.CRC32: 0.2, Partitioner.FNV1A: 0.1}
_WINDOW_SHARES = {0: 0.8, 8: 0.1, 16: 0.1}
_MOST_GROWTHS = 6
_SEARCHED_KEYS = 128
_MOST_PARTITIONS = 4_096
_PARTITION, _KEY = itemgetter(0), itemgetter(1)


def decide_placement(sample: KeySample, count: int, *, may_be_more: bool = False) -> PlacementResult:
    """`may_be_more` if `count` is only the least number of partitions that there can be."""
    if count == 1 or not sample.keys:
        return PlacementResult(Placement.BY_KEY, count)
    trials = []
    for trial in _trials(sample, count):
        if not trial.misplaced and (
            trial.routing == Routing(Partitioner.MURMUR2) or trial.no_growth_score >= _PROOF_OF_HASHING
        ):
            return PlacementResult(Placement.BY_KEY, count)
        trials.append(trial)
    no_growth_score = max(trial.no_growth_score for trial in trials)
    plausible = [growth for trial in trials if trial.misplaced and (growth := trial.best_growth()).is_plausible]
    best = max(plausible, key=lambda growth: (growth.is_proven, growth.hashing), default=None)
    if any(not trial.misplaced and (best is None or trial.no_growth_score >= best.hashing) for trial in trials):
        return PlacementResult(Placement.BY_KEY, count)
    if best is None:
        return PlacementResult(
            Placement.BY_KEY if no_growth_score >= _PROOF_OF_HASHING else Placement.NOT_BY_KEY, count
        )
    if may_be_more and best.trial.fits_a_higher_count():
        return PlacementResult(Placement.BY_KEY, count)
    routing = best.trial.routing
    return PlacementResult(
        Placement.MISPLACED if best.is_proven else Placement.UNDECIDED,
        count,
        routing if best.hashing >= _PROOF_OF_HASHING else None,
        best.counts,
        tuple(sorted(each for each in sample.keys if routing.partition(each.key, count) != each.partition)),
    )


def _trials(sample: KeySample, count: int) -> Iterator["_Trial"]:
    """The most common routing first."""
    for size in _WINDOW_SHARES:
        if not size or all(_ends_in_times(key, size) for _, key in sample.keys):
            routings = [Routing(partitioner, size) for partitioner in _PARTITIONER_SHARES]
            keys = _hashed_parts(sample, routings[0])
            yield from (_Trial(routing, keys, sample.passed_over, count) for routing in routings)


def _hashed_parts(sample: KeySample, routing: Routing) -> list[PlacedKey]:
    """In order. Many windows of one key are one piece of evidence."""
    keys = sample.keys
    if routing.window_bytes:
        keys = {PlacedKey(partition, routing.hashed_part(key)) for partition, key in keys}
    return sorted(sorted(keys, key=_KEY), key=_PARTITION)  # Several times faster than comparing the pairs.


def _ends_in_times(key: bytes, size: int) -> bool:
    return len(key) > size and all(key[-end:].startswith(b"\0\0") for end in range(8, size + 1, 8))


class _Growth(NamedTuple):
    trial: "_Trial"
    counts: tuple[int, ...]
    hashing: float
    growth: float
    """The two scores that _PROOF_OF_HASHING and _PROOF_OF_GROWTH are for."""
    explains_all: bool

    @property
    def is_proven(self) -> bool:
        return self.hashing >= _PROOF_OF_HASHING and self.growth >= _PROOF_OF_GROWTH

    @property
    def is_plausible(self) -> bool:
        return self.explains_all or min(self.hashing, self.growth) > 0


@dataclass(frozen=True)
class _Trial:
    """The sample under one routing."""

    routing: Routing
    keys: list[PlacedKey]
    passed_over: Counter[int]
    count: int
    _fitting_by_count: dict[int, set[PlacedKey]] = field(default_factory=dict)

    @cached_property
    def misplaced(self) -> list[PlacedKey]:
        fitting = self._all_fitting([self.count])
        return [each for each in self.keys if each not in fitting]

    @cached_property
    def no_growth_score(self) -> float:
        """The score of the explanation that there have always been this many partitions."""
        return self._hashing_score([self.count])

    def best_growth(self) -> _Growth:
        counts = self._likeliest_counts()
        fitting = len(self._all_fitting(counts) - self._all_fitting([self.count]))
        # Right after the growth, no key has been placed under the present count. Trying both costs a bit.
        hashing = max(self._hashing_score(counts), self._hashing_score([*counts, self.count])) - 1 - self._cost(counts)
        growth = self._growth_score(counts, fitting, len(self.misplaced))
        return _Growth(self, counts, hashing, growth, fitting == len(self.misplaced))

    def fits_a_higher_count(self) -> bool:
        """Keys that were placed among 8 partitions also fit 4 and 2, as if the topic had grown from those."""
        keys = _evenly_spaced(self.keys, _SEARCHED_KEYS // 4)
        higher = range(self.count + 1, _MOST_PARTITIONS + 1)
        return any(len(self._fitting(keys, count)) >= 0.9 * len(keys) for count in higher)

    def _likeliest_counts(self) -> tuple[int, ...]:
        misplaced = _evenly_spaced(self.misplaced, _SEARCHED_KEYS)
        fitting = {count: self._fitting(misplaced, count) for count in range(1, self.count)}

        def score(counts: Sequence[int]) -> float:
            return self._growth_score(
                counts, len(set[PlacedKey]().union(*map(fitting.__getitem__, counts))), len(misplaced)
            )

        chosen: list[int] = []
        for _ in range(min(_MOST_GROWTHS, len(fitting))):
            chosen.append(max(sorted(fitting.keys() - chosen), key=lambda count: score([*chosen, count])))
        # A count that was chosen early may explain nothing that the later ones do not.
        return max((each for size in range(len(chosen)) for each in combinations(sorted(chosen), size + 1)), key=score)

    def _hashing_score(self, counts: Collection[int]) -> float:
        """Whatever put a key in its partition, its hash points there only by chance."""
        fitting = Counter(map(_PARTITION, self._all_fitting(counts)))
        share = _PARTITIONER_SHARES[self.routing.partitioner] * _WINDOW_SHARES[self.routing.window_bytes]
        return log2(share) + sum(
            _bits(fitting[partition], total, 1 - prod(1 - 1 / count for count in counts if count > partition))
            for partition, total in self._sampled.items()
        )

    def _growth_score(self, counts: Collection[int], fitting: int, misplaced: int) -> float:
        """A processor's own key may turn up in any task, so it is a further chance that it lies in an old one."""
        chance = sum(self._shares_below[count] / count for count in counts)
        return _bits(fitting, misplaced, min(chance, 1)) - self._cost(counts)

    def _cost(self, counts: Collection[int]) -> float:
        return len(counts) * log2(2 * self.count)

    @cached_property
    def _sampled(self) -> Counter[int]:
        return Counter(map(_PARTITION, self.keys))

    @cached_property
    def _shares_below(self) -> list[float]:
        """For each count, the share of the keys looked at that lie in its partitions."""
        seen = self._sampled + self.passed_over
        total = seen.total()
        return [below / total for below in accumulate((seen[each] for each in range(self.count)), initial=0)]

    def _all_fitting(self, counts: Collection[int]) -> set[PlacedKey]:
        known = self._fitting_by_count
        known.update({count: self._fitting(self.keys, count) for count in counts if count not in known})
        return set[PlacedKey]().union(*(known[count] for count in counts))

    def _fitting(self, keys: Sequence[PlacedKey], count: int) -> set[PlacedKey]:
        """`keys` are in order. One that lies beyond the last of `count` partitions need not be hashed."""
        within = keys[: bisect_left(keys, count, key=_PARTITION)]
        hashed = map(self.routing.partitioner.partition_of, map(_KEY, within), repeat(count))
        return set(compress(within, map(eq, hashed, map(_PARTITION, within))))


def _bits(fitting: int, total: int, chance: float) -> float:
    """How much likelier it is that so many keys fit because they must, than that each does by `chance`."""
    gain = fitting * log2(_OWN_KEYS + (1 - _OWN_KEYS) / chance) if fitting else 0
    return gain + (total - fitting) * log2(_OWN_KEYS)


def _evenly_spaced(keys: list[PlacedKey], most: int) -> list[PlacedKey]:
    return keys[:: -(-len(keys) // most)]
