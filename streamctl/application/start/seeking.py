"""The third thing that Streams does with a task: it reads each changelog on from the saved offset."""

from collections.abc import Iterator

from streamctl.application import trust
from streamctl.application.saved import SavedTask
from streamctl.application.start.findings import Check, Effect, Finding
from streamctl.application.start.offsets import Reading
from streamctl.application.start.scene import ClusterFacts, Scene
from streamctl.model.topics import Bounds, Span
from streamctl.model.units import now, show_age, show_duration

_Problem = tuple[Check, Effect, str, str]

_NEAR = 10
"""An offset in the first such part of a log that retention is trimming is close to being lost."""
_LONGEST_PROBE = 100_000


def check_seeking(task: SavedTask, reading: Reading, scene: Scene, facts: ClusterFacts) -> Iterator[Finding]:
    bounds = facts.bounds.get(reading.partition)
    if bounds is None:
        problems = [*_no_log(task, reading, scene, facts)]
    else:
        problems = [*_open_transaction(reading, bounds, scene, facts)]
        if not reading.is_current:
            problems += list(_out_of_range(task, reading, bounds, scene)) or _doubts(reading, bounds, scene, facts)
    return (Finding(*problem, task.id, reading.layout.name if reading.layout else None) for problem in problems)


def _no_log(task: SavedTask, reading: Reading, scene: Scene, facts: ClusterFacts) -> Iterator[_Problem]:
    topic = reading.partition.topic
    if topic in facts.topics:
        return  # It has too few partitions, which is a matter for the checks of topics.
    if not (reading.layout and scene.is_own_changelog(reading.layout)):
        reason = f"Task {task.id} is restored from topic {topic}, which does not exist."
        yield Check.CHANGELOG_MISSING, Effect.FAIL, reason, f"Create the topic, and then: {scene.clear(task.id)}"
    elif reading.position or (reading.saved and reading.saved.copy.samples):
        reason = (
            f"Changelog {topic} does not exist, as after a reset. Streams will create it empty, "
            "and then either wipe the task or go on with rows that no log backs."
        )
        yield Check.CHANGELOG_MISSING, Effect.UNSAFE, reason, scene.clear(task.id)


def _out_of_range(task: SavedTask, reading: Reading, bounds: Bounds, scene: Scene) -> Iterator[_Problem]:
    position = reading.position
    if position is None or bounds.start <= position <= bounds.end:
        return
    subject = f"The next offset of {reading.partition} is {position}"
    if position > bounds.end:
        check, fix = Check.AHEAD_OF_LOG_END, scene.restore("--allow-rebuild")
        reason = f"{subject}, ahead of the log end {bounds.end}: the topic was recreated, or this is the wrong cluster."
        effect, consequence = Effect.UNSAFE, "Streams may go on with the rows that it has, or start the task over."
    else:
        check, fix = Check.BEHIND_LOG_START, scene.restore()
        reason = f"{subject}, behind the log start {bounds.start}."
        effect, consequence = Effect.WIPE, "Streams will rebuild the task from what the log still has."
        if not scene.runtime.exactly_once:
            effect = Effect.RISK
            consequence = (
                "Streams will replay all of the task's logs over its rows, so keys deleted meanwhile can stay."
            )
    if task.id.is_global:
        effect, fix = Effect.FAIL, scene.clear(task.id)
        consequence = "The global thread will die of it, and the application not run."
    yield check, effect, f"{reason} {consequence}", fix


def _doubts(reading: Reading, bounds: Bounds, scene: Scene, facts: ClusterFacts) -> Iterator[_Problem]:
    store, partition, info = reading.saved, reading.partition, facts.described[reading.partition.topic]
    position = bounds.start if reading.position is None else reading.position
    is_near = reading.position is not None and (position - bounds.start) * _NEAR < bounds.end - bounds.start
    if is_near and bounds.start and "delete" in info.policies:
        reason = f"The next offset of {partition} is {position}, and retention has moved its start to {bounds.start}."
        yield Check.NEAR_LOG_START, Effect.WARNING, reason, scene.restore()
    if store is None:
        return
    if store.copy.directory.segmented and not store.copy.directory.databases and position > bounds.start:
        reason = f"Store {store.name} has an offset but no segment, so Streams will resume it without its rows."
        yield Check.STORE_MISSING, Effect.RISK, reason, scene.restore("--rebuild", "--store", store.name)
    if cause := trust.why_from_another_log(store.task, store.name, facts.cluster.cluster_id(), partition.topic, info):
        reason = f"Store {store.name} is not of this log, and Streams will not notice: {cause}."
        yield Check.OTHER_LOG, Effect.RISK, reason, scene.restore("--allow-rebuild")
    life = trust.outlived_tombstones(store.task, store.name, info)
    if life is not None and store.copy.samples and _has_gaps(Span(partition, position, bounds.stable), facts):
        reason = (
            f"Store {store.name} is older than delete.retention.ms ({show_duration(life)}), and {partition} has been "
            "compacted beyond its offset. Keys whose tombstones are gone will come back."
        )
        yield Check.STALE_STATE, Effect.RISK, reason, scene.restore()


def _has_gaps(span: Span, facts: ClusterFacts) -> bool:
    """A long stretch is taken to have some."""
    return span.length > _LONGEST_PROBE or (span.length > 0 and facts.cluster.count_present(span) < span.length)


def _open_transaction(reading: Reading, bounds: Bounds, scene: Scene, facts: ClusterFacts) -> Iterator[_Problem]:
    if bounds.stable == bounds.end:
        return
    transaction = facts.cluster.open_transaction(reading.partition)
    name = transaction.transactional_id if transaction else None
    is_own_log = reading.layout is not None and scene.is_own_changelog(reading.layout)
    if (scene.is_running and is_own_log and (transaction is None or name)) or not (is_own_log or transaction):
        return  # A running application always has one, and it may have ended meanwhile.
    reason = f"{reading.partition} has an open transaction at offset {bounds.stable}"
    reason += f", of {transaction}" if transaction else ""
    if transaction and transaction.started_at:
        reason += f", begun {show_age(now() - transaction.started_at)} ago"
    fix = "Wait for its transaction.timeout.ms. If it outlasts that: kafka-transactions find-hanging"
    if scene.runtime.exactly_once:
        yield Check.OPEN_TRANSACTION, Effect.WARNING, f"{reason}. The restore waits until it ends.", fix
    elif is_own_log:
        consequence = "Under at-least-once Streams applies its records, though they may yet be aborted."
        yield Check.OPEN_TRANSACTION, Effect.RISK, f"{reason}. {consequence}", fix
