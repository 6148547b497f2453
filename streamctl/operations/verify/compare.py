"""Compares the chosen stores, and then looks at where their keys lie."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeVar

from streamctl.application.placement.examiner import PlacementExaminer
from streamctl.application.saved import SavedState
from streamctl.fold.context import JobContext
from streamctl.model.progress import OnProgress
from streamctl.model.topics import LogSource
from streamctl.model.units import counted
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.job import CompareJob, ComparisonCounts
from streamctl.operations.verify.misplaced import Compared, check_placement
from streamctl.operations.verify.plan import Changelogs, Planned, Planner
from streamctl.operations.verify.scope import StoreInTask, Subject, absent_stores, absent_tasks, find_subjects, select
from streamctl.operations.verify.values import FAULTS, RowOutcome, StoreCheck, StoreVerdict, Verification, VerifyRequest
from streamctl.workers.pool import Job, run_jobs

Result = TypeVar("Result")

_SAMPLED_KEYS, _LEAST_SAMPLED_KEYS = 2_000, 20
"""Of a store in all its tasks, and in each."""

_OPPOSITE = {RowOutcome.MISSING: RowOutcome.EXTRA, RowOutcome.EXTRA: RowOutcome.MISSING}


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


def conclude(planned: Planned, comparison: Comparison, tally: ComparisonCounts) -> StoreCheck:
    check = planned.check
    if tally.stopped:
        return replace(check, verdict=tally.stopped[0], notes=tally.stopped[1:])
    rows, counts, examples = tally.rows, +tally.counts, tally.examples
    if planned.is_reversed:
        rows, examples = tally.baseline_rows, [each.reversed() for each in examples]
        counts = Counter({_OPPOSITE.get(outcome, outcome): count for outcome, count in counts.items()})
    verdict = StoreVerdict.DIFFERS if any(counts[fault] for fault in FAULTS) else StoreVerdict.MATCHES
    notes = [*check.notes, *_remarks(comparison, counts)]
    if verdict is StoreVerdict.DIFFERS:
        notes += planned.causes
        if comparison.store_format.has_versions and not comparison.expiry.is_known:
            verdict = StoreVerdict.UNCHECKED
    elif doubt := _why_inconclusive(tally):
        verdict, notes = StoreVerdict.UNCHECKED, [doubt]
    examples = sorted(examples, key=lambda each: FAULTS.index(each.fault))
    return replace(check, verdict=verdict, rows=rows, counts=counts, examples=tuple(examples), notes=tuple(notes))


def _why_inconclusive(tally: ComparisonCounts) -> str | None:
    """Of a comparison that found no fault."""
    if tally.maybe_lost:
        return (
            f"The store's retention is not known, so it cannot be told whether {counted(tally.maybe_lost, 'row')} "
            "older than its oldest segment expired or got lost. Give the retention in a --layout file."
        )
    confirmed = tally.equal_rows + tally.counts[RowOutcome.EQUIVALENT] + tally.counts[RowOutcome.AHEAD]
    if tally.counts[RowOutcome.NOT_CHECKABLE] and not confirmed:
        return "Not one row could be compared, as compaction or retention has removed the records of all of them."
    return None


def _remarks(comparison: Comparison, counts: Counter[RowOutcome]) -> Iterator[str]:
    has_faults = any(counts[fault] for fault in FAULTS)
    if not comparison.expiry.is_known and (has_faults or counts[RowOutcome.EXPIRED]):
        effect = (
            "expired versions and late records cannot be told from lost ones"
            if comparison.store_format.has_versions
            else "whatever is older than its oldest segment is taken to have expired"
        )
        yield f"Its retention is not known, so {effect}. A --layout file can give it."
    if comparison.is_input and counts[RowOutcome.DIFFERING]:
        yield "Its changelog is an input topic, whose values the application's serdes may write back differently."
    if has_faults and not comparison.applied:
        yield "With no log to read, a copy that is ahead of its saved offset differs too."
