"""Task ids, which are also the names of task directories."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Final, Self

from streamctl.errors import UsageError

GLOBAL_SUBTOPOLOGY: Final = -1
_TASK = re.compile(r"(?:([A-Za-z0-9._-]+)__)?([0-9]{1,9})_([0-9]{1,9})")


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
