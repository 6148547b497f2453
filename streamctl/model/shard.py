"""One of several instances, each of which gets a share of the tasks."""

import re
from dataclasses import dataclass
from typing import Final, Self

from streamctl.errors import UsageError

MOST_SHARDS: Final = 1_000_000
_SHARD = re.compile(r"(?:[a-z][a-z0-9.-]*-)?([0-9]{1,18})/([0-9]{1,18})")


@dataclass(frozen=True)
class Shard:
    index: int
    """From 0."""
    count: int

    def __post_init__(self) -> None:
        if not 0 < self.count <= MOST_SHARDS:
            raise UsageError(f"There is no shard {self}: the number of shards must be from 1 to {MOST_SHARDS:,}.")
        if not 0 <= self.index < self.count:
            raise UsageError(
                f"There is no shard {self}: shards count from 0, so the last is {self.count - 1}/{self.count}.",
                "The number after the slash is that of all the instances.",
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        """The name of a StatefulSet's pod may stand for the ordinal that it ends in."""
        found = _SHARD.fullmatch(text.strip())
        if found is None:
            raise UsageError(
                f"{text!r} is not a shard.",
                "Write 0/3 for the first of three instances, or shop-0/3 with the name of a StatefulSet's pod.",
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"
