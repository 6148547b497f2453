"""Whether a repair has stopped part of the way."""

from collections.abc import Iterator

from streamctl.operations.doctor.context import ClusterFacts
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.repair.checks import how_to_end
from streamctl.operations.repair.journal import Journal


def check_unfinished_repair(facts: ClusterFacts) -> Iterator[Finding]:
    journal = Journal(facts.cluster, facts.application_id)
    if journal.topic.name in facts.topics and (plan := journal.unfinished()):
        reason = (
            f"A repair is under way, or has stopped part of the way: {plan.command} {plan.summary}. Streams would "
            "start on state that is only partly written."
        )
        yield Finding(Check.UNFINISHED_REPAIR, Effect.UNSAFE, reason, how_to_end(facts.cluster, plan))
