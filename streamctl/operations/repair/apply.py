"""Carries out a repair. The plan goes into the journal before the first change, and leaves it after the last."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from streamctl.cluster.cluster import Cluster
from streamctl.errors import DamagedError, PartlyAppliedError, StaleError, StreamctlError, explain
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import Commit, TopicInfo, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair import backup, checks
from streamctl.operations.repair.journal import Journal
from streamctl.operations.repair.local import update_tasks
from streamctl.operations.repair.values import RepairPlan, RepairResult, Seen, Stage, WriteMethod
from streamctl.operations.repair.write_job import WriteJob, Written
from streamctl.state.files import scratch_directory
from streamctl.state.staging import staging_area
from streamctl.workers.pool import run_jobs

_NO_COMMIT = -1
_KEEP_ALL_UNTIL_DELETED = {"cleanup.policy": "compact,delete", "retention.ms": "-1", "retention.bytes": "-1"}
_FILLER_KEY = b"streamctl" + bytes(16)
"""It ends in the time 0, and so is a valid key for every kind of store."""


def require_applicable(cluster: Cluster, plan: RepairPlan, wait: float = 0) -> RepairPlan:
    """Every check that comes before the first change. Returns the plan as far as an earlier run has got with it."""
    directories = list(map(Path, plan.application_dirs))
    checks.require_stopped(cluster, plan.application_id, directories, checks.watched(cluster, plan), wait)
    checks.require_current(cluster, plan := checks.plan_to_carry_out(cluster, plan))
    if not plan.is_empty:
        checks.require_rights(cluster, plan)
    return plan


def apply_repair(
    cluster: Cluster,
    plan: RepairPlan,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    scratch_dir: Path | None = None,
    on_progress: OnProgress = ignore_progress,
) -> RepairResult:
    """More than one job starts processes, so the calling script needs an `if __name__ == "__main__"` guard."""
    started, plan = time.monotonic(), require_applicable(cluster, plan)
    if plan.is_empty:
        return RepairResult(plan, {}, 0)
    journal, written = Journal(cluster, plan.application_id), dict[TopicPartition, Written]()
    with ExitStack() as stack:
        areas = {path: stack.enter_context(staging_area(Path(path))) for path in plan.application_dirs}
        context = JobContext(cluster, stack.enter_context(scratch_directory(scratch_dir)), memory)
        if plan.stage is Stage.PLANNED:
            _prepare(cluster, plan, journal)
        try:
            if plan.stage is Stage.PLANNED:
                journal.write(plan := replace(plan, stage=Stage.BEGUN))
            if plan.undo:
                backup.mark_in_use(Path(plan.undo.directory))
            if plan.stage is Stage.BEGUN:
                written = _write(cluster, plan, context, jobs, on_progress)
                plan = _confirm(cluster, plan, written, _commit(cluster, plan, written))
                if plan.tasks:
                    journal.write(plan)
            update_tasks(cluster, plan, areas, jobs, memory)
            stack.close()  # The journal goes last, so that no kill comes after it.
            journal.remove()
        except (StreamctlError, OSError) as error:
            raise _partly_applied(plan, explain(error)) from error
    counts = {partition: end - first for partition, (first, end) in written.items()}
    return RepairResult(plan, counts, time.monotonic() - started)


def _partly_applied(plan: RepairPlan, cause: StreamctlError) -> StreamctlError:
    """Exit 9 promises that a rerun finishes, so damage keeps its own code."""
    message = f"The {plan.command} stopped part of the way, so do not start the application. {cause}"
    if isinstance(cause, DamagedError):
        return DamagedError(message, f"{cause.hint} {checks.how_to_end(plan)}".strip())
    return PartlyAppliedError(message, f"{cause.hint} {checks.how_to_finish(plan)}".strip())


def _prepare(cluster: Cluster, plan: RepairPlan, journal: Journal) -> None:
    """Changes nothing of the application's, except that it puts back the settings which a killed repair has left."""
    if plan.undo:
        backup.check_backup_dir(Path(plan.undo.directory), list(map(Path, plan.application_dirs)))
    if plan.supersedes:
        for topic in plan.lasting_settings.keys() & cluster.topics().keys():
            cluster.topic_admin.configure(topic, plan.lasting_settings[topic])
    if plan.undo:
        backup.save_for_undo(cluster, plan.application_id, plan.undo)
        checks.require_stopped(cluster, plan.application_id, (), checks.watched(cluster, plan))
    checks.require_current(cluster, plan)  # The locks are held by now, and a backup takes time.
    journal.create()


def _write(
    cluster: Cluster, plan: RepairPlan, context: JobContext, jobs: int, on_progress: OnProgress
) -> dict[TopicPartition, Written]:
    for topic in plan.new_topics:
        cluster.topic_admin.create(topic)
    if plan.new_topics:
        checks.require_rights(cluster, plan)
    _delete_replaced(cluster, plan)
    described = cluster.describe({each.topic for each in plan.writes})
    bounds = cluster.bounds([each.partition for each in plan.writes])
    work = [WriteJob(each, bounds[each.partition], _largest_batch(described[each.topic])) for each in plan.writes]
    with closing(run_jobs(work, context, jobs, on_progress)) as ended:
        return {work[index].write.partition: written for index, written in ended}


def _largest_batch(topic: TopicInfo) -> int | None:
    return min(filter(None, [topic.number("max.message.bytes"), topic.segment_bytes]), default=None)


def _delete_replaced(cluster: Cluster, plan: RepairPlan) -> None:
    """Two more records are deleted than there were, so that even a disk that had read them all is behind the log start.

    One would pass for the marker of the disk's last transaction.
    """
    admin = cluster.topic_admin
    replaced = [each.partition for each in plan.writes if each.method is WriteMethod.REPLACE]
    ends = {partition: bounds.end for partition, bounds in cluster.bounds(replaced).items() if bounds.end}
    for topic in sorted(plan.lasting_settings.keys() & {each.topic for each in ends}):
        admin.configure(topic, _KEEP_ALL_UNTIL_DELETED)
    for partition, end in ends.items():
        admin.producer(partition, end).append([[(_FILLER_KEY, None, now(), None, 0)] * 2])
        admin.delete_records(partition, end + 2)
    for topic in sorted(plan.lasting_settings.keys() & {each.topic for each in ends}):
        admin.configure(topic, plan.lasting_settings[topic])


def _commit(cluster: Cluster, plan: RepairPlan, written: Mapping[TopicPartition, Written]) -> dict[TopicPartition, int]:
    """Returns the offsets that the group should have by now."""
    requeued = {
        each.partition: written[each.partition].first for each in plan.writes if each.method is WriteMethod.REQUEUE
    }
    targets = {each.partition: _NO_COMMIT if each.target is None else each.target for each in plan.moves} | requeued
    if plan.delete_group:
        cluster.groups.delete(plan.application_id)
    commits = {each.partition: Commit(targets[each.partition], each.metadata) for each in plan.moves}
    if refused := cluster.groups.commit(plan.application_id, commits):
        reasons = listed(f"{partition} ({reason})" for partition, reason in refused.items())
        raise StreamctlError(f"The broker refused to commit these offsets: {reasons}.")
    before = {} if plan.delete_group else {TopicPartition(topic, n): at for topic, n, at in plan.seen.commits}
    return {partition: offset for partition, offset in (before | targets).items() if offset != _NO_COMMIT}


def _confirm(
    cluster: Cluster, plan: RepairPlan, written: Mapping[TopicPartition, Written], commits: Mapping[TopicPartition, int]
) -> RepairPlan:
    """Checks that the cluster has had this run's writes and no others. Nothing fences another producer."""
    ends = {TopicPartition(topic, number): end for topic, number, end in plan.seen.ends}
    ends |= {partition: each.end for partition, each in written.items()}
    seen = Seen(
        plan.seen.topic_ids | dict(cluster.topic_ids([each.name for each in plan.new_topics])),
        tuple((*partition, end) for partition, end in ends.items()),
        tuple((*partition, offset) for partition, offset in commits.items()),
    )
    plan = replace(plan, stage=Stage.WRITTEN, seen=seen)
    checks.require_stopped(cluster, plan.application_id, (), ())
    if change := checks.why_stale(cluster, plan):
        raise StaleError(f"Somebody else was at work during the {plan.command}: {change}.", "Stop every instance.")
    return plan
