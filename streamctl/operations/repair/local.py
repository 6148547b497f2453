"""Brings the given state directories up to date, where appending alone would leave them on wrong rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from streamctl.fold.context import JobContext
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import Layout
from streamctl.model.names import changelog_topic, listed
from streamctl.model.offsets import OffsetStorage, next_to_read, offset_to_save
from streamctl.model.progress import ignore_progress
from streamctl.model.retention import FOREVER, KEEP_EVERYTHING
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair.relocation import assemble
from streamctl.operations.repair.values import RepairPlan, StoreUpdate, TaskUpdate
from streamctl.snapshots.manifest import SavedRetention
from streamctl.state.notes import note_relocation
from streamctl.state.staging import Staging
from streamctl.stores.build import Built
from streamctl.stores.install import Installer, RestoreAction, StorePlan, TaskPlan
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.reading import offsets_in_stores
from streamctl.stores.rows import ChangelogRows
from streamctl.workers.pool import run_jobs

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def log_of(store: LocalStore) -> TopicPartition:
    """The partition from which a task's store is restored, if it is restored from any."""
    return TopicPartition(
        store.topic or changelog_topic(store.task.application_id, store.name), store.task.id.partition
    )


def next_offset(store: LocalStore) -> int | None:
    """The next offset that the store would read, if it has saved one."""
    saved = store.applied_offsets((partition := log_of(store)).topic).get(partition)
    return None if saved is None else next_to_read(store.task.id, saved)


def is_out_of_range(store: LocalStore, bounds: Mapping[TopicPartition, Bounds]) -> bool:
    log, offset = bounds.get(log_of(store)), next_offset(store)
    return log is not None and offset is not None and not log.start <= offset <= log.end


def grace_warnings(layout: Layout, written: Collection[str | None]) -> Iterator[str]:
    if buffers := [e.name for e in layout.stores if e.name in written and e.kind.value == "grace-buffer"]:
        yield (
            f"Streams' own restore loses the records that wait in a join's grace buffer: {listed(buffers)}. Build "
            "every task that this plan does not cover with `streamctl restore`, before the application starts."
        )


def plan_tasks(
    tasks: Iterable[LocalTask],
    is_outdated: Callable[[LocalStore], bool],
    written_from: Collection[LocalStore] = (),
    other_kinds: Collection[LocalStore] = (),
    counts: Mapping[str, int] | None = None,
) -> tuple[TaskUpdate, ...]:
    """Outdated stores are rebuilt. Those in `written_from` have the right rows, and only get the new offset.

    A task is cleared if it has one of `other_kinds`: stores of another kind than the application will open. So is
    a task beyond `counts`, the numbers of partitions that topics will have.
    """
    current, updates = set(written_from), []
    for task in (each for each in tasks if not each.id.is_global):
        stores = [store for store in task.stores.values() if store in current or is_outdated(store)]
        where = str(task.directory.application_dir), str(task.id)
        if any(task.id.partition >= (counts or {}).get(log_of(each).topic, FOREVER) for each in task.stores.values()):
            updates.append(TaskUpdate(*where, (), why_cleared="the application no longer has this task"))
        elif other := next((store for store in task.stores.values() if store in other_kinds), None):
            updates.append(TaskUpdate(*where, (), why_cleared=f"store {other.name} was of another kind at that point"))
        elif reason := next(filter(None, (why_not_rebuilt(each) for each in stores if each not in current)), None):
            updates.append(TaskUpdate(*where, (), why_cleared=reason))
        elif stores:
            changes = tuple(store_update(each, keeps_rows=each in current) for each in stores)
            updates.append(TaskUpdate(*where, changes, bool(offsets_in_stores([task]))))
    return tuple(updates)


def why_not_rebuilt(store: LocalStore) -> str | None:
    if store.task.checkpoint_damage:
        return "its .checkpoint is damaged"
    if store.store_format is None or not store.layout.kind.settled or store.custom_part:
        return f"the kind of store {store.name} is not known, or is a custom one"
    if store.store_format.expires and not store.layout.retention.settled:
        return f"the retention of store {store.name} is not known"
    return None


def store_update(store: LocalStore, *, keeps_rows: bool) -> StoreUpdate:
    assert store.store_format
    retention = SavedRetention.of(store.layout.retention.known)
    return StoreUpdate(
        store.name, log_of(store).topic, store.store_format.kind, keeps_rows, retention, store.layout.levels.known
    )


def update_tasks(cluster: "Cluster", plan: RepairPlan, areas: Mapping[str, Staging], jobs: int, memory: int) -> None:
    """Replaced state is kept as the task's backup."""
    for path, staging in areas.items():
        updates = [each for each in plan.tasks if each.application_dir == path]
        for task in (TaskId.parse(each.task) for each in updates if each.why_cleared):
            if staging.live_path(task).exists():
                staging.clear(task, keep_backup=True)
        if rebuilt := [each for each in updates if not each.why_cleared]:
            _rebuild(cluster, plan, rebuilt, JobContext(cluster, staging.scratch, memory), staging, jobs)
        if plan.undo and plan.undo.reversal and any(directory == path for directory, _ in plan.tasks_set_aside):
            note_relocation(staging.application_dir, plan.undo.reversal.id)


def _rebuild(
    cluster: "Cluster", plan: RepairPlan, updates: list[TaskUpdate], context: JobContext, staging: Staging, jobs: int
) -> None:
    storages = {True: OffsetStorage.STORE, False: OffsetStorage.CHECKPOINT}
    installers = [
        Installer(staging, storages[each.offsets_in_stores], plan.cluster_id, plan.in_memory, purge=False)
        for each in updates
    ]
    tasks = list(zip(_task_plans(cluster, plan.application_id, updates), installers, strict=True))
    for update, (task, installer) in zip(updates, tasks, strict=True):
        if update.carried is None:
            installer.stage(task)
        else:
            assemble(update, staging)
    stores = [(store, installer) for task, installer in tasks for store in task.stores]
    work = [installer.job(store, _rows_of(store)) for store, installer in stores]
    built: dict[TaskId, dict[str, Built]] = {task.task: {} for task, _ in tasks}
    reads = any(store.length for store, _ in stores)
    with closing(run_jobs(work, context, jobs if reads else 1, ignore_progress)) as ended:
        for index, result in ended:
            built[stores[index][0].task][stores[index][0].store] = result
    for task, installer in tasks:
        installer.publish([task], built)


def _task_plans(cluster: "Cluster", application_id: str, updates: list[TaskUpdate]) -> Iterator[TaskPlan]:
    tasks = [(TaskId.parse(each.task), each.stores) for each in updates]
    partitions = {TopicPartition(store.topic, task.partition) for task, stores in tasks for store in stores}
    bounds, topic_ids = cluster.bounds(partitions), cluster.topic_ids({each.topic for each in partitions})
    commits = cluster.commits(application_id)

    def store_plan(task: TaskId, store: StoreUpdate) -> StorePlan:
        start, stop, _ = bounds[partition := TopicPartition(store.topic, task.partition)]
        if store.topic != changelog_topic(application_id, store.store):  # A source topic is applied up to the commit.
            stop = max(start, min(stop, commits.get(partition, start)))
        return StorePlan(
            task=task,
            store=store.store,
            kind=store.kind,
            action=RestoreAction.CATCH_UP if store.keeps_rows else RestoreAction.REBUILD,
            reason="",
            spans=(Span(partition, stop if store.keeps_rows else start, stop),),
            offsets={partition: offset_to_save(task, stop)},
            size=None,
            retention=store.retention.value() if store.retention else None,
            stream_time=None,
            topic_id=topic_ids[store.topic],
            current_at=now(),
            assumed=False,
            levels=store.levels,
        )

    return (TaskPlan(task, tuple(store_plan(task, store) for store in stores), "") for task, stores in tasks)


def _rows_of(store: StorePlan) -> ChangelogRows:
    return ChangelogRows(FORMATS[store.kind], store.retention or KEEP_EVERYTHING, store.spans)
