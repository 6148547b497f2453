"""Sorted runs of items: how they are marshalled in blocks, and how they are merged."""

import marshal
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any, Final, Generic, TypeVar

Item = TypeVar("Item", bound=tuple[Any, ...])

KEY: Final = itemgetter(0)

_WITHOUT_REFERENCES = 2
"""The last version of marshal that does not look for shared objects, and so the fastest."""


def marshalled(items: list[Item]) -> bytes:
    return marshal.dumps(items, _WITHOUT_REFERENCES)


def packed(run: Iterable[list[Item]], size: int, most_items: int) -> Iterator[bytes]:
    """In blocks of about `size` bytes, to go by the block before. A block that turns out too large is made again."""
    count = 1
    for items in run:
        start = 0
        while some := items[start : start + count]:
            block = marshalled(some)
            count = min(max(len(some) * size // len(block), 1), most_items)
            if len(block) <= 2 * size or len(some) == 1:
                yield block
                start += len(some)


def merged(runs: Iterable[Iterator[list[Item]]], *, latest_only: bool) -> Iterator[list[Item]]:
    """The oldest run comes first. Each round sorts the items of all runs up to the lowest of the runs' last keys."""
    heads = list(map(_Head, runs))
    while heads := [head for head in heads if head.top_up()]:
        found: list[Item] = []
        limit, cut = min(head.items[-1][0] for head in heads), bisect_right
        for head in heads:
            count = cut(head.items, limit, key=KEY)
            found += head.items[:count]
            del head.items[:count]
            if not (head.items or latest_only):
                cut = bisect_left  # This run may have more of the key, and those of later runs must wait.
        yield sorted(dict(zip(map(KEY, found), found, strict=True)).values() if latest_only else found, key=KEY)


class _Head(Generic[Item]):
    """The next items of a run."""

    def __init__(self, run: Iterator[list[Item]]) -> None:
        self.items: list[Item] = []
        self._run, self._fewest = run, 0

    def top_up(self) -> bool:
        """Whether it has items. It is topped up before it is empty, or a round would take only a few of each run."""
        if len(self.items) <= self._fewest and (more := next(self._run, None)):
            self.items += more
            self._fewest = len(more) // 2
        return bool(self.items)
