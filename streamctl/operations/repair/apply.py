"""Carries out a repair. The plan goes into the journal before the first change, and leaves it after the last."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from streamctl.cluster.cluster import Cluster
from streamctl.errors import DamagedError, PartlyAppliedError, StaleError, StreamctlError, UsageError, explain
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import Commit, TopicInfo, TopicPartition
from streamctl.operations.repair import backup, checks
from streamctl.operations.repair.history import new_history, record_rewrites, rewritten
from streamctl.operations.repair.journal import Journal, require_room
from streamctl.operations.repair.local import update_tasks
from streamctl.operations.repair.relocation import set_aside
from streamctl.operations.repair.rights import require_rights
from streamctl.operations.repair.sources import SpreadLog
from streamctl.operations.repair.spread import spread_jobs
from streamctl.operations.repair.topic_changes import delete_replaced, shape_topics
from streamctl.operations.repair.values import RepairPlan, RepairResult, Seen, Stage, WriteMethod, noun_for
from streamctl.operations.repair.write_job import WriteJob, Written
from streamctl.registry.client import Registry
from streamctl.registry.subjects import write_subjects
from streamctl.settings.registry import RegistryAddress
from streamctl.state.files import scratch_directory
from streamctl.state.staging import staging_area
from streamctl.workers.pool import run_jobs

_NO_COMMIT = -1


def require_applicable(cluster: Cluster, plan: RepairPlan, wait: float = 0) -> RepairPlan:
    """Every check that comes before the first change. Returns the plan as far as an earlier run has got with it."""
    if plan.is_preview:
        raise UsageError("The plan is for partition counts that the inputs do not have.", "Grow the inputs first.")
    if plan.source_id:
        checks.require_stopped(cluster, plan.source_id, (), (), wait)
    directories = list(map(Path, plan.application_dirs))
    checks.require_stopped(cluster, plan.application_id, directories, checks.watched(cluster, plan), wait)
    checks.require_current(cluster, plan := checks.plan_to_carry_out(cluster, plan))
    if not plan.is_empty:
        require_rights(cluster, plan)
    return plan


def apply_repair(
    cluster: Cluster,
    plan: RepairPlan,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    scratch_dir: Path | None = None,
    registry: RegistryAddress | None = None,
    on_progress: OnProgress = ignore_progress,
) -> RepairResult:
    """More than one job starts processes, so the calling script needs an `if __name__ == "__main__"` guard."""
    started, plan = time.monotonic(), require_applicable(cluster, plan)
    if plan.is_empty:
        return RepairResult(plan, {}, 0)
    if plan.subjects and registry is None:
        raise UsageError(f"The {noun_for(plan.command)} changes schema subjects.", "Pass --schema-registry.")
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
                written = _write(cluster, plan, context, registry, jobs, on_progress)
                plan = _confirm(cluster, plan, written, _commit(cluster, plan, written))
                if plan.tasks or plan.tasks_set_aside:
                    journal.write(plan)
            if plan.stage is Stage.WRITTEN and plan.tasks_set_aside:
                set_aside(plan, areas)
                journal.write(plan := replace(plan, stage=Stage.SET_ASIDE))
            update_tasks(cluster, plan, areas, jobs, memory)
            stack.close()  # The journal goes last, so that no kill comes after it.
            journal.remove()
        except (StreamctlError, OSError) as error:
            raise _partly_applied(cluster, plan, explain(error)) from error
    counts = {partition: end - first for partition, (first, end) in written.items()}
    return RepairResult(plan, counts, time.monotonic() - started)


def _partly_applied(cluster: Cluster, plan: RepairPlan, cause: StreamctlError) -> StreamctlError:
    """Exit 9 promises that a rerun finishes, so damage keeps its own code."""
    message = f"The {noun_for(plan.command)} stopped part of the way, so do not start the application. {cause}"
    if isinstance(cause, DamagedError):
        return DamagedError(message, f"{cause.hint} {checks.how_to_end(cluster, plan)}".strip())
    return PartlyAppliedError(message, f"{cause.hint} {checks.how_to_finish(plan)}".strip())


def _prepare(cluster: Cluster, plan: RepairPlan, journal: Journal) -> None:
    """Changes nothing of the application's, except that it puts back the settings which a killed repair has left."""
    require_room(plan)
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
    if rewritten(plan):
        cluster.topic_admin.create(new_history(plan.application_id))
        require_rights(cluster, plan)


def _write(
    cluster: Cluster,
    plan: RepairPlan,
    context: JobContext,
    registry: RegistryAddress | None,
    jobs: int,
    on_progress: OnProgress,
) -> dict[TopicPartition, Written]:
    spreads = {each.source.spread for each in plan.writes if isinstance(each.source, SpreadLog)}
    with closing(run_jobs(spread_jobs(spreads), context, jobs, ignore_progress)) as spread:
        deque(spread, maxlen=0)
    if registry:
        write_subjects(Registry(registry), plan.subjects)
    shape_topics(cluster, plan)
    if plan.new_topics:
        require_rights(cluster, plan)
    record_rewrites(cluster, plan)
    delete_replaced(cluster, plan)
    described = cluster.describe({each.topic for each in plan.writes})
    bounds = cluster.bounds([each.partition for each in plan.writes])
    work = [WriteJob(each, bounds[each.partition], _largest_batch(described[each.topic])) for each in plan.writes]
    with closing(run_jobs(work, context, jobs, on_progress)) as ended:
        return {work[index].write.partition: written for index, written in ended}


def _largest_batch(topic: TopicInfo) -> int | None:
    return min(filter(None, [topic.number("max.message.bytes"), topic.segment_bytes]), default=None)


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
    before = {partition: at for partition, at in before.items() if partition.topic not in plan.removed_topics}
    return {partition: offset for partition, offset in (before | targets).items() if offset != _NO_COMMIT}


def _confirm(
    cluster: Cluster, plan: RepairPlan, written: Mapping[TopicPartition, Written], commits: Mapping[TopicPartition, int]
) -> RepairPlan:
    """Checks that the cluster has had this run's writes and no others. Nothing fences another producer."""
    ends = {
        TopicPartition(topic, number): end for topic, number, end in plan.seen.ends if topic not in plan.removed_topics
    }
    ends |= {partition: each.end for partition, each in written.items()}
    seen = Seen(
        plan.seen.topic_ids | dict(cluster.topic_ids({*plan.removed_topics, *(e.name for e in plan.new_topics)})),
        tuple((*partition, end) for partition, end in ends.items()),
        tuple((*partition, offset) for partition, offset in commits.items()),
        source_commits=plan.seen.source_commits,
    )
    plan = replace(plan, stage=Stage.WRITTEN, seen=seen)
    for application_id in filter(None, (plan.application_id, plan.source_id)):
        checks.require_stopped(cluster, application_id, (), ())
    if change := checks.why_stale(cluster, plan):
        raise StaleError(
            f"Somebody else was at work during the {noun_for(plan.command)}: {change}.", "Stop every instance."
        )
    return plan
