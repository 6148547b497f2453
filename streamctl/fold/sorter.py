"""An external merge sort."""

import heapq
import marshal
import os
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from streamctl.model.topics import payload_size

Item = TypeVar("Item", bound=tuple[Any, ...])

_KEY = itemgetter(0)
_OVERHEAD = 300
"""What CPython spends on an item beyond its bytes: the tuple, its members and its slot in a table."""
_BLOCK_SIZE = 512 << 10


class Sorter(Generic[Item]):
    """Sorts tuples that start with a key and a value. Those with equal keys keep their order of arrival.

    Whatever exceeds `memory` goes to one unnamed file in `scratch`, which no crash can leave behind.
    """

    def __init__(self, scratch: Path, memory: int, *, latest_only: bool) -> None:
        self._memory = memory
        self._latest_only = latest_only
        self._latest: dict[bytes, Item] = {}
        self._all: list[Item] = []
        self._size = 0
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._runs: list[list[tuple[int, int]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, items: list[Item]) -> None:
        if self._latest_only:
            self._latest.update(zip(map(_KEY, items), items, strict=True))
        else:
            self._all += items
        self._size += _size_of(items)
        if self._size > self._memory:
            # The running total also counts items that have since been replaced.
            self._size = _size_of(self._all or list(self._latest.values()))
            if self._size > self._memory // 2:
                self._spill()

    def blocks(self) -> Iterator[list[Item]]:
        if not self._runs:
            return _in_blocks(self._take_sorted())
        self._spill()
        self._file.flush()
        merged = heapq.merge(*map(self._read_run, self._runs), key=_KEY)
        return _in_blocks(_last_of_each_key(merged) if self._latest_only else merged)

    def _take_sorted(self) -> list[Item]:
        items = sorted(self._all or self._latest.values(), key=_KEY)
        self._latest, self._all, self._size = {}, [], 0
        return items

    def _spill(self) -> None:
        blocks = _in_blocks(self._take_sorted())
        self._runs.append([(self._file.tell(), self._file.write(marshal.dumps(block))) for block in blocks])

    def _read_run(self, run: list[tuple[int, int]]) -> Iterator[Item]:
        blocks = (marshal.loads(os.pread(self._file.fileno(), size, position)) for position, size in run)
        return cast(Iterator[Item], chain.from_iterable(blocks))


def _size_of(items: list[Item]) -> int:
    return payload_size(items) + _OVERHEAD * len(items)


def _in_blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    block: list[Item] = []
    size = 0
    for item in items:
        block.append(item)
        size += _OVERHEAD + len(item[1] or b"")
        if size >= _BLOCK_SIZE:
            yield block
            block, size = [], 0
    if block:
        yield block


def _last_of_each_key(items: Iterator[Item]) -> Iterator[Item]:
    held = next(items, None)
    if held is None:
        return
    for item in items:
        if item[0] != held[0]:
            yield held
        held = item
    yield held
