"""Whether the login may carry out a repair."""

from typing import TYPE_CHECKING

from streamctl.errors import DeniedError
from streamctl.model.names import listed
from streamctl.operations.repair.history import new_history, rewritten
from streamctl.operations.repair.journal import Journal
from streamctl.operations.repair.sources import LiveLog
from streamctl.operations.repair.values import RepairPlan, WriteMethod
from streamctl.operations.repair.waiting import LiveUnprocessed

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def require_rights(cluster: "Cluster", plan: RepairPlan) -> None:
    """So that a missing ACL stops a repair before its first change. Of a topic that is absent, only Create is known."""
    needed = {(right, each.topic) for each in plan.writes for right in ("Read", "Write")}
    sources = [each.source for each in plan.writes]
    needed |= {("Read", each.topic) for each in sources if isinstance(each, LiveLog | LiveUnprocessed)}
    needed |= {("Delete", each.topic) for each in plan.writes if each.method is WriteMethod.REPLACE}
    emptied = plan.lasting_settings.keys() - {each.name for each in plan.new_topics}  # A new one only in a rerun.
    needed |= {("Alter_Configs", topic) for topic in (*emptied, *plan.new_settings)}
    needed |= {("Delete", topic) for topic in plan.removed_topics} | {("Alter", topic) for topic in plan.grown_topics}
    history = [new_history(plan.application_id)] if rewritten(plan) else []
    needed |= {("Write", each.name) for each in history}
    needed |= {("Read", each.topic) for each in plan.moves}
    on_group = ["Read"] * bool(plan.moves) + ["Delete"] * plan.delete_group
    lacking = [
        f"{right.replace('_', '')} on topic {topic}" for right, topic in cluster.lacking_on_topics(sorted(needed))
    ]
    lacking += [
        f"{right} on group {plan.application_id}" for right in cluster.groups.lacking(plan.application_id, on_group)
    ]
    if lacking:
        raise DeniedError(
            f"Access would be denied: the login lacks {listed(lacking, 20)}.",
            "Grant these ACLs, and run the same command again.",
        )
    for topic in (*plan.new_topics, *history, Journal(cluster, plan.application_id).topic):
        cluster.topic_admin.require_creatable(topic)
    for name, count in plan.grown_topics.items():
        cluster.topic_admin.require_growable(name, count)
