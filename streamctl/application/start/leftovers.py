"""What earlier topologies have left behind, and the names that will leave more."""

from collections.abc import Iterator

from streamctl.application.internal_topics import internal_name, is_generated, longer_claimant
from streamctl.application.saved import SavedTask
from streamctl.application.start.findings import Check, Effect, Finding
from streamctl.application.start.scene import ClusterFacts, Scene
from streamctl.model.names import changelog_topic, listed
from streamctl.model.task import GLOBAL_SUBTOPOLOGY


def check_leftovers(scene: Scene) -> Iterator[Finding]:
    for task in scene.state.tasks:
        if is_orphaned(task, scene):
            yield from _orphaned_task(task, scene)
            continue
        for store in task.orphans:
            reason = f"Store {store.name} is no longer in this task, and its directory only takes space."
            fix = "Delete the directory while the application is stopped."
            yield Finding(Check.ORPHANED_STORE, Effect.WARNING, reason, fix, task.id, store.name)
    if scene.facts:
        yield from _orphaned_topics(scene, scene.facts)
    if generated := [store.name for store in scene.state.layout.stores if is_generated(store.name)]:
        reason = f"An operator added before these stores renames them, which loses their state: {listed(generated, 4)}."
        fix = "Name the stores, with Materialized.as, StreamJoined.as or Suppressed.withName."
        yield Finding(Check.GENERATED_NAMES, Effect.WARNING, reason, fix)


def is_orphaned(task: SavedTask, scene: Scene) -> bool:
    """Whether the application will never be given this task."""
    if topology := scene.state.evidence.topology:
        if task.id.subtopology not in topology.subtopologies():
            return True
    elif task.orphans and not task.stores:
        return True
    counts = [each.partitions.known for each in task.layouts if each.changelog.known and scene.facts]
    return not task.id.is_global and task.id.partition >= max(filter(None, counts), default=task.id.partition + 1)


def _orphaned_task(task: SavedTask, scene: Scene) -> Iterator[Finding]:
    if not task.copy.stores:
        return  # Streams makes empty directories for stateless tasks, and clears them itself.
    topology = scene.state.evidence.topology
    effect, reason = Effect.WARNING, f"The application has no task {task.id} any more."
    kept = topology.subtopologies() if topology else {each.subtopology.known for each in scene.state.layout.stores}
    if GLOBAL_SUBTOPOLOGY in kept and task.id.subtopology not in kept and scene.runtime.version.keeps_offsets_in_stores:
        effect = Effect.FAIL if topology else Effect.UNSAFE
        reason += " From Kafka 4.3, its directory crashes the start of an application that has a global store."
    yield Finding(Check.ORPHANED_TASK, effect, reason, scene.clear(task.id))


def _orphaned_topics(scene: Scene, facts: ClusterFacts) -> Iterator[Finding]:
    own_id, evidence = scene.application_id, scene.state.evidence
    if not (evidence.topology or evidence.layout):
        return
    used = {changelog_topic(own_id, store.name) for store in scene.state.layout.stores}
    used |= {store.changelog.value or "" for store in scene.state.layout.stores}
    if evidence.topology:
        used |= {prefix + name for name in evidence.topology.topics() for prefix in ("", f"{own_id}-")}
    internal = [topic for topic in facts.topics if internal_name(topic, own_id) and topic not in used]
    unused = [topic for topic in sorted(internal) if evidence.topology or topic.endswith("-changelog")]
    groups = facts.cluster.group_ids() if unused else ()
    for topic in (topic for topic in unused if not longer_claimant(topic, own_id, groups)):
        reason = f"The application no longer uses {topic}. If a store was renamed, its state is still there."
        fix = scene.delete_topic(topic)
        yield Finding(Check.ORPHANED_TOPIC, Effect.WARNING, reason, fix)
