"""What a rescale does to the given disks."""

from collections.abc import Collection, Mapping, Sequence

from streamctl.model.task import TaskId
from streamctl.operations.repair.local import log_of, plan_tasks, store_update, why_not_rebuilt
from streamctl.operations.repair.values import TaskUpdate
from streamctl.stores.local import LocalTask
from streamctl.stores.reading import offsets_in_stores


def plan_disks(
    tasks: Sequence[LocalTask], changed: Collection[str], old: Mapping[str, int], new: Mapping[str, int]
) -> tuple[TaskUpdate, ...]:
    """A new task is built on the disk that has the old task whose number it has, modulo the old count."""
    updates = list(
        plan_tasks(tasks, lambda store: store.name in changed and store in store.task.current_stores, counts=new)
    )
    present = {each.id for each in tasks}
    for task in tasks:
        stores = [each for each in task.current_stores if each.topic and not task.id.is_global]
        topic = next((log_of(each).topic for each in stores if each.name in changed), None)
        if topic is None or any(map(why_not_rebuilt, stores)):
            continue
        built = tuple(store_update(each, keeps_rows=False) for each in stores)
        added = (TaskId(task.id.subtopology, n) for n in range(task.id.partition + old[topic], new[topic], old[topic]))
        home, in_stores = str(task.directory.application_dir), bool(offsets_in_stores([task]))
        updates += [TaskUpdate(home, str(each), built, in_stores) for each in added if each not in present]
    return tuple(updates)
