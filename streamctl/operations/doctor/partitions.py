"""Whether the topics have the partitions that the topology needs, and keys are still in the right tasks."""

import re
from collections.abc import Iterator

from streamctl.application.internal_topics import require_not_hidden
from streamctl.application.partition_counts import RequiredPartitions
from streamctl.application.placement.examiner import PlacementExaminer
from streamctl.application.placement.values import REMEDY, Placement, explain_placement
from streamctl.application.topology import Topology
from streamctl.model.layout import StoreLayout
from streamctl.model.names import listed
from streamctl.model.units import counted
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding

_JOIN = re.compile("join", re.IGNORECASE)


def check_partitions(deployment: Deployment, facts: ClusterFacts) -> Iterator[Finding]:
    topology = deployment.evidence.topology
    prefix = f"{deployment.application_id}-"
    required = RequiredPartitions(prefix, deployment.repartition_names, topology, facts.topics) if topology else None
    if topology and required:
        yield from _inputs(topology, required, facts)
        yield from _joins(topology, required)
        yield from _repartitions(required, deployment)
    for store in deployment.layout.stores:
        topic, subtopology = store.changelog.value or "", store.subtopology.known
        if subtopology is None or not deployment.is_own_changelog(store) or topic not in facts.topics:
            continue
        tasks = required.tasks(subtopology) if required else _task_count_from_state(store, deployment, facts)
        if tasks and tasks != facts.topics[topic]:
            reason = (
                f"Changelog {topic} has {counted(facts.topics[topic], 'partition')}, but the input topics of store "
                f"{store.name} need {tasks}. Streams refuses to start."
            )
            yield Finding(Check.CHANGELOG_PARTITIONS, Effect.FAIL, reason, _fix(deployment), store=store.name)


def _fix(deployment: Deployment) -> str:
    return (
        f"To keep the state, move it to the new partitions. Preview that with `{deployment.fixes.rescale()}`. "
        f"{deployment.fixes.reprocess_advice()}"
    )


def _inputs(topology: Topology, required: RequiredPartitions, facts: ClusterFacts) -> Iterator[Finding]:
    read = {name for each in topology.subtopologies() for name in topology.sources_of(each)}
    if missing := sorted(name for name in read - required.internal if required.actual(name) is None):
        require_not_hidden(facts.cluster, missing, facts.topics)
        reason = f"The topology reads topics that do not exist: {listed(missing)}."
        yield Finding(Check.INPUT_MISSING, Effect.FAIL, reason, "Create the topics, or correct --bootstrap-server.")


def _joins(topology: Topology, required: RequiredPartitions) -> Iterator[Finding]:
    for inputs, store in {inputs: store for store, inputs in required.joins.items()}.items():
        counts = {name: count for name in sorted(inputs - required.internal) if (count := required.actual(name))}
        if len(set(counts.values())) > 1:
            described = listed(f"{name} has {count}" for name, count in counts.items())
            effect, consequence = _of_unequal_inputs(store, topology, required)
            reason = (
                f"The topics that feed store {store} have different numbers of partitions: {described}. {consequence}"
            )
            fix = "Give the topics the same number of partitions, or call repartition() on one of the streams."
            yield Finding(Check.CO_PARTITIONING, effect, reason, fix, store=store)


def _of_unequal_inputs(store: str, topology: Topology, required: RequiredPartitions) -> tuple[Effect, str]:
    """The assignor checks only the joins of the DSL, and only in a topology that has a repartition topic."""
    if not required.internal:
        return Effect.RISK, "Under the classic protocol Streams starts anyway, and equal keys go to different tasks."
    if any(map(_JOIN.search, [store, *topology.users_of(store)])):
        return Effect.FAIL, "Streams refuses to start such a join."
    return Effect.UNSAFE, "In a join, Streams refuses to start. Otherwise equal keys go to different tasks."


def _repartitions(required: RequiredPartitions, deployment: Deployment) -> Iterator[Finding]:
    for name in sorted(required.internal):
        actual, derived = required.actual(name), required.derived(name)
        if actual and derived and actual != derived:
            reason = f"{deployment.application_id}-{name} has {counted(actual, 'partition')} where {derived} are needed"
            effect = Effect.FAIL if required.is_derived(name) else Effect.UNSAFE
            reason += "." if effect is Effect.FAIL else ", unless the application sets that number itself."
            yield Finding(Check.REPARTITION_PARTITIONS, effect, reason, _fix(deployment))


def _task_count_from_state(store: StoreLayout, deployment: Deployment, facts: ClusterFacts) -> int | None:
    """At least as many as the partitions of the inputs in the stores' positions, and of their changelogs."""
    siblings = [each for each in deployment.layout.stores if each.subtopology.known == store.subtopology.known]
    topics = {each.changelog.value or "" for each in siblings if deployment.is_own_changelog(each)}
    for task in deployment.tasks:
        if task.id.subtopology == store.subtopology.known:
            topics.update(topic for each in task.current_stores for topic, _ in each.position)
    return max((facts.topics[topic] for topic in topics if topic in facts.topics), default=None)


def check_placement(deployment: Deployment) -> Iterator[Finding]:
    """It concerns the whole application, so the changelog is sampled also for tasks that are on other instances."""
    cluster, topics = (facts.cluster, facts.topics) if (facts := deployment.facts) else (None, {})
    examiner = PlacementExaminer(
        deployment.application_id, deployment.evidence.topology, deployment.tasks, cluster, topics
    )
    for store in deployment.layout.stores:
        if store.is_global or not store.changelog.known or (store.partitions.value or 1) == 1:
            continue
        result, sample = examiner.decide_with_changelog(store, examiner.sample_state(store))
        if not result.is_suspect:
            continue
        reason = f"Store {store.name}: {explain_placement(store, result)}"
        if result.placement is Placement.MISPLACED:
            reason += f" That holds for {len(result.misplaced_keys):,} of {counted(len(sample.keys), 'sampled key')}."
            fix = (
                f"`streamctl verify` lists the keys. To move them, see `{deployment.fixes.rescale()}`. "
                f"{REMEDY} {deployment.fixes.reprocess_advice()}"
            )
            yield Finding(Check.MISPLACED_KEYS, Effect.RISK, reason, fix, store=store.name)
        else:
            fix = "Find out whether partitions were added to the store's input topics. If not, nothing is wrong."
            yield Finding(Check.MISPLACED_KEYS, Effect.WARNING, reason, fix, store=store.name)
