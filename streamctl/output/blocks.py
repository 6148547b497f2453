"""Rows that can also be read a block of columns at a time, which makes JSON several times as fast."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, TypeAlias

from streamctl.output.report import Row

Columns: TypeAlias = Mapping[str, Sequence[Any]]
"""The cells of some rows, by column. A decoded column may be given as its three fields instead."""

_BLOCK_ROWS = 500


@dataclass(frozen=True)
class BlockRows:
    """The same rows in two lazy forms, of which only one is read."""

    rows: Iterable[Row]
    blocks: Iterable[Columns]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @classmethod
    def of(cls, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> Self:
        """For small rows that are tuples."""
        source = iter(rows)
        blocks = iter(lambda: list(islice(source, _BLOCK_ROWS)), [])
        return cls(
            (dict(zip(names, row, strict=True)) for row in source),
            (dict(zip(names, zip(*block, strict=True), strict=True)) for block in blocks),
        )
