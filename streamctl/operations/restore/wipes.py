"""Warns of stores that a restore leaves alone, and over which Streams will wipe their task or fail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from streamctl.application.questions import is_in_memory
from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.names import listed_tasks
from streamctl.model.offsets import OffsetStorage
from streamctl.model.task import TaskId
from streamctl.operations.restore.values import RestoreAction, TaskPlan
from streamctl.stores.local import LocalTask
from streamctl.stores.wipes import WipeCause, wipe_cause

_WIPE = "Under exactly-once Streams will wipe {tasks} and restore it all itself: store {store} "
_WIPES = {WipeCause.LEFT_OPEN: _WIPE + "was not closed cleanly.", WipeCause.NO_OFFSET: _WIPE + "has no saved offset."}


def wipe_warnings(
    tasks: Sequence[TaskPlan],
    stores: Sequence[StoreLayout],
    existing: Mapping[TaskId, LocalTask],
    home: OffsetStorage,
) -> list[str]:
    affected: dict[tuple[str, str], list[TaskId]] = defaultdict(list)
    for plan in tasks:
        for store in stores:
            is_left = store.name not in {each.store for each in plan.stores}
            if is_left and (warning := _warning(store, plan, existing.get(plan.task), home)):
                affected[warning, store.name].append(plan.task)
    return [warning.format(tasks=listed_tasks(ids), store=store) for (warning, store), ids in affected.items()]


def _warning(store: StoreLayout, plan: TaskPlan, existing: LocalTask | None, home: OffsetStorage) -> str | None:
    if is_in_memory(store) or plan.task.is_global or store.subtopology.known not in (None, plan.task.subtopology):
        return None
    if not store.subtopology.settled:
        return "If store {store} is a persistent store of one of {tasks}, Streams will wipe that under exactly-once."
    copy = existing.stores.get(store.name) if existing else None
    if copy and copy.families and copy.keeps_offsets and home is not OffsetStorage.STORE:
        return "Streams before 4.3 will fail on {tasks}: store {store} was written by a later version."
    has_offset = bool(copy and copy.applied_offsets(store.changelog.value or ""))
    is_open = copy is not None and copy.is_open
    if cause := wipe_cause(plan.task, store, is_open=is_open, has_offset=has_offset, task_is_empty=False):
        return _WIPES[cause]
    is_rebuilt = any(each.action is RestoreAction.REBUILD for each in plan.stores)
    if copy and is_rebuilt and store.changelog.known == UNLOGGED:
        return "Store {store} has no changelog and stays as it is in {tasks}, though the others are rebuilt."
    return None
