"""The third thing that Streams does with a task: it reads each changelog on from the saved offset."""

from collections.abc import Iterator

from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.model.units import now, show_age
from streamctl.operations.doctor.context import ClusterFacts, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding, Problem
from streamctl.operations.doctor.fixes import backup_notice, save_first
from streamctl.operations.doctor.saved_offsets import RestorePosition
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.log_agreement import compare_with_log

_LOG_LACKS_ROWS = (Check.BEHIND_LOG_START, Check.OTHER_LOG)
_NEAR = 10
"""An offset in the oldest tenth of a changelog that retention is trimming will soon be deleted."""


def check_changelog(
    task: LocalTask, position: RestorePosition, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Finding]:
    bounds = facts.bounds.get(position.partition)
    if bounds is None:
        problems = [*_missing_topic(task, position, context, facts)]
    else:
        problems = [*_open_transaction(position, bounds, context, facts)]
        if not position.is_current:
            problems += list(_out_of_range(task, position, bounds, context)) or _in_range(
                position, bounds, context, facts
            )
    for check, effect, reason, fix in problems:
        replaces_rows = check in _LOG_LACKS_ROWS or (check is Check.AHEAD_OF_LOG_END and task.id.is_global)
        notice = f" {backup_notice(context.application_dir, task.id)}" if replaces_rows else ""
        yield Finding(check, effect, reason + notice, fix, task.id, position.layout.name if position.layout else None)


def _missing_topic(
    task: LocalTask, position: RestorePosition, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Problem]:
    topic = position.partition.topic
    if topic in facts.topics:
        return  # It has too few partitions, which is a matter for the checks of topics.
    if not (position.layout and context.is_own_changelog(position.layout)):
        reason = f"Task {task.id} is restored from topic {topic}, which does not exist."
        clear = context.fixes.clear(task.id)
        then = f"If this is the right cluster, create and fill the topic. Then clear the task: {clear}"
        yield Check.CHANGELOG_MISSING, Effect.FAIL, reason, save_first(task, then)
    elif position.offset or (position.saved and position.saved.samples):
        reason = (
            f"Changelog {topic} does not exist: the application was reset, or this is the wrong cluster. Streams will "
            "create an empty changelog, and then either wipe the task or go on with rows that the changelog does not "
            "have."
        )
        then = (
            "Check the cluster address. If the application was reset, move the directory out of state.dir. If the "
            f"changelog was deleted by mistake, rebuild it from the disk: {context.fixes.republish()}"
        )
        yield Check.CHANGELOG_MISSING, Effect.UNSAFE, reason, save_first(task, then)


def _out_of_range(
    task: LocalTask, position: RestorePosition, bounds: Bounds, context: DoctorContext
) -> Iterator[Problem]:
    offset = position.offset
    if offset is None or bounds.start <= offset <= bounds.end:
        return
    subject = f"The task resumes {position.partition} at offset {offset}"
    if offset > bounds.end:
        rebuild = context.fixes.restore("--allow-rebuild")
        then = f"If this is the right cluster, and the topic holds the right rows, rebuild the task: {rebuild}"
        if position.layout and context.is_own_changelog(position.layout):
            then = f"If the disk has the right rows, run `{context.fixes.republish()}`. {then}"
        check, fix = Check.AHEAD_OF_LOG_END, save_first(task, then)
        reason = f"{subject}, ahead of the log end {bounds.end}: the topic was recreated, or this is the wrong cluster."
        effect, consequence = Effect.UNSAFE, "Streams may go on with the present rows, or rebuild the task."
    else:
        check, fix = Check.BEHIND_LOG_START, context.fixes.restore()
        reason = f"{subject}, behind the log start {bounds.start}."
        effect, consequence = Effect.WIPE, "Streams will rebuild the task from what the changelog still has."
        if not context.runtime.exactly_once:
            effect = Effect.RISK
            consequence = "Streams will replay the task's changelogs over the present rows, so deleted keys can remain."
    if task.id.is_global:
        effect, fix = Effect.FAIL, context.fixes.clear(task.id)
        consequence = "The global thread will fail on that offset, which stops the application."
    yield check, effect, f"{reason} {consequence}", fix


def _in_range(
    position: RestorePosition, bounds: Bounds, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Problem]:
    store, partition, info = position.saved, position.partition, facts.described[position.partition.topic]
    offset = bounds.start if position.offset is None else position.offset
    is_near = position.offset is not None and (offset - bounds.start) * _NEAR < bounds.end - bounds.start
    if is_near and bounds.start and info.deletes:
        reason = (
            f"The task resumes {partition} at offset {offset}, and retention has already deleted the records before "
            f"offset {bounds.start}. If retention passes the task's offset, the task cannot resume."
        )
        yield Check.NEAR_LOG_START, Effect.WARNING, reason, context.fixes.restore()
    if store is None:
        return
    is_input = not (store.task.id.is_global or context.is_own_changelog(store.layout))
    if is_input and position.offset and facts.commits.get(partition, offset) < min(offset, bounds.stable):
        reason = (
            f"Store {store.name} has applied its source {partition} up to offset {offset}, but the group's commit is "
            f"{facts.commits[partition]}, as after a rollback. Streams will process the input from there against rows "
            "that are too new."
        )
        yield Check.AHEAD_OF_COMMIT, Effect.RISK, reason, context.fixes.restore()
    if store.directory.segmented and not store.directory.databases and offset > bounds.start:
        reason = (
            f"Store {store.name} has a saved offset but no segment. Streams will go on from that offset with an empty "
            "store."
        )
        yield Check.STORE_MISSING, Effect.RISK, reason, context.fixes.restore("--rebuild", "--store", store.name)
    cause = health.why_from_another_log(store, facts.cluster.cluster_id(), partition.topic, info)
    if cause := cause or facts.history.why_outdated(store, partition, info):
        reason = f"Store {store.name} was not built from this changelog, and Streams will not notice: {cause}."
        yield Check.OTHER_LOG, Effect.RISK, reason, context.fixes.restore("--allow-rebuild")
    elif position.offset is not None and store.layout.verbatim.known is not False:
        yield from _compare_rows(store, partition, offset, context, facts)
    unread = [Span(partition, offset, bounds.stable)]
    if cause := health.why_tombstones_may_be_missed(store, info, facts.cluster, unread):
        reason = f"Keys that were deleted may come back in store {store.name}, if their tombstones are gone: {cause}."
        yield Check.STALE_STATE, Effect.RISK, reason, context.fixes.restore()


def _compare_rows(
    store: LocalStore, partition: TopicPartition, offset: int, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Problem]:
    logs, info = {partition: (offset, facts.bounds[partition])}, facts.described[partition.topic]
    found = compare_with_log(store, store.store_format, info, logs, facts.cluster, context.evidence.scratch)
    # A global store whose rows differ from its topic may just be filled by a processor.
    if found.is_unknown or (found.differing and store.layout.verbatim.value is False):
        reason = (
            f"Could not confirm that store {store.name} was built from the present {partition}: no record before the "
            "saved offset can be compared with the rows. That matters only if the topic was deleted and created again."
        )
        yield Check.OTHER_LOG, Effect.WARNING, reason, context.fixes.restore("--rebuild", "--store", store.name)
    elif found.differing:
        # After a crash, at-least-once allows a few writes that never reached the changelog.
        effect = Effect.WARNING if found.was_left_unclean and not found.mostly_differs else Effect.RISK
        reason = f"Streams will resume store {store.name}, though {found}."
        yield Check.OTHER_LOG, effect, reason, context.fixes.restore("--allow-rebuild")


def _open_transaction(
    position: RestorePosition, bounds: Bounds, context: DoctorContext, facts: ClusterFacts
) -> Iterator[Problem]:
    if bounds.stable == bounds.end:
        return
    transaction = facts.cluster.open_transaction(position.partition)
    name = transaction.transactional_id if transaction else None
    is_own_log = position.layout is not None and context.is_own_changelog(position.layout)
    if (context.is_running and is_own_log and (transaction is None or name)) or not (is_own_log or transaction):
        return  # A running application always has one, and it may have ended meanwhile.
    reason = f"{position.partition} has an open transaction at offset {bounds.stable}"
    reason += f", of {transaction}" if transaction else ""
    if transaction and transaction.started_at:
        reason += f", begun {show_age(now() - transaction.started_at)} ago"
    fix = (
        "Wait until the producer's transaction.timeout.ms has passed. If the transaction is still open then, run "
        "`kafka-transactions find-hanging`."
    )
    if context.runtime.exactly_once:
        yield Check.OPEN_TRANSACTION, Effect.WARNING, f"{reason}. Streams waits for it before restoring.", fix
    elif is_own_log:
        consequence = "Under at-least-once, Streams restores the transaction's records, though they may yet be aborted."
        yield Check.OPEN_TRANSACTION, Effect.RISK, f"{reason}. {consequence}", fix
