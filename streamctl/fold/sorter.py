"""An external merge sort.

CPython waits for memory at every step over millions of objects. So items are sorted in short runs, which fit into the
processor's cache, and each run is then marshalled, which also takes less than half the memory.
"""

import marshal
import os
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Generic, Self

from streamctl.fold.runs import KEY, Item, marshalled, merged, packed
from streamctl.formats.binary import I64

_RUN_ITEMS = 24_000
_SMALL_BLOCK = 5 << 10
"""For the many short runs. A merge unpacks a block of each, and those too should fit into the cache."""
_LARGE_BLOCK = 64 << 10
"""For the few long runs that merges make."""
_OVERHEAD = 250
"""What CPython spends on an item beyond its bytes: its objects, its slot in a table, and its share of a sort."""
_LONGEST_STEP = 250
_NEARLY = 0.85
"""Items that take this share of their room fill it, so that they are not measured again and again."""
_OFTEN = 1 / 32
"""If more than this share of a run's items replace an earlier one, the log has fewer than about 400,000 keys."""


class _Unsorted(Generic[Item]):
    """The latest items, as objects. With `latest_only`, an item replaces the one before that has its key."""

    def __init__(self, latest_only: bool) -> None:
        self._items: dict[bytes, Item] | list[Item] = {} if latest_only else []
        self._added = 0
        self.size = 0
        """At least the memory that the items take. The bytes of replaced items count until they are measured anew."""

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items.values() if isinstance(self._items, dict) else self._items)

    @property
    def repeats_keys(self) -> bool:
        """Whether there are so few keys that one dict of them all is quicker than runs, which keep replaced items."""
        return self._added - len(self) > _OFTEN * self._added

    def add(self, items: list[Item], size: int) -> None:
        before = len(self)
        if isinstance(self._items, dict):
            self._items.update(zip(map(KEY, items), items, strict=True))
        else:
            self._items += items
        self._added += len(items)
        self.size += size + _OVERHEAD * (len(self) - before)

    def fills(self, room: int, step: int) -> bool:
        if self.size <= room:
            return False
        self.size = _OVERHEAD * len(self) + sum(map(len, map(marshalled, _in_steps(self, step))))
        return self.size > _NEARLY * room


class Sorter(Generic[Item]):
    """Sorts tuples of plain values that start with a key. Those with equal keys keep their order of arrival.

    Whatever exceeds `memory` goes to one unnamed file in `scratch`, which no crash can leave behind.
    """

    def __init__(self, scratch: Path, memory: int, *, latest_only: bool) -> None:
        self._latest_only, self._largest_run = latest_only, memory // 8
        self._room = memory - memory // 16
        self._step = _LONGEST_STEP
        """How many items may be copied at once, if each were as large as the largest list that `add` was given."""
        self._unsorted = _Unsorted[Item](latest_only)
        self._held: list[deque[bytes]] = []
        self._held_size = 0
        self._spilled: list[range] = []
        """Where each run is in the file. Each block there comes after its size."""
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, items: list[Item]) -> None:
        unsorted, size = self._unsorted, len(marshalled(items))
        unsorted.add(items, size)
        self._step = min(self._step, max(self._largest_run // size, 1))
        if unsorted.fills(self._room - self._held_size, self._step):
            self._make_room()
        elif (len(unsorted) >= _RUN_ITEMS or unsorted.size > self._largest_run) and not unsorted.repeats_keys:
            self._hold(packed([self._take_unsorted()], _SMALL_BLOCK, self._step))

    def blocks(self) -> Iterator[list[Item]]:
        self._file.flush()
        runs = [*map(self._read, self._spilled), *self._take_runs()]
        ordered = chain.from_iterable(merged(runs, latest_only=self._latest_only))
        return _in_steps(ordered, self._step)

    def _make_room(self) -> None:
        """Merges all that is in memory into one run. That run stays in memory if most items had been replaced."""
        # The merge frees the runs block by block, but the unsorted items only at its end.
        has_room_to_merge = self._unsorted.size <= self._largest_run
        run = packed(merged(self._take_runs(), latest_only=self._latest_only), _LARGE_BLOCK, self._step)
        if self._latest_only and has_room_to_merge:
            self._hold(run)
            if self._held_size <= self._room // 2:
                return
            run, self._held_size = _drained(self._held.pop()), 0
        self._spill(run)

    def _hold(self, run: Iterable[bytes]) -> None:
        self._held.append(blocks := deque(run))
        self._held_size += sum(map(sys.getsizeof, blocks))

    def _take_unsorted(self) -> list[Item]:
        unsorted, self._unsorted = self._unsorted, _Unsorted(self._latest_only)
        return sorted(unsorted, key=KEY)

    def _take_runs(self) -> list[Iterator[list[Item]]]:
        held, self._held, self._held_size = self._held, [], 0
        return [*(map(marshal.loads, _drained(run)) for run in held), _in_steps(self._take_unsorted(), self._step)]

    def _spill(self, run: Iterable[bytes]) -> None:
        start = self._file.tell()
        for block in run:
            self._file.writelines([I64.pack(len(block)), block])
        self._spilled.append(range(start, self._file.tell()))

    def _read(self, run: range) -> Iterator[list[Item]]:
        position = run.start
        while position < run.stop:
            (size,) = I64.unpack(os.pread(self._file.fileno(), I64.size, position))
            yield marshal.loads(os.pread(self._file.fileno(), size, position + I64.size))
            position += I64.size + size


def _in_steps(items: Iterable[Item], step: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while some := list(islice(rest, step)):
        yield some


def _drained(blocks: deque[bytes]) -> Iterator[bytes]:
    while blocks:
        yield blocks.popleft()
