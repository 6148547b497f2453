"""Which topics the application reads, and which of their records a reset leaves unread."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import internal_name, looks_internal
from streamctl.application.topology import Topology
from streamctl.application.visibility import require_not_hidden
from streamctl.errors import DeniedError, UndecidedError
from streamctl.model.topics import Bounds, TopicPartition
from streamctl.operations.reset.evidence import sample_tasks
from streamctl.operations.reset.ownership import OwnershipEvidence, judge_topic
from streamctl.operations.reset.rights import hides_any, may_hide_inputs
from streamctl.operations.reset.seeks import named_inputs
from streamctl.operations.reset.values import ResetRequest

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def committed_inputs(claims: OwnershipEvidence, topics: Collection[str]) -> set[str]:
    return {
        topic
        for topic in claims.committed[claims.application_id]
        if topic in topics and (not internal_name(topic, claims.application_id) or judge_topic(topic, claims).is_users)
    }


def sees_every_input(
    cluster: "Cluster", application_id: str, topology: Topology | None, topics: Collection[str], request: ResetRequest
) -> bool:
    """Raises DeniedError for an input that is known to be hidden, if the request depends on seeing them all."""
    is_needed = request.all_input_topics or request.delete_group
    if topology:
        known = topology.input_topics() | {topic for topic in topology.looped_topics() if not looks_internal(topic)}
    else:
        tasks = sample_tasks(request.state_dirs, application_id) if is_needed else []
        known = {topic for task in tasks for store in task.stores.values() for topic, _ in store.position}
    if is_needed:
        require_not_hidden(cluster, known, topics)
    elif hides_any(cluster, known - set(topics)):
        return False
    return (topology is not None and not _has_pattern(topology)) or not may_hide_inputs(cluster)


def input_topics(
    claims: OwnershipEvidence,
    topology: Topology | None,
    topics: Collection[str],
    request: ResetRequest,
    *,
    sees_all: bool,
) -> Mapping[str, Collection[int] | None]:
    """Those to move, each with its partitions, or None for all."""
    if not request.all_input_topics:
        return named_inputs(request, claims.application_id)
    if not sees_all:
        raise DeniedError(
            f"ACLs may be hiding inputs of {claims.application_id}, so --all-input-topics could miss some.",
            "Name the inputs with --input-topics instead, pass a --topology that names them, "
            "or give the login Describe on every topic.",
        )
    found = committed_inputs(claims, topics) | (topology.input_topics() if topology else set())
    if not (found or request.input_topics or request.missing_ok):
        raise UndecidedError(
            "The group has no commit that shows what its inputs are.", "Pass --topology or --input-topics."
        )
    return {**dict.fromkeys(found - set(request.intermediate_topics)), **request.input_topics}


def left_unread(
    cluster: "Cluster", positions: Mapping[TopicPartition, int], bounds: Mapping[TopicPartition, Bounds]
) -> tuple[TopicPartition, ...]:
    """The partitions that have a record before the position from which the application will read."""
    inside = [each for each, position in positions.items() if position > bounds[each].start]
    # Compaction can leave a log's first record far beyond its start.
    first = cluster.admin.first_offsets_from(inside, 0)
    return tuple(sorted(each for each in inside if positions[each] > first.get(each, bounds[each].start)))


def _has_pattern(topology: Topology) -> bool:
    return any(node.role == "Source" and not node.names for node in topology.nodes.values())
