"""Changelog offsets as Streams saves them."""

from enum import Enum, auto
from typing import Final

from streamctl.model.task import TaskId

UNKNOWN_OFFSET: Final = -4
"""Makes Streams read from the log start without taking the task for corrupt, as it would for -1."""


def is_valid_offset(offset: int) -> bool:
    """Streams drops any other as it reads a checkpoint file."""
    return offset >= 0 or offset == UNKNOWN_OFFSET


def offset_to_save(task: TaskId, next_offset: int) -> int:
    """A global store saves the next offset to read, and a task's store the one before it."""
    if task.is_global:
        return next_offset
    # Saving 0 for an empty log would make Streams skip the record that is later written there.
    return next_offset - 1 if next_offset else UNKNOWN_OFFSET


def next_to_read(task: TaskId, saved: int) -> int:
    if saved == UNKNOWN_OFFSET:
        return 0
    return saved if task.is_global else saved + 1


class OffsetStorage(Enum):
    """Where a restore puts offsets."""

    CHECKPOINT = auto()
    """In .checkpoint, for Streams up to 4.2."""
    STORE = auto()
    """In each database, for 4.3 and later."""
    PORTABLE = auto()
    """In .checkpoint, and arranged so that 4.3 and later can take every one over."""
