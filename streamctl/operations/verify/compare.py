"""Compares the chosen stores, and then looks at where their keys lie."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeVar

from streamctl.application.placement.examiner import PlacementExaminer
from streamctl.application.saved import SavedState
from streamctl.fold.context import JobContext
from streamctl.model.progress import OnProgress
from streamctl.model.topics import LogSource
from streamctl.operations.verify.changelogs import Changelogs
from streamctl.operations.verify.job import CompareJob
from streamctl.operations.verify.misplaced import Compared, check_placement
from streamctl.operations.verify.plan import Planner
from streamctl.operations.verify.results import conclude
from streamctl.operations.verify.scope import StoreInTask, Subject, absent_stores, absent_tasks, find_subjects
from streamctl.operations.verify.selection import select
from streamctl.operations.verify.values import StoreCheck, Verification, VerifyRequest
from streamctl.workers.pool import Job, run_jobs

Result = TypeVar("Result")

_SAMPLED_KEYS, _LEAST_SAMPLED_KEYS = 2_000, 20
"""Of a store in all its tasks, and in each."""


@dataclass(frozen=True)
class Runner:
    job_context: JobContext
    workers: int
    on_progress: OnProgress

    def run(self, jobs: Sequence[Job[Result]]) -> list[Result]:
        with closing(run_jobs(jobs, self.job_context, self.workers, self.on_progress)) as ended:
            results = dict(ended)
        return [results[index] for index in range(len(jobs))]


def compare_stores(
    result: Verification,
    state: SavedState,
    other: SavedState | None,
    source: LogSource | None,
    request: VerifyRequest,
    runner: Runner,
) -> Verification:
    chosen = select(find_subjects(state, other), request, state.application_dir)
    subjects = {place: each for place, each in chosen.items() if isinstance(each, Subject)}
    logs = Changelogs.read(source, [each.store for each in subjects.values()]) if source else None
    checks, compared = _compare_rows(subjects, Planner(state, other, logs), request.examples, runner)
    checks |= {place: each for place, each in chosen.items() if isinstance(each, StoreCheck)}
    topics = logs.topics if logs else {}
    examiner = PlacementExaminer(state.layout.application_id, state.evidence.topology, state.tasks, source, topics)
    placed, misplaced = check_placement(compared, examiner, runner.run, request.examples)
    checks |= {(each.task, each.store): each for each in placed}
    if logs:
        logs.require_unchanged()
    return replace(
        result,
        stores=tuple(checks[place] for place in chosen),
        misplaced_keys=tuple(misplaced),
        absent_tasks=absent_tasks(state, other, request),
        absent_stores=absent_stores(state, request),
    )


def _compare_rows(
    subjects: Mapping[StoreInTask, Subject], planner: Planner, examples: int, runner: Runner
) -> tuple[dict[StoreInTask, StoreCheck], list[list[Compared]]]:
    """Every result, and for each partitioned store the tasks in which it was read whole."""
    plans = {place: planner.plan(*each) for place, each in subjects.items()}
    tasks = Counter(name for _, name in plans)
    jobs = {
        (task, name): CompareJob(plan.comparison, examples, max(_SAMPLED_KEYS // tasks[name], _LEAST_SAMPLED_KEYS))
        for (task, name), plan in plans.items()
        if plan.comparison
    }
    checks = {place: plan.check for place, plan in plans.items()}
    compared: dict[tuple[int, str], list[Compared]] = defaultdict(list)
    for (place, job), tally in zip(jobs.items(), runner.run(list(jobs.values())), strict=True):
        checks[place] = check = conclude(plans[place], job.comparison, tally)
        if not (tally.stopped or check.task.is_global):
            compared[check.task.subtopology, check.store].append(Compared(subjects[place].store, check, tally))
    return checks, list(compared.values())
