"""Adds the partitions that a repair writes anew to the application's history, by which missed disks are recognised."""

from typing import TYPE_CHECKING

import msgspec

from streamctl.model.topics import NewTopic, TopicPartition
from streamctl.model.units import now
from streamctl.operations.repair.values import RepairPlan
from streamctl.stores.repair_history import VERSION, Rewrite, history_topic

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def new_history(application_id: str) -> NewTopic:
    return NewTopic(history_topic(application_id), 1, None, {"cleanup.policy": "compact"})


def rewritten(plan: RepairPlan) -> list[TopicPartition]:
    """The changelog partitions in which no offset that was saved before the repair means anything."""
    counts = {each.name: each.partitions for each in plan.new_topics} | plan.grown_topics
    anew = {TopicPartition(t, n) for t, count in counts.items() if t.endswith("-changelog") for n in range(count)}
    # An added partition may have existed before, in a topic that was then created again with fewer.
    anew -= {TopicPartition(topic, number) for topic, number, _ in plan.seen.ends if topic in plan.grown_topics}
    return sorted(anew | {each.partition for each in plan.writes if each.outdates_disks})


def record_rewrites(cluster: "Cluster", plan: RepairPlan) -> None:
    """Comes once the topics exist, since it names their ids."""
    if not (partitions := rewritten(plan)):
        return
    topic_ids, time = cluster.topic_ids({each.topic for each in partitions}), now()
    origins = {each.new: each.old for each in plan.renames if each.what == "changelog"}
    rewrites = {
        each: Rewrite(VERSION, topic_ids[each.topic], time, plan.command, origins.get(each.topic))
        for each in partitions
    }
    history = TopicPartition(history_topic(plan.application_id), 0)
    producer = cluster.topic_admin.producer(history, cluster.bounds([history])[history].end)
    producer.append([(str(at).encode(), msgspec.json.encode(each), time, None, 0)] for at, each in rewrites.items())
