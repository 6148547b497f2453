"""Whether an application still has members in its group."""

from streamctl.cluster.cluster import Cluster
from streamctl.errors import RunningError, UndecidedError
from streamctl.model.names import listed

_IDLE = ("Empty", "Dead")


def describe_activity(cluster: Cluster, application_id: str) -> str | None:
    """Words for the group's members, or None if it has none."""
    # Asked by name first: a login that may not describe the group is refused, where a listing would omit it.
    if members := cluster.admin.members(application_id):
        return f"its group has the members {listed(members, 4)}"
    group = next((each for each in cluster.wire.groups() if each.id == application_id), None)
    if group is None or group.state in _IDLE:
        return None
    if not group.state:
        raise UndecidedError(f"The broker is too old to say whether group {application_id} is in use.")
    return f"its group is {group.state} under the {group.protocol} protocol"


def require_stopped(cluster: Cluster, application_id: str) -> None:
    if activity := describe_activity(cluster, application_id):
        raise RunningError(
            f"Application {application_id} is running: {activity}.",
            "Stop every instance. A stopped one stays in the group until its session.timeout.ms has passed.",
        )
