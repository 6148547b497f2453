"""What the login's ACLs keep a reset from seeing or doing."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from streamctl.application.visibility import require_prefix_not_hidden
from streamctl.errors import DeniedError
from streamctl.model.names import listed
from streamctl.operations.reset.values import ResetPlan

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def blind_spots(cluster: "Cluster", application_id: str, unread_groups: Collection[str]) -> Iterator[str]:
    """A broker leaves out of its listings whatever the login may not describe, and does not say so."""
    risk = "and a topic of theirs could pass for this application's"
    if not cluster.admin.lists_every_group():
        yield f"ACLs may be hiding other applications, {risk}. Describe on the cluster shows every group."
    if unread_groups:
        yield f"ACLs hide what the groups {listed(sorted(unread_groups))} read, {risk}. Describe on them shows it."
    try:
        require_prefix_not_hidden(cluster, application_id)
    except DeniedError:
        yield f"ACLs may be hiding internal topics, which would stay. Describe on {application_id}-* shows them."


def require_rights(cluster: "Cluster", plan: ResetPlan) -> None:
    """So that a missing ACL stops a reset before its first change, and not half way."""
    read = {seek.partition.topic for seek in plan.seeks}
    needed = sorted([*(("Read", topic) for topic in read), *(("Delete", topic) for topic in plan.doomed)])
    on_group = ["Read"] * bool(plan.seeks) + ["Delete"] * plan.delete_group
    lacking = [f"{right} on topic {topic}" for right, topic in cluster.admin.lacking_on_topics(needed)]
    lacking += [
        f"{right} on group {plan.application_id}"
        for right in cluster.admin.lacking_on_group(plan.application_id, on_group)
    ]
    if lacking:
        raise DeniedError(f"Access would be denied: the login lacks {listed(lacking, 20)}.", "Nothing was changed.")
