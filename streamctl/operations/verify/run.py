"""Verifies an instance's state: reads the checksums, compares the rows, and then checks where the keys lie."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from streamctl.application.placement.examiner import PlacementExaminer
from streamctl.application.saved import SavedState, locate_state, read_saved_state
from streamctl.errors import AbsentError, NotFoundError, UsageError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import LogSource
from streamctl.operations.sources import open_log_dirs
from streamctl.operations.verify.checksums import read_checksums
from streamctl.operations.verify.job import CompareJob
from streamctl.operations.verify.misplaced import Compared, check_placement
from streamctl.operations.verify.plan import Changelogs, Planner
from streamctl.operations.verify.scope import (
    StoreInTask,
    StoreToCheck,
    absent_stores,
    absent_tasks,
    find_stores,
    select,
)
from streamctl.operations.verify.values import (
    StoreCheck,
    StoreVerdict,
    Verification,
    VerifyRequest,
)
from streamctl.operations.verify.verdict import conclude
from streamctl.state.directory import find_application
from streamctl.state.files import scratch_directory
from streamctl.state.lock import require_unlocked
from streamctl.workers.pool import Job, run_jobs

Result = TypeVar("Result")

_SAMPLED_KEYS, _LEAST_SAMPLED_KEYS = 2_000, 20
"""How many keys of a store are sampled for their placement: in all its tasks, and at least in each."""


@dataclass(frozen=True)
class _Runner:
    """Runs jobs on the workers, and returns their results in the order of the jobs."""

    job_context: JobContext
    workers: int
    on_progress: OnProgress

    def run(self, jobs: Sequence[Job[Result]]) -> list[Result]:
        with closing(run_jobs(jobs, self.job_context, self.workers, self.on_progress)) as ended:
            results = dict(ended)
        return [results[index] for index in range(len(jobs))]


def verify_state(
    source: LogSource | None,
    request: VerifyRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> Verification:
    """Compare each store with its changelog in `source`, or with another copy. Nothing is changed.

    With no `source`, it can only read checksums, and compare copies that are at the same offsets.
    """
    if source is None and not (request.against or request.checksums):
        raise UsageError(
            "There is nothing to verify the state against.",
            "Run again with --bootstrap-server, --from-log-dir, --against or --checksums.",
        )
    application_dir, evidence = locate_state(
        request.state_dir, request.application_id, request.clues, request.scratch_dir
    )
    other_dir = _locate_other(request.against, application_dir) if request.against else None
    _require_stopped(application_dir, other_dir)
    try:
        with (
            scratch_directory(request.scratch_dir) as scratch,
            nullcontext(source) if source else open_log_dirs([]) as logs,
        ):
            runner = _Runner(JobContext(logs, scratch, memory), jobs, on_progress)
            result = Verification(evidence.application_id, (), (), other_dir, named=(*request.tasks, *request.stores))
            if request.checksums:
                result = read_checksums(result, application_dir, request, runner.run)
            if not (source or other_dir):
                return result
            if result.having(StoreVerdict.DAMAGED):
                return replace(result, warnings=("No rows were compared, because the state is damaged.",))
            state = read_saved_state(application_dir, evidence, source)
            other = read_saved_state(other_dir, evidence, None) if other_dir else None
            return _compare_stores(result, state, other, source, request, runner)
    finally:
        # An instance that started meanwhile makes the answer worthless, and explains any failure to read.
        _require_stopped(application_dir, other_dir)


def _compare_stores(
    result: Verification,
    state: SavedState,
    other: SavedState | None,
    source: LogSource | None,
    request: VerifyRequest,
    runner: _Runner,
) -> Verification:
    chosen = select(find_stores(state, other), request, state.application_dir)
    stores = {where: each for where, each in chosen.items() if isinstance(each, StoreToCheck)}
    logs = Changelogs.read(source, [each.store for each in stores.values()]) if source else None
    checks, compared = _compare_rows(stores, Planner(state, other, logs), request.examples, runner)
    checks |= {where: each for where, each in chosen.items() if isinstance(each, StoreCheck)}
    topics = logs.topics if logs else {}
    examiner = PlacementExaminer(state.layout.application_id, state.evidence.topology, state.tasks, source, topics)
    placed, misplaced = check_placement(compared, examiner, runner.run, request.examples)
    checks |= {(each.task, each.store): each for each in placed}
    if logs:
        logs.require_unchanged()
    return replace(
        result,
        stores=tuple(checks[where] for where in chosen),
        misplaced_keys=tuple(misplaced),
        absent_tasks=absent_tasks(state, other, request),
        absent_stores=absent_stores(state, request),
    )


def _compare_rows(
    stores: Mapping[StoreInTask, StoreToCheck], planner: Planner, examples: int, runner: _Runner
) -> tuple[dict[StoreInTask, StoreCheck], list[list[Compared]]]:
    """Returns every store's check, and for each partitioned store the tasks in which all its rows were read."""
    plans = {where: planner.plan(*each) for where, each in stores.items()}
    tasks = Counter(name for _, name in plans)
    jobs = {
        (task, name): CompareJob(plan.comparison, examples, max(_SAMPLED_KEYS // tasks[name], _LEAST_SAMPLED_KEYS))
        for (task, name), plan in plans.items()
        if plan.comparison
    }
    checks = {where: plan.check for where, plan in plans.items()}
    compared: dict[tuple[int, str], list[Compared]] = defaultdict(list)
    for (where, job), ended in zip(jobs.items(), runner.run(list(jobs.values())), strict=True):
        checks[where] = check = conclude(plans[where], job.comparison, ended)
        if not (ended.stopped or check.task.is_global):
            compared[check.task.subtopology, check.store].append(Compared(stores[where].store, check, ended))
    return checks, list(compared.values())


def _locate_other(path: Path, application_dir: Path) -> Path:
    try:
        other = find_application(path, application_dir.resolve().name, any_name=True)
    except AbsentError as error:
        raise NotFoundError(error.message, error.hint) from error  # --missing-ok is about this instance's state.
    if other.samefile(application_dir):
        raise UsageError(
            f"--state-dir and --against both name {application_dir}.",
            "Give --against the state directory of another instance, or of a backup.",
        )
    return other


def _require_stopped(*directories: Path | None) -> None:
    for directory in filter(None, directories):
        require_unlocked(directory)
