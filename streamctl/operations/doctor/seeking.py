"""The third thing that Streams does with a task: it reads each changelog on from the saved offset."""

from collections.abc import Iterator

from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.model.units import now, show_age
from streamctl.operations.doctor.context import ClusterFacts, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.offsets import RestorePosition
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.log_agreement import compare_with_log

_Problem = tuple[Check, Effect, str, str]

_LOG_LACKS_ROWS = (Check.BEHIND_LOG_START, Check.OTHER_LOG)
_NEAR = 10
"""An offset in the first such part of a log that retention is trimming is close to being lost."""


def check_seeking(
    task: LocalTask, reading: RestorePosition, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Finding]:
    bounds = facts.bounds.get(reading.partition)
    if bounds is None:
        problems = [*_no_log(task, reading, context, facts)]
    else:
        problems = [*_open_transaction(reading, bounds, context, facts)]
        if not reading.is_current:
            problems += list(_out_of_range(task, reading, bounds, context)) or _doubts(reading, bounds, context, facts)
    for check, effect, reason, fix in problems:
        replaces_rows = check in _LOG_LACKS_ROWS or (check is Check.AHEAD_OF_LOG_END and task.id.is_global)
        notice = f" {context.backup_notice(task)}" if replaces_rows else ""
        yield Finding(check, effect, reason + notice, fix, task.id, reading.layout.name if reading.layout else None)


def _no_log(
    task: LocalTask, reading: RestorePosition, context: DoctorContext, facts: ClusterFacts
) -> Iterator[_Problem]:
    topic = reading.partition.topic
    if topic in facts.topics:
        return  # It has too few partitions, which is a matter for the checks of topics.
    if not (reading.layout and context.is_own_changelog(reading.layout)):
        reason = f"Task {task.id} is restored from topic {topic}, which does not exist."
        then = f"If this is the right cluster, create and fill the topic, and then: {context.clear(task.id)}"
        yield Check.CHANGELOG_MISSING, Effect.FAIL, reason, context.keep_first(task, then)
    elif reading.position or (reading.saved and reading.saved.samples):
        reason = (
            f"Changelog {topic} does not exist, as after a reset or on the wrong cluster. Streams will create it "
            "empty, and then either wipe the task or go on with rows that no log backs."
        )
        then = "Check the cluster. If the application was reset on purpose, move the directory out of state.dir."
        yield Check.CHANGELOG_MISSING, Effect.UNSAFE, reason, context.keep_first(task, then)


def _out_of_range(
    task: LocalTask, reading: RestorePosition, bounds: Bounds, context: DoctorContext
) -> Iterator[_Problem]:
    position = reading.position
    if position is None or bounds.start <= position <= bounds.end:
        return
    subject = f"The next offset of {reading.partition} is {position}"
    if position > bounds.end:
        then = f"If this is the right cluster, and the topic holds the right rows: {context.restore('--allow-rebuild')}"
        check, fix = Check.AHEAD_OF_LOG_END, context.keep_first(task, then)
        reason = f"{subject}, ahead of the log end {bounds.end}: the topic was recreated, or this is the wrong cluster."
        effect, consequence = Effect.UNSAFE, "Streams may go on with the rows that it has, or start the task over."
    else:
        check, fix = Check.BEHIND_LOG_START, context.restore()
        reason = f"{subject}, behind the log start {bounds.start}."
        effect, consequence = Effect.WIPE, "Streams will rebuild the task from what the log still has."
        if not context.runtime.exactly_once:
            effect = Effect.RISK
            consequence = (
                "Streams will replay all of the task's logs over its rows, so keys deleted meanwhile can stay."
            )
    if task.id.is_global:
        effect, fix = Effect.FAIL, context.clear(task.id)
        consequence = "The global thread will die of it, and the application not run."
    yield check, effect, f"{reason} {consequence}", fix


def _doubts(
    reading: RestorePosition, bounds: Bounds, context: DoctorContext, facts: ClusterFacts
) -> Iterator[_Problem]:
    store, partition, info = reading.saved, reading.partition, facts.described[reading.partition.topic]
    position = bounds.start if reading.position is None else reading.position
    is_near = reading.position is not None and (position - bounds.start) * _NEAR < bounds.end - bounds.start
    if is_near and bounds.start and info.deletes:
        reason = f"The next offset of {partition} is {position}, and retention has moved its start to {bounds.start}."
        yield Check.NEAR_LOG_START, Effect.WARNING, reason, context.restore()
    if store is None:
        return
    if store.directory.segmented and not store.directory.databases and position > bounds.start:
        reason = f"Store {store.name} has an offset but no segment, so Streams will resume it without its rows."
        yield Check.STORE_MISSING, Effect.RISK, reason, context.restore("--rebuild", "--store", store.name)
    if cause := health.why_from_another_log(store, facts.cluster.cluster_id(), partition.topic, info):
        reason = f"Store {store.name} was not made from this changelog, and Streams will not notice: {cause}."
        yield Check.OTHER_LOG, Effect.RISK, reason, context.restore("--allow-rebuild")
    elif reading.position is not None and store.layout.verbatim.known is not False:
        yield from _disagreement(store, partition, position, context, facts)
    unread = [Span(partition, position, bounds.stable)]
    if cause := health.why_tombstones_may_be_missed(store, info, facts.cluster, unread):
        reason = f"Keys that were deleted may come back in store {store.name}, if their tombstones are gone: {cause}."
        yield Check.STALE_STATE, Effect.RISK, reason, context.restore()


def _disagreement(
    store: LocalStore, partition: TopicPartition, position: int, context: DoctorContext, facts: ClusterFacts
) -> Iterator[_Problem]:
    logs, info = {partition: (position, facts.bounds[partition])}, facts.described[partition.topic]
    found = compare_with_log(store, store.store_format, info, logs, facts.cluster, context.state.evidence.scratch)
    # A global store whose rows differ from its topic may just be filled by a processor.
    if found.is_unknown or (found.differing and store.layout.verbatim.value is False):
        reason = (
            f"Could not confirm that store {store.name} was made from today's {partition}: no record before the "
            "saved offset can be compared with the rows. That matters only if the topic was deleted and created again."
        )
        yield Check.OTHER_LOG, Effect.WARNING, reason, context.restore("--rebuild", "--store", store.name)
    elif found.differing:
        # After a crash, at-least-once allows a few writes that never reached the changelog.
        effect = Effect.WARNING if found.was_left_unclean and not found.mostly_differs else Effect.RISK
        reason = f"Streams will resume store {store.name}, though {found}."
        yield Check.OTHER_LOG, effect, reason, context.restore("--allow-rebuild")


def _open_transaction(
    reading: RestorePosition, bounds: Bounds, context: DoctorContext, facts: ClusterFacts
) -> Iterator[_Problem]:
    if bounds.stable == bounds.end:
        return
    transaction = facts.cluster.open_transaction(reading.partition)
    name = transaction.transactional_id if transaction else None
    is_own_log = reading.layout is not None and context.is_own_changelog(reading.layout)
    if (context.is_running and is_own_log and (transaction is None or name)) or not (is_own_log or transaction):
        return  # A running application always has one, and it may have ended meanwhile.
    reason = f"{reading.partition} has an open transaction at offset {bounds.stable}"
    reason += f", of {transaction}" if transaction else ""
    if transaction and transaction.started_at:
        reason += f", begun {show_age(now() - transaction.started_at)} ago"
    fix = "Wait for its transaction.timeout.ms. If it outlasts that: kafka-transactions find-hanging"
    if context.runtime.exactly_once:
        yield Check.OPEN_TRANSACTION, Effect.WARNING, f"{reason}. The restore waits until it ends.", fix
    elif is_own_log:
        consequence = "Under at-least-once Streams applies its records, though they may yet be aborted."
        yield Check.OPEN_TRANSACTION, Effect.RISK, f"{reason}. {consequence}", fix
