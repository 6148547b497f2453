"""How a store's rows and bytes are spread."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from streamctl.model.query import Query
from streamctl.state.directory import size_of
from streamctl.stores.query import FoundEntry, StoreView, TaskStore

_LARGEST = 5


@dataclass
class DatabaseStatistics:
    part: TaskStore
    segment: int | None
    disk_size: int
    rows: int = 0
    key_bytes: int = 0
    value_bytes: int = 0


@dataclass(frozen=True)
class Statistics:
    databases: list[DatabaseStatistics]
    row_skew: float | None
    """The fullest partition over the average one: 1.0 is even."""
    byte_skew: float | None
    largest_keys: list[FoundEntry]
    largest_values: list[FoundEntry]


class _Largest:
    def __init__(self, size_of_entry: Callable[[FoundEntry], int]) -> None:
        self._size_of = size_of_entry
        self._heap: list[tuple[int, int, FoundEntry]] = []
        self._seen = 0

    def offer(self, found: FoundEntry) -> None:
        self._seen += 1
        push = heapq.heappush if len(self._heap) < _LARGEST else heapq.heappushpop
        push(self._heap, (self._size_of(found), -self._seen, found))

    def ranking(self) -> list[FoundEntry]:
        return [found for _, _, found in sorted(self._heap, reverse=True)]


def measure(view: StoreView, *queries: Query) -> Statistics:
    databases = {
        (id(part), segment): DatabaseStatistics(part, segment, size_of(path))
        for part in view.parts
        for segment, path in part.databases
    }
    keys, values = (
        _Largest(lambda each: len(each.entry.key)),
        _Largest(lambda each: len(each.entry.value or b"")),
    )
    for found in (
        each for query in queries for each in view.entries(replace(query, history=view.store_format.has_versions))
    ):
        database = databases[id(found.part), found.segment]
        database.rows += 1
        database.key_bytes += len(found.entry.key)
        database.value_bytes += len(found.entry.value or b"")
        keys.offer(found)
        values.offer(found)
    rows: Counter[int] = Counter()
    sizes: Counter[int] = Counter()
    for (part, _), database in databases.items():
        rows[part] += database.rows
        sizes[part] += database.key_bytes + database.value_bytes
    return Statistics(
        list(databases.values()),
        _skew(rows, len(view.parts)),
        _skew(sizes, len(view.parts)),
        keys.ranking(),
        values.ranking(),
    )


def _skew(amounts: Counter[int], partitions: int) -> float | None:
    return round(max(amounts.values()) * partitions / amounts.total(), 2) if amounts.total() else None
