"""Whether a plan still fits the cluster, also after a part of it has been carried out."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import internal_name
from streamctl.application.ownership import Claims, Fate, judge_topic
from streamctl.errors import StaleError
from streamctl.model.names import listed
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.reset.holding import read_commits
from streamctl.operations.reset.values import ResetPlan, Seek

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def require_current(cluster: "Cluster", plan: ResetPlan) -> dict[TopicPartition, Commit]:
    """Returns the group's commits."""
    commits = read_commits(cluster, plan.application_id, deletes_group=plan.delete_group)
    if change := next(_changes(cluster, plan, commits), None):
        raise StaleError(f"The plan no longer holds: {change}.", "Make a new one.")
    return commits


def _changes(cluster: "Cluster", plan: ResetPlan, commits: Mapping[TopicPartition, Commit]) -> Iterator[str]:
    if cluster.cluster_id() != plan.cluster_id:
        yield f"it was made for cluster {plan.cluster_id}, and this is {cluster.cluster_id()}"
    ids = cluster.topic_ids(plan.topic_ids)
    if remade := [topic for topic, known in plan.topic_ids.items() if ids[topic] not in (None, known)]:
        yield f"{listed(remade)} has been deleted and made anew"
    topics, known = cluster.topics(), {each.topic for each in plan.topics}
    if new := sorted(topic for topic in topics if topic not in known and internal_name(topic, plan.application_id)):
        yield f"there are new internal topics, {listed(new)}"
    current = {seek: commit.offset if (commit := commits.get(seek.partition)) else None for seek in plan.seeks}
    # Topics go last, so an earlier try can have deleted some only if it had moved every offset.
    may_be_gone = plan.doomed if all(offset == seek.target for seek, offset in current.items()) else []
    if gone := [topic for topic, found in ids.items() if found is None and topic not in may_be_gone]:
        yield f"{listed(gone)} no longer exists"
    yield from _new_claims(cluster, plan)
    yield from _lost_targets(cluster, topics, [seek for seek, offset in current.items() if offset != seek.target])
    lost_its_group = plan.delete_group and not commits
    moved = [seek.partition for seek, offset in current.items() if offset not in (seek.current, seek.target)]
    if moved and plan.rests_on_commits and not lost_its_group:
        yield f"it shifts from commits that have moved, on {listed(moved)}"


def _new_claims(cluster: "Cluster", plan: ResetPlan) -> Iterator[str]:
    judged = [each.topic for each in plan.topics if each.fate is Fate.DELETE and not each.chosen]
    claims = Claims(plan.application_id, committed=cluster.committed_topics(cluster.group_ids()) if judged else {})
    for topic in judged:
        if (verdict := judge_topic(topic, claims)).fate is not Fate.DELETE:
            yield f"{topic} must now stay, as {verdict.reason}"


def _lost_targets(cluster: "Cluster", topics: Mapping[str, int], seeks: list[Seek]) -> Iterator[str]:
    bounds = cluster.bounds(
        [each.partition for each in seeks if each.partition.partition < topics.get(each.partition.topic, 0)]
    )
    for seek in seeks:
        if not (seek.partition in bounds and bounds[seek.partition].start <= seek.target <= bounds[seek.partition].end):
            yield f"offset {seek.target} of {seek.partition} is not in the log"
