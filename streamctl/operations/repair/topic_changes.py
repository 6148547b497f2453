"""The changes that a repair makes to topics before it writes. Each can be repeated."""

import time
from typing import TYPE_CHECKING

from streamctl.errors import StaleError, StreamctlError
from streamctl.model.names import listed
from streamctl.model.units import now
from streamctl.operations.repair.values import RepairPlan, WriteMethod

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_KEEP_ALL_UNTIL_DELETED = {"cleanup.policy": "compact,delete", "retention.ms": "-1", "retention.bytes": "-1"}
_FILLER_KEY = b"streamctl" + bytes(16)
"""It ends in the time 0, and so is a valid key for every kind of store."""
_DROP_OF_COMMITS, _POLL = 10, 0.05
"""In seconds."""


def shape_topics(cluster: "Cluster", plan: RepairPlan) -> None:
    """Deletes, creates and grows topics."""
    _remove(cluster, plan)
    for topic in plan.new_topics:
        cluster.topic_admin.create(topic)
    for name, count in plan.grown_topics.items():
        cluster.topic_admin.grow(name, count)
    wanted = {each.name: each.partitions for each in plan.new_topics} | plan.grown_topics
    counts = cluster.topics() if wanted else {}
    if larger := [name for name, count in wanted.items() if counts.get(name, count) > count]:
        raise StaleError(f"Somebody else has given {listed(larger)} more partitions than the plan has.")


def _remove(cluster: "Cluster", plan: RepairPlan) -> None:
    """A topic that an earlier run has created again is deleted once more. Its records are written again anyway."""
    if not plan.removed_topics:
        return
    if failed := cluster.delete_topics(plan.removed_topics):
        raise StreamctlError(f"Topic {min(failed)} could not be deleted: {failed[min(failed)]}.")
    # The coordinator drops a deleted topic's commits a little later, and would take new ones along.
    deadline = time.monotonic() + _DROP_OF_COMMITS
    while time.monotonic() < deadline and any(
        e.topic in plan.removed_topics for e in cluster.commits(plan.application_id)
    ):
        time.sleep(_POLL)


def delete_replaced(cluster: "Cluster", plan: RepairPlan) -> None:
    """Two more records are deleted than there were, so that even a disk that had read them all is behind the log start.

    One would pass for the marker of the disk's last transaction.
    """
    admin = cluster.topic_admin
    replaced = [each.partition for each in plan.writes if each.method is WriteMethod.REPLACE]
    ends = {partition: bounds.end for partition, bounds in cluster.bounds(replaced).items() if bounds.end}
    for topic in sorted(plan.lasting_settings.keys() & {each.topic for each in ends}):
        admin.configure(topic, _KEEP_ALL_UNTIL_DELETED)
    for partition, end in ends.items():
        admin.producer(partition, end).append([[(_FILLER_KEY, None, now(), None, 0)] * 2])
        admin.delete_records(partition, end + 2)
    for topic in sorted(plan.lasting_settings.keys() & {each.topic for each in ends}):
        admin.configure(topic, plan.lasting_settings[topic])
    for topic, settings in plan.new_settings.items():
        admin.configure(topic, settings)
