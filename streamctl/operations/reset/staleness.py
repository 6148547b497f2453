"""Whether a plan still fits the cluster, also after a part of it has been carried out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import internal_name
from streamctl.errors import StaleError
from streamctl.model.names import listed
from streamctl.model.topics import Commit, TopicPartition
from streamctl.model.units import counted
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, decide_topic
from streamctl.operations.reset.ownership_evidence import add_group_evidence
from streamctl.operations.reset.plan_file import NEW_PLAN
from streamctl.operations.reset.rerun import backup_group, read_commits
from streamctl.operations.reset.values import ResetPlan, Seek

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def require_current(cluster: "Cluster", plan: ResetPlan) -> dict[TopicPartition, Commit]:
    """Raises StaleError if the cluster has changed since the plan was made. Returns the group's commits."""
    commits = read_commits(cluster, plan.application_id, deletes_group=plan.delete_group)
    if change := next(_changes(cluster, plan, commits), None):
        raise _stale(plan, change)
    return commits


def require_no_new_owner(cluster: "Cluster", plan: ResetPlan, commits: Mapping[TopicPartition, Commit]) -> None:
    """Raises StaleError if a topic to delete has gained another owner or reader. Reads the commits of every group."""
    if not (
        by_evidence := [each.topic for each in plan.topics if each.action is TopicAction.DELETE and not each.chosen]
    ):
        return
    own = OwnershipEvidence(plan.application_id, committed={plan.application_id: {topic for topic, _ in commits}})
    groups = set(cluster.group_ids()) - {backup_group(plan.application_id)}
    # What ACLs hide is nothing new, and the plan may have had proof that is not at hand here.
    ownership = replace(add_group_evidence(cluster, own, groups, by_evidence), hidden_groups=())
    for topic in by_evidence:
        if (decision := decide_topic(topic, ownership)).action is not TopicAction.DELETE:
            raise _stale(plan, f"topic {topic} must now be kept, because {decision.reason}")


def _stale(plan: ResetPlan, change: str) -> StaleError:
    return StaleError(f"The reset plan for {plan.application_id} is out of date: {change}.", NEW_PLAN)


def _changes(cluster: "Cluster", plan: ResetPlan, commits: Mapping[TopicPartition, Commit]) -> Iterator[str]:
    if cluster.cluster_id() != plan.cluster_id:
        yield f"the plan was made for cluster {plan.cluster_id}, and this is cluster {cluster.cluster_id()}"
    ids = cluster.topic_ids(plan.topic_ids)
    if remade := [topic for topic, known in plan.topic_ids.items() if ids[topic] not in (None, known)]:
        yield f"{listed(remade)} has been deleted and created again"
    topics, known = cluster.topics(), {each.topic for each in plan.topics}
    if new := sorted(topic for topic in topics if topic not in known and internal_name(topic, plan.application_id)):
        yield f"the application has new internal topics ({listed(new)})"
    current = {seek: commit.offset if (commit := commits.get(seek.partition)) else None for seek in plan.seeks}
    # Topics go last, so an earlier try can have deleted some only if it had moved every offset.
    may_be_gone = plan.topics_to_delete if all(offset == seek.target for seek, offset in current.items()) else []
    if gone := [topic for topic, found in ids.items() if found is None and topic not in may_be_gone]:
        yield f"{listed(gone)} no longer exists"
    yield from _new_inputs(plan, topics, commits)
    yield from _lost_targets(cluster, topics, [seek for seek, offset in current.items() if offset != seek.target])
    lost_its_group = plan.delete_group and not commits
    moved = [seek.partition for seek, offset in current.items() if offset not in (seek.current, seek.target)]
    if moved and plan.rests_on_commits and not lost_its_group:
        yield f"the committed offsets from which --shift-by counted have moved, on {listed(moved)}"


def _new_inputs(plan: ResetPlan, topics: Mapping[str, int], commits: Mapping[TopicPartition, Commit]) -> Iterator[str]:
    """The plan would leave them where they are, and the rebuilt state would lack their records."""
    if plan.inputs is None:
        return
    for topic in sorted({seek.partition.topic for seek in plan.seeks} & set(plan.inputs) & set(topics)):
        if topics[topic] != plan.inputs[topic]:
            yield f"{topic} had {counted(plan.inputs[topic], 'partition')}, and now has {topics[topic]}"
    read = {topic for topic, _ in commits if topic in topics and not internal_name(topic, plan.application_id)}
    if not plan.offsets_only and (new := sorted(read - set(plan.inputs))):
        yield f"the application now also reads {listed(new)}"


def _lost_targets(cluster: "Cluster", topics: Mapping[str, int], seeks: list[Seek]) -> Iterator[str]:
    bounds = cluster.bounds(
        [each.partition for each in seeks if each.partition.partition < topics.get(each.partition.topic, 0)]
    )
    for seek in seeks:
        if not (seek.partition in bounds and bounds[seek.partition].start <= seek.target <= bounds[seek.partition].end):
            yield f"the target offset {seek.target} of {seek.partition} is no longer in the log"
