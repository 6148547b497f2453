"""Carries out a restore. Workers build in staging; only this process publishes, a whole task at a time."""

import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from streamctl.errors import PartlyAppliedError, StaleError, StreamctlError, UnreachableError, explain
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.task import TaskId
from streamctl.model.topics import LogSource
from streamctl.operations.restore.shard import begin_shard, end_shard
from streamctl.operations.restore.values import RestorePlan, RestoreResult
from streamctl.state.directory import size_of
from streamctl.state.staging import require_unchanged, staging_area
from streamctl.stores.build import Built
from streamctl.stores.install import Installer, StorePlan, TaskPlan
from streamctl.stores.rows import RowSource
from streamctl.stores.snapshot_rows import rows_from
from streamctl.workers.pool import run_jobs

_BETWEEN_CHECKS = 20
"""The pause between two checks of the topic ids, in multiples of the time that the last check took."""


def apply_restore(
    source: LogSource,
    plan: RestorePlan,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> RestoreResult:
    """More than one job starts processes, so the calling script needs an `if __name__ == "__main__"` guard."""
    started, result = time.monotonic(), RestoreResult(plan)
    if plan.tasks or plan.assignment:  # A shard with no task still takes its place among the process ids.
        with staging_area(plan.application_dir) as staging:
            require_unchanged(plan.application_dir, {task.task: task.fingerprint for task in plan.tasks})
            if plan.assignment:
                result.process_id = begin_shard(plan.application_dir, plan.assignment)
            installer = Installer(staging, plan.offset_storage, plan.cluster_id, plan.in_memory, plan.purge)
            try:
                _Run(source, installer, result).run(jobs, memory, on_progress)
            except (StreamctlError, OSError) as error:
                raise _with_finished_tasks(explain(error), result) from error
            if plan.assignment:
                end_shard(plan.application_dir, plan.assignment)
    result.seconds = time.monotonic() - started
    return result


class _Run:
    def __init__(self, source: LogSource, installer: Installer, result: RestoreResult) -> None:
        self._source, self._installer, self._result = source, installer, result
        self._built: dict[TaskId, dict[str, Built]] = defaultdict(dict)
        self._ready: list[TaskPlan] = []
        self._next_check = 0.0

    def run(self, workers: int, memory: int, on_progress: OnProgress) -> None:
        tasks = self._result.plan.tasks
        self._installer.confirm([task for task in tasks if not task.changing])
        for task in (task for task in tasks if task.changing):
            self._installer.stage(task)
        work = [(task, store) for task in tasks for store in task.changing]
        jobs = [self._installer.job(store, _rows_of(store)) for _, store in work]
        job_context = JobContext(self._source, self._installer.staging.scratch, memory)
        with closing(run_jobs(jobs, job_context, workers, on_progress)) as ended:
            for index, built in ended:
                task, store = work[index]
                self._built[task.task][store.store] = built
                self._result.records[task.task, store.store] = built.records
                if len(self._built[task.task]) == len(task.changing):
                    self._ready.append(task)
                if self._ready and time.monotonic() >= self._next_check:
                    self._publish_ready()
        if self._ready:
            self._publish_ready()

    def _publish_ready(self) -> None:
        """Tasks that end together share their syncs, and one request: a topic's id comes with all its partitions."""
        ready, self._ready, started = self._ready, [], time.monotonic()
        topic_ids = self._source.topic_ids({store.topic for task in ready for store in task.stores})
        self._next_check = started + _BETWEEN_CHECKS * (time.monotonic() - started)
        for store in (store for task in ready for store in task.stores):
            if store.topic_id not in (None, topic_ids[store.topic]):
                raise StaleError(f"Topic {store.topic} was deleted while it was being read.", "Run the command again.")
        self._installer.publish(ready, self._built, self._record_swap)

    def _record_swap(self, task: TaskId, backup: Path | None) -> None:
        self._result.finished.append(task)
        if backup:
            self._result.backups[backup] = size_of(backup)


def _rows_of(store: StorePlan) -> RowSource:
    return rows_from(store.snapshot, FORMATS[store.kind], store.retention or KEEP_EVERYTHING, store.spans)


def _with_finished_tasks(error: StreamctlError, result: RestoreResult) -> StreamctlError:
    """Exit 9 promises that a rerun finishes, so a failure that will recur keeps its own code."""
    if not result.finished:
        return error
    may_be_temporary = isinstance(error, UnreachableError | StaleError) or error.exit_code == StreamctlError.exit_code
    message = f"{error.message}\nThese tasks are finished and kept: {listed(sorted(result.finished))}."
    return (PartlyAppliedError if may_be_temporary else type(error))(message, error.hint)
