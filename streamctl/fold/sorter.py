"""An external merge sort.

Items are held marshalled, beside their keys. That takes far less memory than their tuples, and lets every step over
them be one call into C.
"""

import marshal
import os
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, repeat
from operator import add, itemgetter
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

Item = TypeVar("Item", bound=tuple[Any, ...])

_OVERHEAD = 150
"""What CPython spends on an item beyond its bytes: two objects, its slot in a table, and its share of a sort."""
_BLOCK_SIZE = 128 << 10
_STEP = 250
_NEARLY = 0.85
"""A table that has this share of the memory is full, so that it is not measured again and again."""
_WITHOUT_REFERENCES = 2
"""The last version of marshal that does not look for shared objects, and so the fastest."""


class _Block(NamedTuple):
    keys: list[bytes]
    packed: list[bytes]


class _Latest:
    def __init__(self) -> None:
        self._packed: dict[bytes, bytes] = {}
        self._most = 0
        """Its size if no item had replaced another. To look the older items up would take as long as to add these."""

    def add(self, block: _Block) -> None:
        before = len(self._packed)
        self._packed.update(zip(*block, strict=True))
        self._most += _size_of(*block) - _OVERHEAD * (before + len(block.keys) - len(self._packed))

    def fills(self, memory: int) -> bool:
        if self._most <= memory:
            return False
        self._most = _size_of(self._packed, self._packed.values())
        return self._most > _NEARLY * memory

    def in_order(self) -> Iterator[_Block]:
        keys = sorted(self._packed)
        for start in range(0, len(keys), _STEP):
            yield _Block(some := keys[start : start + _STEP], list(map(self._packed.__getitem__, some)))


class _Every:
    def __init__(self) -> None:
        self._all = _Block([], [])
        self._size = 0

    def add(self, block: _Block) -> None:
        self._all.keys.extend(block.keys)
        self._all.packed.extend(block.packed)
        self._size += _size_of(*block)

    def fills(self, memory: int) -> bool:
        return self._size > memory

    def in_order(self) -> Iterator[_Block]:
        keys, packed = self._all
        order = sorted(range(len(keys)), key=keys.__getitem__)
        for start in range(0, len(order), _STEP):
            some = order[start : start + _STEP]
            yield _Block(list(map(keys.__getitem__, some)), list(map(packed.__getitem__, some)))


class Sorter(Generic[Item]):
    """Sorts tuples of plain values that start with a key. Those with equal keys keep their order of arrival.

    Whatever exceeds `memory` goes to one unnamed file in `scratch`, which no crash can leave behind.
    """

    def __init__(self, scratch: Path, memory: int, *, latest_only: bool) -> None:
        self._memory, self._latest_only = memory, latest_only
        self._table = self._new_table()
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._runs: list[list[tuple[int, int]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, items: list[Item]) -> None:
        keys = list(map(itemgetter(0), items))
        if self._latest_only and len(set(keys)) < len(keys):
            latest = dict(zip(keys, items, strict=True))
            keys, items = list(latest), list(latest.values())
        self._table.add(_Block(keys, _pack(items)))
        if self._table.fills(self._memory):
            self._spill()

    def blocks(self) -> Iterator[list[Item]]:
        if self._runs:
            self._spill()
            self._file.flush()
        ordered = self._merged() if self._runs else self._take()
        return (list(map(marshal.loads, block.packed)) for block in ordered)

    def _new_table(self) -> _Latest | _Every:
        return _Latest() if self._latest_only else _Every()

    def _take(self) -> Iterator[_Block]:
        table, self._table = self._table, self._new_table()
        return _cut_to_size(table.in_order())

    def _spill(self) -> None:
        written = (marshal.dumps(tuple(block), _WITHOUT_REFERENCES) for block in self._take())
        self._runs.append([(self._file.tell(), self._file.write(data)) for data in written])

    def _read_run(self, run: list[tuple[int, int]]) -> Iterator[_Block]:
        return (_Block(*marshal.loads(os.pread(self._file.fileno(), size, position))) for position, size in run)

    def _merged(self) -> Iterator[_Block]:
        """Each round sorts what the runs' current blocks hold up to the lowest of their last keys."""
        heads = {run: block for run in map(self._read_run, self._runs) if (block := next(run, None))}
        while heads:
            table, limit, cut = self._new_table(), min(block.keys[-1] for block in heads.values()), bisect_right
            for run, (keys, packed) in list(heads.items()):
                count = cut(keys, limit)
                table.add(_Block(keys[:count], packed[:count]))
                if count < len(keys):
                    heads[run] = _Block(keys[count:], packed[count:])
                    continue
                if not self._latest_only:  # This run may have more of the key, and those of later runs must wait.
                    cut = bisect_left
                if following := next(run, None):
                    heads[run] = following
                else:
                    del heads[run]
            yield from _cut_to_size(table.in_order())


def _pack(items: Iterable[tuple[Any, ...]]) -> list[bytes]:
    """marshal shrinks a large buffer, which leaves holes in the heap. A copy, with a byte that it ignores, does not."""
    return list(map(add, map(marshal.dumps, items, repeat(_WITHOUT_REFERENCES)), repeat(b".")))


def _size_of(keys: Collection[bytes], packed: Collection[bytes]) -> int:
    return _OVERHEAD * len(keys) + sum(map(len, keys)) + sum(map(len, packed))


def _cut_to_size(blocks: Iterable[_Block]) -> Iterator[_Block]:
    for keys, packed in blocks:
        ends, start = list(accumulate(map(len, packed), initial=0)), 0
        while start < len(keys):
            stop = bisect_left(ends, ends[start] + _BLOCK_SIZE, start + 1)
            yield _Block(keys[start:stop], packed[start:stop])
            start = stop
