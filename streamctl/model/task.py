"""Task ids, which are also the names of task directories, and the shards that tasks are assigned to."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Final, Self

from streamctl.errors import UsageError

GLOBAL_SUBTOPOLOGY: Final = -1
_TASK = re.compile(r"(?:([A-Za-z0-9._-]+)__)?([0-9]{1,9})_([0-9]{1,9})")

MOST_SHARDS: Final = 1_000_000
_SHARD = re.compile(r"(?:[a-z][a-z0-9.-]*-)?([0-9]{1,18})/([0-9]{1,18})")


@dataclass(frozen=True, order=True)
class TaskId:
    subtopology: int
    partition: int
    named_topology: str = ""

    @classmethod
    def match(cls, text: str) -> Self | None:
        if text == "global":
            return cls(GLOBAL_SUBTOPOLOGY, 0)
        found = _TASK.fullmatch(text)
        return cls(int(found[2]), int(found[3]), found[1] or "") if found else None

    @classmethod
    def parse(cls, text: str) -> Self:
        task = cls.match(text)
        if task is None:
            raise UsageError(f"{text!r} is not a task id.", "Write it as in 0_1, or 'global'.")
        return task

    @property
    def is_global(self) -> bool:
        return self.subtopology == GLOBAL_SUBTOPOLOGY

    @property
    def directory(self) -> PurePath:
        """Where the task lies, from the application's directory."""
        if self.named_topology:
            return PurePath(f"__{self.named_topology}__", f"{self.subtopology}_{self.partition}")
        return PurePath(str(self))

    def __str__(self) -> str:
        if self.is_global:
            return "global"
        prefix = f"{self.named_topology}__" if self.named_topology else ""
        return f"{prefix}{self.subtopology}_{self.partition}"


GLOBAL_TASK: Final = TaskId(GLOBAL_SUBTOPOLOGY, 0)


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
