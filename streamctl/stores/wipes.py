"""Whether Streams wipes a task's directory because of one of its stores. Restore and doctor both go by this."""

from enum import Enum, auto
from pathlib import Path

from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.task import TaskId
from streamctl.state.directory import CHECKPOINT


class WipeCause(Enum):
    LEFT_OPEN = auto()
    NO_OFFSET = auto()


def wipe_cause(
    task: TaskId, store: StoreLayout, *, is_open: bool, has_offset: bool, task_is_empty: bool
) -> WipeCause | None:
    """For a persistent store, under exactly-once and without transactional stores.

    The caller says whether the store has an offset, since that depends on the version that will look for one.
    """
    if task.is_global:
        return None
    if is_open:
        return WipeCause.LEFT_OPEN
    if has_offset or task_is_empty or store.changelog.known == UNLOGGED:
        return None
    return WipeCause.NO_OFFSET


def is_empty_task(path: Path) -> bool:
    """Streams does not count checkpoint and lock files."""
    return not path.exists() or all(
        each.name.startswith(CHECKPOINT) or each.name.endswith(".lock") for each in path.iterdir()
    )
