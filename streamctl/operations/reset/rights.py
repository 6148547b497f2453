"""What the login's ACLs and the cluster's settings keep a reset from seeing or doing.

A broker leaves out of its listings, and out of a group's commits, whatever the login may not describe.
It says so only when it is asked for a name.
"""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import hides_any, internal_name, may_hide_prefix
from streamctl.errors import DeniedError
from streamctl.model.names import changelog_topic, is_legal_name, listed
from streamctl.operations.reset.ownership import OwnershipEvidence
from streamctl.operations.reset.values import ResetPlan, ResetRequest

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def may_hide_inputs(cluster: "Cluster") -> bool:
    """An input can have any name, so the broker is asked for one that no ACL is likely to mention."""
    return hides_any(cluster, ["streamctl-any-topic"])


def acl_warnings(cluster: "Cluster", plan: ResetPlan, ownership: OwnershipEvidence) -> Iterator[str]:
    if plan.offsets_only:
        return
    risk = "so the reset could mistake a topic of theirs for a topic of this application"
    if not cluster.lists_every_group():
        yield (
            f"ACLs may be hiding other applications, {risk}. To see every group, give the login Describe on the "
            "cluster."
        )
    if unread := sorted(ownership.unread_groups):
        yield (
            f"ACLs hide what the groups {listed(unread)} read, {risk}. To see their offsets, give the login "
            "Describe on these groups."
        )
    if may_hide_prefix(cluster, plan.application_id):
        yield (
            "ACLs may be hiding internal topics, which the reset would not delete. To see them, give the login "
            f"Describe on the topics {plan.application_id}-*."
        )
    if not plan.knows_every_input:
        yield (
            "ACLs may be hiding other inputs of the application, whose offsets the reset would not move. To "
            "see every input, pass `--topology FILE`, or give the login Describe on every topic."
        )


def require_internal_topics_seen(
    cluster: "Cluster",
    ownership: OwnershipEvidence,
    topics: Collection[str],
    request: ResetRequest,
    *,
    owns_topics: bool,
) -> None:
    application_id = ownership.application_id
    if request.offsets_only or request.internal_topics:
        return
    expected = {changelog_topic(application_id, store) for store in ownership.local_stores.get(application_id, ())}
    expected |= {topic for topic in ownership.described or () if internal_name(topic, application_id)}
    unlisted = sorted(topic for topic in expected if topic not in topics and is_legal_name(topic))
    if hides_any(cluster, unlisted) if expected or owns_topics else may_hide_prefix(cluster, application_id):
        which = f", among {listed(unlisted)}" if unlisted else ""
        raise DeniedError(
            f"ACLs may be hiding internal topics of {application_id}{which}. The reset would not delete hidden topics.",
            f"Give the login Delete on the topics {application_id}-*, or name every topic to delete with "
            "--internal-topics. If the application has no internal topic, --offsets-only is enough.",
        )


def require_rights(cluster: "Cluster", plan: ResetPlan) -> None:
    """So that a missing ACL stops a reset before its first change, and not half way."""
    read = {seek.partition.topic for seek in plan.seeks}
    needed = sorted([*(("Read", topic) for topic in read), *(("Delete", topic) for topic in plan.topics_to_delete)])
    if plan.delete_group:  # The commits that do not move are made again too.
        needed += [("Read", topic) for topic in sorted(set(plan.inputs or ()) - read)]
    on_group = ["Read"] * bool(plan.seeks or plan.delete_group) + ["Delete"] * plan.delete_group
    lacking = [f"{right} on topic {topic}" for right, topic in cluster.lacking_on_topics(needed)]
    lacking += [
        f"{right} on group {plan.application_id}" for right in cluster.groups.lacking(plan.application_id, on_group)
    ]
    if lacking:
        raise DeniedError(
            f"Access would be denied: the login lacks {listed(lacking, 20)}.",
            "Grant these ACLs, and run the same command again. Nothing was changed.",
        )


def require_commits_seen(cluster: "Cluster", plan: ResetPlan) -> None:
    """A commit that is hidden would go with the group, and be in no saved file."""
    if not plan.delete_group:
        return
    if hides_any(cluster, plan.inputs or ()) if plan.knows_every_input else may_hide_inputs(cluster):
        raise DeniedError(
            f"ACLs may be hiding commits of group {plan.application_id}, which --delete-group would destroy.",
            "Pass --topology, which names every input, or give the login Describe on every topic. Nothing was changed.",
        )


def require_topic_deletion(cluster: "Cluster", plan: ResetPlan) -> None:
    if plan.topics_to_delete and not cluster.deletes_topics(f"{plan.application_id}-"):
        raise DeniedError(
            "The cluster has delete.topic.enable=false, so the reset could not delete "
            f"{listed(plan.topics_to_delete)}. Nothing was changed.",
            "Set delete.topic.enable=true on the controllers (with ZooKeeper, on the brokers), or start the "
            "application over under a new application.id. --offsets-only moves the offsets and keeps the state.",
        )
