"""Warns of stores that a restore does not build, and that will make Streams wipe their task or fail."""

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

_WIPE = "Under exactly-once, Streams will wipe {tasks} and restore every store again, because store {store} "
_WIPES = {WipeCause.LEFT_OPEN: _WIPE + "was not closed cleanly.", WipeCause.NO_OFFSET: _WIPE + "has no saved offset."}


def wipe_warnings(
    tasks: Sequence[TaskPlan],
    stores: Sequence[StoreLayout],
    existing: Mapping[TaskId, LocalTask],
    storage: OffsetStorage,
) -> list[str]:
    affected: dict[tuple[str, str], list[TaskId]] = defaultdict(list)
    for plan in tasks:
        for store in stores:
            is_skipped = store.name not in {each.store for each in plan.stores}
            if is_skipped and (warning := _warning(store, plan, existing.get(plan.task), storage)):
                affected[warning, store.name].append(plan.task)
    return [warning.format(tasks=listed_tasks(ids), store=store) for (warning, store), ids in affected.items()]


def _warning(store: StoreLayout, plan: TaskPlan, existing: LocalTask | None, storage: OffsetStorage) -> str | None:
    if is_in_memory(store) or plan.task.is_global or store.subtopology.known not in (None, plan.task.subtopology):
        return None
    if not store.subtopology.settled:
        return (
            "Store {store} is not restored. If it is a persistent store of {tasks}, Streams will wipe each such task "
            "under exactly-once. To find out, run again with --topology FILE."
        )
    local = existing.stores.get(store.name) if existing else None
    if local and local.families and local.keeps_offsets and storage is not OffsetStorage.STORE:
        return "Streams before 4.3 will fail to start {tasks}, because store {store} was written by 4.3 or later."
    has_offset = bool(local and local.applied_offsets(store.changelog.value or ""))
    is_open = local is not None and local.is_open
    if cause := wipe_cause(plan.task, store, is_open=is_open, has_offset=has_offset, task_is_empty=False):
        return _WIPES[cause]
    is_rebuilt = any(each.action is RestoreAction.REBUILD for each in plan.stores)
    if local and is_rebuilt and store.changelog.known == UNLOGGED:
        return "Store {store} has no changelog, so it keeps its rows in {tasks} while the other stores are rebuilt."
    return None
