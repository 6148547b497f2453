"""What earlier topologies have left behind, and the names that will leave more.

An orphan may be the only copy of some state, and nothing shows whether it is still wanted. So no fix deletes one.
"""

from collections.abc import Iterator
from dataclasses import replace

from streamctl.application.internal_topics import internal_name, is_numbered
from streamctl.application.saved import SavedState
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.names import changelog_topic, listed
from streamctl.model.task import GLOBAL_SUBTOPOLOGY, TaskId
from streamctl.model.topics import Span
from streamctl.model.units import counted, show_duration
from streamctl.operations.doctor.app_settings import check_cleanup
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.fixes import backup_notice, save_first
from streamctl.operations.doctor.topology_change import TopologyChange, renumbered
from streamctl.state.locate import TaskDir
from streamctl.stores.local import LocalStore, LocalTask

_DEFAULT_CLEANUP_DELAY = 600_000
_MOST_COUNTED = 100_000
_DRAIN_FIRST = (
    "Let the running version process the whole topic first: pause the producers of the input topics, wait until the "
    "lag is 0, and stop the application. Or keep the topic's name in the new version, with Grouped.as or "
    "Repartitioned.as."
)


def check_names(deployment: Deployment, change: TopologyChange) -> Iterator[Finding]:
    for topic in change.unused_topics:
        if topic.endswith("-changelog"):
            fix = "Keep the topic for as long as you may need its state: the topic may be the only copy."
        else:
            fix = "Let the running version process the whole topic before you stop it. Keep the topic until then."
        yield Finding(Check.ORPHANED_TOPIC, Effect.WARNING, f"The application no longer uses {topic}.", fix)
    if generated := [store.name for store in deployment.layout.stores if is_numbered(store.name)]:
        reason = (
            f"These stores have generated names: {listed(generated, 4)}. Unless the code sets the names, adding an "
            "operator before a store renames the store, and its state is lost."
        )
        fix = (
            "Name each store with Materialized.as before it first runs. For a store that already has state, pass the "
            "generated name that the store has now."
        )
        yield Finding(Check.GENERATED_NAMES, Effect.WARNING, reason, fix)


def check_unprocessed(deployment: Deployment, facts: ClusterFacts, change: TopologyChange) -> Iterator[Finding]:
    if deployment.evidence.topology is None:
        return
    own_id = deployment.application_id
    unused = [topic for topic in change.unused_topics if not topic.endswith("-changelog")]
    current = deployment.repartition_topics
    if change.pairs:  # A topic that is not paired with itself is read by another operator, if at all.
        names = change.pairs.topics.options.keys() | change.pairs.topics.removed
        shifted = {f"{own_id}-{name}" for name in names if change.pairs.topics.mapping.get(name) != name}
    else:
        shifts = renumbered([*unused, *current.intersection(facts.topics)], current)
        shifted = {old for old, new in shifts.items() if old != new}
    for topic in sorted({*unused, *shifted}):
        if count := _unprocessed(topic, facts):
            amount = (
                f"at least {counted(_MOST_COUNTED, 'record')}" if count >= _MOST_COUNTED else counted(count, "record")
            )
            consequence = "would pass to another operator" if topic in current else "would never be read"
            reason = (
                f"{topic} holds {amount} that the application has not processed. With the new topology, those records "
                f"{consequence}."
            )
            is_needed = change.added or change.new_topics or internal_name(topic, own_id) in change.kept
            is_needed = is_needed or (change.pairs is not None and topic in current)
            yield Finding(Check.UNPROCESSED_RECORDS, Effect.RISK if is_needed else Effect.WARNING, reason, _DRAIN_FIRST)


def _unprocessed(topic: str, facts: ClusterFacts) -> int:
    """The lag would also count markers, and records that were aborted."""
    count = 0
    for partition, bounds in facts.bounds_of([topic]).items():
        span = Span(partition, max(facts.commits.get(partition, 0), bounds.start), bounds.end)
        for batch, status in scan(facts.cluster, span) if span.length > 0 else ():
            count += batch.count(span.start, span.stop) if status in (BatchStatus.COMMITTED, BatchStatus.OPEN) else 0
            if count >= _MOST_COUNTED:
                return count
    return count


def check_directories(context: DoctorContext) -> Iterator[Finding]:
    for task in context.tasks:
        is_gone = context.is_orphaned(task)
        if is_gone:
            yield from _orphaned_task(task, context)
        for store in task.orphans:
            if target := _new_task(task, store, context.state):
                yield from _moved(task, store, target, context)
            elif not is_gone:
                reason = f"Store {store.name} is no longer in this task, and Streams does not open its directory."
                fix = "Keep the directory for as long as you may need its state, as it may be the only copy."
                yield Finding(Check.ORPHANED_STORE, Effect.WARNING, reason, fix, task.id, store.name)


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
        "not move the store's directory. "
    )
    keep = "Keep the order in which the code adds its sources, as Streams numbers sub-topologies in that order."
    if _is_logged(store, context):
        reason += "Streams will replay the store's whole changelog."
        yield Finding(Check.STORE_MOVED, Effect.WARNING, reason, f"{keep} That avoids the replay.", task.id, store.name)
    else:
        reason += "No changelog of the store is known, so its state would be lost."
        yield Finding(Check.STATE_LOST, Effect.RISK, reason, save_first(task, keep), task.id, store.name)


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
    if crashes and context.runtime.version.keeps_offsets_in_stores and not check_cleanup(task, context):
        effect = Effect.FAIL if topology else Effect.UNSAFE
        reason += " From Kafka 4.3, such a directory crashes the start of an application with a global store."
        fix = save_first(task, "Then move the directory out of state.dir.")
        if context.facts and all(_is_logged(store, context) for store in task.stores.values()):
            reason, fix = f"{reason} {backup_notice(context.application_dir, task.id)}", context.fixes.clear(task.id)
    else:
        delay = show_duration(max(context.settings.number("state.cleanup.delay.ms") or _DEFAULT_CLEANUP_DELAY, 0))
        reason += f" Streams removes such a directory by itself, once state.cleanup.delay.ms ({delay}) has passed."
        fix = save_first(task, "Nothing else needs doing.")
    yield Finding(Check.ORPHANED_TASK, effect, reason, fix)  # It names no task, as a crash stops them all.
