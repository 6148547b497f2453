"""What to do when nothing states the processing guarantee. The application's code may set it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from streamctl.errors import UndecidedError
from streamctl.model.task import TaskId
from streamctl.model.topics import Span
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Effect, Finding
from streamctl.operations.doctor.omissions import SkippedCheck
from streamctl.operations.doctor.prediction import predict_tasks


def weigh_guarantee(
    context: DoctorContext, general: Sequence[Finding], wanted: Collection[TaskId]
) -> list[SkippedCheck]:
    """The checks that would end otherwise under the other guarantee. Raises if the cluster speaks for that one."""
    other = replace(context, runtime=replace(context.runtime, exactly_once=not context.runtime.exactly_once))
    assumed, otherwise = (
        {
            (task.task, each.check, each.effect)
            for task in predict_tasks(under, None, general, wanted)
            for each in task.findings
            if each.effect is not Effect.WARNING
        }
        for under in (context, other)
    )
    checks = sorted({check for _, check, _ in assumed ^ otherwise})
    if checks and context.facts and not context.runtime.exactly_once:
        _require_no_transactions(context, context.facts)
    return [SkippedCheck(check, "--processing-guarantee, as the guarantee was assumed") for check in checks]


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
