"""Follows Streams through the start of each task, and sums up what the checks find."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from streamctl.errors import UndecidedError
from streamctl.model.task import TaskId
from streamctl.model.topics import Span
from streamctl.operations.doctor.app_settings import check_cleanup
from streamctl.operations.doctor.changelogs import check_changelog
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding, Outcome, SkippedCheck, outcome_of
from streamctl.operations.doctor.replay import ReplayCounter
from streamctl.operations.doctor.saved_offsets import check_absent, find_positions
from streamctl.operations.doctor.store_files import check_guesses, check_store_files
from streamctl.stores.local import LocalTask

_ABOUT_SAVED_OFFSETS = (Check.OFFSET_MISSING, Check.OFFSET_MALFORMED, Check.OFFSET_UNKNOWN)
_ABOUT_THE_CHANGELOG = (Check.CHANGELOG_MISSING, Check.OPEN_TRANSACTION)


@dataclass(frozen=True)
class Prediction:
    task: TaskId
    outcome: Outcome
    records: int | None
    """To be replayed. None where that is not known, or the start fails."""
    is_exact: bool
    """If not, `records` is the most that it can be."""
    findings: tuple[Finding, ...]
    cause: Finding | None
    """The most serious finding, of the task or of the instance."""


def predict_tasks(
    context: DoctorContext, counter: ReplayCounter | None, of_instance: Sequence[Finding], wanted: Collection[TaskId]
) -> list[Prediction]:
    tasks = context.state.chosen(wanted)
    stateful = [task for task in tasks if task.layouts or task.checkpoint_lines or task.checkpoint_damage]
    return [_predict(task, context, counter, of_instance) for task in stateful if not context.is_orphaned(task)]


def _predict(
    task: LocalTask, context: DoctorContext, counter: ReplayCounter | None, of_instance: Sequence[Finding]
) -> Prediction:
    """`of_instance` is what has been found of the instance as a whole."""
    found = find_positions(task, context)
    findings = [
        *check_store_files(task, context),
        *found.findings,
        *check_absent(task, context),
        *check_guesses(task, context),
    ]
    if context.facts:
        findings += [
            each for position in found.positions for each in check_changelog(task, position, context, context.facts)
        ]
    if cleanup := check_cleanup(task, context):  # Streams never looks at what the directory held.
        findings = [cleanup, *(each for each in findings if each.check in _ABOUT_THE_CHANGELOG)]
    wipes = any(each.effect is Effect.WIPE for each in findings)
    if wipes:  # The rows go, and with them the risk that they are wrong.
        findings = [each for each in findings if each.effect is not Effect.RISK]
    findings = _without_repeats(findings)
    everything = [*findings, *(each for each in of_instance if each.task in (None, task.id))]
    count = None
    if counter and outcome_of(everything, replays=False) is not Outcome.FAIL:
        # An offset that is out of range makes Streams forget all the offsets of the task.
        from_start = wipes or any(each.check is Check.BEHIND_LOG_START for each in findings)
        count = counter.count(found.positions, from_start=from_start)
    has_no_offset = any(each.offset is None and not each.is_current for each in found.positions)
    lacks_offset = has_no_offset and any(each.check in _ABOUT_SAVED_OFFSETS for each in findings)
    stores = {*task.stores, *(each.name for each in task.absent)}
    relevant = [each for each in everything if each.task or _affects(stores, each)]
    return Prediction(
        task.id,
        outcome_of(everything, replays=bool(count.records) if count else lacks_offset),
        count.records if count else None,
        count.is_exact if count else False,
        tuple(findings),
        max(relevant, key=lambda each: list(Effect).index(each.effect), default=None),
    )


def _affects(stores: Collection[str], finding: Finding) -> bool:
    return finding.effect in (Effect.UNSAFE, Effect.FAIL) or (finding.effect is Effect.RISK and finding.store in stores)


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """A missing file is one finding, however many stores it leaves without an offset."""
    first: dict[tuple[Check, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.check, finding.reason), finding)
    return list(first.values())


def checks_that_depend_on_guarantee(
    context: DoctorContext, of_instance: Sequence[Finding], wanted: Collection[TaskId]
) -> list[SkippedCheck]:
    """The checks that would end otherwise under the other guarantee. Raises if the changelogs point to that one."""
    other = replace(context, runtime=replace(context.runtime, exactly_once=not context.runtime.exactly_once))
    assumed, otherwise = (
        {
            (task.task, each.check, each.effect)
            for task in predict_tasks(under, None, of_instance, wanted)
            for each in task.findings
            if each.effect is not Effect.WARNING
        }
        for under in (context, other)
    )
    checks = sorted({check for _, check, _ in assumed ^ otherwise})
    if checks and context.facts and not context.runtime.exactly_once:
        _require_no_transactions(context, context.facts)
    return [SkippedCheck(check, "--processing-guarantee (the result depends on it)") for check in checks]


def _require_no_transactions(deployment: Deployment, facts: ClusterFacts) -> None:
    """For a verdict that holds only under at-least-once."""
    stores = [store for store in deployment.layout.stores if deployment.is_own_changelog(store)]
    if topic := _transactional((store.changelog.value or "" for store in stores), facts):
        raise UndecidedError(
            f"The next start of {deployment.application_id} depends on its processing guarantee, which the settings "
            f"do not state. Streams' default is at-least-once, but {topic} was written in transactions.",
            "Run doctor again with --processing-guarantee exactly_once_v2, or with at_least_once if the application "
            "has changed to that.",
        )


def _transactional(topics: Iterable[str], facts: ClusterFacts) -> str | None:
    """A topic in which a partition ends in a transaction, or in its marker."""
    for partition, bounds in facts.bounds_of(topics).items():
        last = Span(partition, bounds.end - 1, bounds.end)
        if bounds.end > bounds.start and any(batch.is_transactional for batch in facts.cluster.batches(last)):
            return partition.topic
    return None
