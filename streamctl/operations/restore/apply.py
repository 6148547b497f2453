"""Carries out a restore. Workers build in staging; only this process publishes, a whole task at a time."""

import os
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from streamctl.errors import (
    DamagedError,
    PartlyAppliedError,
    StaleError,
    StreamctlError,
    UnreachableError,
    explain,
)
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.formats.kinds import FORMATS
from streamctl.log.checkpoint import read_checkpoint, write_checkpoint
from streamctl.model.names import listed
from streamctl.model.offsets import OffsetStorage
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.task import TaskId
from streamctl.model.topics import LogSource
from streamctl.operations.restore.shard import begin_shard, end_shard
from streamctl.operations.restore.values import RestoreAction, RestorePlan, RestoreResult, StorePlan, TaskPlan
from streamctl.state.directory import (
    CHECKPOINT,
    identities,
    list_stores,
    newest_table_time,
    size_of,
    store_checkpoint,
    store_entries,
    store_path,
)
from streamctl.state.notes import StoreNote, TaskNotes, read_notes, write_notes
from streamctl.state.staging import Staging, require_unchanged, staging_area
from streamctl.stores.build import Built, StoreJob
from streamctl.stores.rows import ChangelogRows
from streamctl.workers.pool import run_jobs

_BETWEEN_CHECKS = 20
"""In multiples of the time that the last check of the topics took."""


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
    if plan.tasks or plan.share:  # A shard with no task still takes its place among the process ids.
        with staging_area(plan.application_dir) as staging:
            require_unchanged(plan.application_dir, {task.task: task.fingerprint for task in plan.tasks})
            if plan.share:
                result.process_id = begin_shard(plan.application_dir, plan.share)
            try:
                _Run(source, staging, result).run(jobs, memory, on_progress)
            except (StreamctlError, OSError) as error:
                raise _with_progress(explain(error), result) from error
            if plan.share:
                end_shard(plan.application_dir, plan.share)
    result.seconds = time.monotonic() - started
    return result


class _Run:
    def __init__(self, source: LogSource, staging: Staging, result: RestoreResult) -> None:
        self._source, self._staging, self._result, self._plan = source, staging, result, result.plan
        self._built: dict[tuple[TaskId, str], Built] = {}
        self._whole: list[TaskPlan] = []
        self._next_check = 0.0

    def run(self, workers: int, memory: int, on_progress: OnProgress) -> None:
        work: list[tuple[TaskPlan, StorePlan]] = []
        for task in self._plan.tasks:
            work += [(task, store) for store in _changing(task)]
            if _changing(task):
                self._stage(task)
            else:
                self._wrap_up(task)
        jobs = [self._job(store) for _, store in work]
        job_context = JobContext(self._source, self._staging.scratch, memory)
        with closing(run_jobs(jobs, job_context, workers, on_progress)) as ended:
            for index, built in ended:
                task, store = work[index]
                self._built[task.task, store.store] = built
                self._result.records[task.task, store.store] = built.records
                if all((task.task, each.store) in self._built for each in _changing(task)):
                    self._whole.append(task)
                if self._whole and time.monotonic() >= self._next_check:
                    self._publish_whole()
        self._publish_whole()

    def _stage(self, task: TaskPlan) -> None:
        live = self._plan.application_dir / task.task.directory
        anew = [store.store for store in task.stores if store.action in (RestoreAction.BUILD, RestoreAction.REBUILD)]
        self._staging.begin(task.task, {entry for store in anew for entry in store_entries(live, store)})

    def _job(self, store: StorePlan) -> StoreJob:
        store_format, home = FORMATS[store.kind], self._plan.home
        return StoreJob(
            store_path(self._staging.path(store.task), store.store, segmented=store_format.segmented),
            ChangelogRows(store_format, store.retention or KEEP_EVERYTHING, store.spans),
            offsets=store.offsets if home is OffsetStorage.STORE else None,
            stream_time=store.stream_time,
            needs_a_segment=home is not OffsetStorage.CHECKPOINT,
            levels=store.levels,
        )

    def _publish_whole(self) -> None:
        """A broker describes every partition along with a topic's id, so tasks that end together share one question."""
        started = time.monotonic()
        topic_ids = self._source.topic_ids({store.topic for task in self._whole for store in task.stores})
        self._next_check = started + _BETWEEN_CHECKS * (time.monotonic() - started)
        while self._whole:
            self._publish(self._whole.pop(0), topic_ids)

    def _publish(self, task: TaskPlan, topic_ids: Mapping[str, str | None]) -> None:
        for store in task.stores:
            if store.topic_id not in (None, topic_ids[store.topic]):
                raise StaleError(f"Topic {store.topic} was deleted while it was being read.", "Run the command again.")
        self._write_checkpoints(task, self._staging.path(task.task))
        replaces = any(store.action is RestoreAction.REBUILD for store in task.stores)
        backup = self._staging.publish(
            task.task, keep_backup=replaces and not self._plan.purge, keep_time=self._leaves_a_store(task)
        )
        self._result.finished.append(task.task)
        # After the swap: notes that were ahead of the state could vouch for the wrong topic.
        self._wrap_up(task)
        if backup:
            self._result.backups[backup] = size_of(backup)

    def _leaves_a_store(self, task: TaskPlan) -> bool:
        """Streams tells the age of a task by its directory's time, which must not vouch for a store that was left."""
        stores = list_stores(self._plan.application_dir / task.task.directory)
        return any(store.name in task.unbuilt for store in stores)

    def _write_checkpoints(self, task: TaskPlan, staged: Path) -> None:
        path = staged / CHECKPOINT
        try:
            entries = read_checkpoint(path)
        except DamagedError:
            entries = {}  # The plan rebuilds every store for this reason.
        before = path.stat() if any(topic not in {each.topic for each in task.stores} for topic, _ in entries) else None
        for store in _changing(task):
            # An entry that stayed in the file would override the offset inside the store.
            entries = {partition: at for partition, at in entries.items() if partition.topic != store.topic}
            if self._plan.home is not OffsetStorage.STORE:
                entries |= store.offsets
            elif not FORMATS[store.kind].manages_offsets:
                write_checkpoint(store_checkpoint(staged, store.store), store.offsets)
        write_checkpoint(path, entries)
        if before:  # The file's time is all that tells how old the other stores are, and whether they closed cleanly.
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def _wrap_up(self, task: TaskPlan) -> None:
        plan = self._plan
        if plan.purge:
            self._staging.drop_backup(task.task)
        stores: dict[str, StoreNote] = {}
        with suppress(DamagedError):
            stores |= (read_notes(plan.application_dir, task.task) or TaskNotes()).stores
        directories = {each.name: each for each in list_stores(plan.application_dir / task.task.directory)}
        for store in task.stores:
            built = self._built.get((task.task, store.store))
            stores[store.store] = StoreNote(
                plan.cluster_id,
                store.topic,
                store.topic_id,
                {str(partition.partition): at for partition, at in store.offsets.items()},
                store.current_at,
                (built.stream_time if built else store.stream_time) if store.retention else None,
                store.retention,
                identities(directories[store.store]),
                newest_table_time(directories[store.store]),
                store.assumed,
                plan.home is OffsetStorage.PORTABLE,
            )
        write_notes(plan.application_dir, task.task, TaskNotes(stores, plan.in_memory, task.unbuilt))


def _changing(task: TaskPlan) -> list[StorePlan]:
    return [store for store in task.stores if store.action is not RestoreAction.NONE]


def _with_progress(error: StreamctlError, result: RestoreResult) -> StreamctlError:
    """Exit 9 promises that a rerun finishes, so a failure that will recur keeps its own code."""
    if not result.finished:
        return error
    may_pass = isinstance(error, UnreachableError | StaleError) or error.exit_code == StreamctlError.exit_code
    message = f"{error.message}\nThese tasks are finished and kept: {listed(sorted(result.finished))}."
    return (PartlyAppliedError if may_pass else type(error))(message, error.hint)
