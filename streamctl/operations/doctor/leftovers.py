"""What earlier topologies have left behind, and the names that will leave more.

A leftover may be the only copy of some state, and nothing shows whether it is still wanted. So no fix deletes one.
"""

from collections.abc import Iterator
from dataclasses import replace

from streamctl.application.internal_topics import is_numbered
from streamctl.application.saved import SavedState
from streamctl.model.names import changelog_topic, listed
from streamctl.model.task import GLOBAL_SUBTOPOLOGY, TaskId
from streamctl.model.units import show_duration
from streamctl.operations.doctor.app_settings import cleanup_of
from streamctl.operations.doctor.change import TopologyChange
from streamctl.operations.doctor.context import Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.state.locate import TaskDir
from streamctl.stores.local import LocalStore, LocalTask

_CLEANUP_DELAY = 600_000


def check_names(deployment: Deployment, change: TopologyChange) -> Iterator[Finding]:
    for topic in change.unused_topics:
        if topic.endswith("-changelog"):
            fix = "Keep the topic for as long as its state may be wanted: it may be the only copy."
        else:
            fix = "Have the present version process all of the topic before it stops. Keep the topic until then."
        yield Finding(Check.ORPHANED_TOPIC, Effect.WARNING, f"The application no longer uses {topic}.", fix)
    if generated := [store.name for store in deployment.layout.stores if is_numbered(store.name)]:
        reason = (
            "Unless the code sets these names, an operator added before the stores renames them, which loses their "
            f"state: {listed(generated, 4)}."
        )
        fix = (
            "Name stores before they first run. A store that already has state must keep the name that it ran with: "
            "pass that name to Materialized.as."
        )
        yield Finding(Check.GENERATED_NAMES, Effect.WARNING, reason, fix)


def check_directories(context: DoctorContext) -> Iterator[Finding]:
    for task in context.tasks:
        is_gone = is_orphaned(task, context)
        if is_gone:
            yield from _orphaned_task(task, context)
        for store in task.orphans:
            if target := _new_task(task, store, context.state):
                yield from _moved(task, store, target, context)
            elif not is_gone:
                reason = f"Store {store.name} is no longer in this task, and Streams does not open its directory."
                fix = "Keep the directory for as long as its state may be wanted: it may be the only copy."
                yield Finding(Check.ORPHANED_STORE, Effect.WARNING, reason, fix, task.id, store.name)


def is_orphaned(task: LocalTask, context: DoctorContext) -> bool:
    """Whether the application will never be given this task."""
    if topology := context.evidence.topology:
        if task.id.subtopology not in topology.subtopologies():
            return True
    elif task.orphans and not task.current_stores:
        return True
    counts = [each.partitions.known for each in task.layouts if each.changelog.known and context.facts]
    return not task.id.is_global and task.id.partition >= max(filter(None, counts), default=task.id.partition + 1)


def with_renumbered_tasks(state: SavedState) -> SavedState:
    """A store whose sub-topology has a new number is restored into a task that has no directory yet."""
    targets = {_new_task(task, store, state) for task in state.tasks for store in task.orphans}
    tasks = list(state.tasks)
    for task in set(filter(None, targets)) - {each.id for each in tasks}:
        directory = TaskDir(state.application_dir, task, state.application_dir / task.directory, [])
        tasks.append(LocalTask(directory, {}).with_layout(state.layout))
    return replace(state, tasks=tuple(sorted(tasks, key=lambda task: task.id)))


def _new_task(task: LocalTask, store: LocalStore, state: SavedState) -> TaskId | None:
    """The task that is to have the store from now on, unless that already has a copy of it."""
    subtopology = next((each.subtopology.known for each in state.layout.stores if each.name == store.name), None)
    if subtopology is None or GLOBAL_SUBTOPOLOGY in (subtopology, task.id.subtopology):
        return None
    has_run = any(each.id.subtopology == subtopology and store.name in each.stores for each in state.tasks)
    return None if has_run else TaskId(subtopology, task.id.partition)


def _moved(task: LocalTask, store: LocalStore, target: TaskId, context: DoctorContext) -> Iterator[Finding]:
    reason = (
        f"Store {store.name} moves from sub-topology {task.id.subtopology} to {target.subtopology}, and Streams does "
        "not take its directory along. "
    )
    keep = "Streams numbers sub-topologies in the order in which the code adds their sources: keep that order."
    if _is_logged(store, context):
        reason += "Its whole changelog is replayed."
        yield Finding(Check.STORE_MOVED, Effect.WARNING, reason, f"To avoid the replay: {keep}", task.id, store.name)
    else:
        reason += "No changelog of the store is known, so its state would be lost."
        yield Finding(Check.STATE_LOST, Effect.RISK, reason, context.keep_first(task, keep), task.id, store.name)


def _is_logged(store: LocalStore, context: DoctorContext) -> bool:
    if context.facts is None:
        return bool(store.topic)
    return (store.topic or changelog_topic(context.application_id, store.name)) in context.facts.topics


def _orphaned_task(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    if not task.stores:
        return  # Streams makes empty directories for stateless tasks, and clears them itself.
    topology = context.evidence.topology
    effect, reason = Effect.WARNING, f"The application has no task {task.id} any more."
    kept = topology.subtopologies() if topology else {each.subtopology.known for each in context.layout.stores}
    crashes = GLOBAL_SUBTOPOLOGY in kept and task.id.subtopology not in kept
    if crashes and context.runtime.version.keeps_offsets_in_stores and not cleanup_of(task, context):
        effect = Effect.FAIL if topology else Effect.UNSAFE
        reason += " From Kafka 4.3, its directory crashes the start of an application that has a global store."
        fix = context.keep_first(task, "Then move the directory out of state.dir.")
        if context.facts and all(_is_logged(store, context) for store in task.stores.values()):
            reason, fix = f"{reason} {context.backup_notice(task)}", context.clear(task.id)
    else:
        delay = show_duration(max(context.settings.number("state.cleanup.delay.ms") or _CLEANUP_DELAY, 0))
        reason += f" Streams removes such a directory by itself, once state.cleanup.delay.ms ({delay}) has passed."
        fix = context.keep_first(task, "Nothing else needs doing.")
    yield Finding(Check.ORPHANED_TASK, effect, reason, fix)  # Of no task, as a crash stops them all.
