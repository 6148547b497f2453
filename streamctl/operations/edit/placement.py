"""The partition for a key that the changelog does not have."""

from collections.abc import Collection, Mapping
from functools import cached_property

from streamctl.cluster.partitioners import Partitioner

_LEAST_CERTAINTY = 1_000_000
"""A wrong partitioner may fit the keys by chance, but only once in so many times."""


class Placement:
    def __init__(self, keys: Mapping[int, Collection[bytes]]) -> None:
        """Takes some keys of every partition."""
        self._keys, self._count = keys, len(keys)

    def partition_of(self, key: bytes) -> int | None:
        """None unless the other keys prove a partitioner."""
        found = {0} if self._count == 1 else {each.partition_of(key, self._count) for each in self._partitioners}
        return found.pop() if len(found) == 1 else None

    @cached_property
    def _partitioners(self) -> list[Partitioner]:
        placed = [(key, number) for number, keys in self._keys.items() for key in keys if key]
        if self._count ** min(len(placed), 64) < _LEAST_CERTAINTY:
            return []
        return [each for each in Partitioner if all(each.partition_of(key, self._count) == n for key, n in placed)]
