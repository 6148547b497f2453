"""Picks keys evenly from rows that pass by in blocks, however many there turn out to be."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class KeySampler:
    """It ends with all the keys, or with between `size` and twice as many. The others are never touched."""

    size: int
    keys: list[bytes] = field(default_factory=list)
    _step: int = 1
    _seen: int = 0

    def add(self, rows: Sequence[tuple[bytes, object]]) -> None:
        self.keys += [key for key, _ in rows[-self._seen % self._step :: self._step]]
        self._seen += len(rows)
        while len(self.keys) > 2 * self.size:
            self.keys, self._step = self.keys[::2], 2 * self._step
