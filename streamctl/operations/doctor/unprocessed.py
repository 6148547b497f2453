"""Records in a repartition topic that the new topology does not read, or reads into another operator."""

from collections.abc import Iterator

from streamctl.application.internal_topics import internal_name
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.topics import Span
from streamctl.model.units import counted
from streamctl.operations.doctor.change import TopologyChange, renumbered
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.partitions import RequiredPartitions

_MOST_COUNTED = 100_000
_FIX = (
    "Let the present version work the topic off first: pause what writes to its inputs, wait until its lag is 0, and "
    "stop it. Or keep the topic's name in the new version, as Grouped.as and Repartitioned.as can."
)


def check_unprocessed(deployment: Deployment, facts: ClusterFacts, change: TopologyChange) -> Iterator[Finding]:
    if (topology := deployment.evidence.topology) is None:
        return
    own_id = deployment.application_id
    unused = [topic for topic in change.unused_topics if not topic.endswith("-changelog")]
    current = {f"{own_id}-{name}" for name in RequiredPartitions(topology, own_id, facts.topics).internal}
    shifts = renumbered([*unused, *current.intersection(facts.topics)], current)
    for topic in sorted({*unused, *(old for old, new in shifts.items() if old != new)}):
        if count := _unprocessed(topic, facts):
            amount = (
                f"at least {counted(_MOST_COUNTED, 'record')}" if count >= _MOST_COUNTED else counted(count, "record")
            )
            fate = "would pass to another operator" if topic in current else "would never be read"
            reason = f"{topic} holds {amount} that the application has not processed, and that {fate}."
            is_needed = change.added or change.new_topics or internal_name(topic, own_id) in change.kept
            yield Finding(Check.UNPROCESSED_RECORDS, Effect.RISK if is_needed else Effect.WARNING, reason, _FIX)


def _unprocessed(topic: str, facts: ClusterFacts) -> int:
    """The lag would also count markers, and records that were aborted."""
    count = 0
    for partition, bounds in facts.bounds_of([topic]).items():
        span = Span(partition, max(facts.commits.get(partition, 0), bounds.start), bounds.end)
        for batch, fate in scan(facts.cluster, span) if span.length > 0 else ():
            count += batch.count(span.start, span.stop) if fate in (BatchStatus.COMMITTED, BatchStatus.OPEN) else 0
            if count >= _MOST_COUNTED:
                return count
    return count
