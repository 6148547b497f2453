"""The internal topics of a rollback: which are repartition topics, and which have to be created again."""

from collections.abc import Collection, Iterator, Mapping

from streamctl.application.internal_topics import internal_name
from streamctl.errors import StaleError, UndecidedError
from streamctl.model.names import listed
from streamctl.model.retention import FOREVER
from streamctl.model.topics import NewTopic
from streamctl.model.units import now
from streamctl.operations.repair.backup import own_topics
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.topics import usual_replication
from streamctl.operations.rollback.values import RollbackPoint


def find_queues(draft: Draft, point: RollbackPoint) -> list[str]:
    """The repartition topics, and those of foreign-key joins: today's, and those that were in use at the point."""
    used = {each.topic for each in (*point.commits, *point.unprocessed) if each.topic in point.topics}
    named = {*own_topics(draft.cluster, draft.application_id), *used}
    return sorted(
        each for each in named if internal_name(each, draft.application_id) and not each.endswith("-changelog")
    )


def topics_to_create(
    draft: Draft, point: RollbackPoint, internal: Collection[str], counts: Mapping[str, int], replicas: int | None
) -> tuple[NewTopic, ...]:
    saved = {topic: point.topics[topic] for topic in sorted(internal) if topic in point.topics}
    draft.watch_topics(saved)
    for topic, then in saved.items():
        if counts.get(topic, then.partitions) != then.partitions:
            raise StaleError(
                f"Topic {topic} has {counts[topic]} partitions, but had {then.partitions} in {point.name}.",
                "A rollback cannot move keys between partitions. Choose a later snapshot.",
            )
    absent = {topic: then for topic, then in saved.items() if topic not in counts}
    if unread := [topic for topic, then in absent.items() if not then.settings]:
        raise UndecidedError(
            f"Cannot create {listed(unread)}: {point.name} lacks their settings, which the login could not read.",
            "Create the topics with the settings that the application gives them, and run the rollback again.",
        )
    if absent and replicas is None:
        replicas = point.replication_factor or usual_replication(draft.cluster, draft.application_id)
    return tuple(
        NewTopic(topic, then.partitions, replicas, {n: then.settings[n] for n in then.overrides if n in then.settings})
        for topic, then in absent.items()
    )


def retention_warnings(point: RollbackPoint, written: Collection[str]) -> Iterator[str]:
    age = now() - (point.taken_at or now())
    infos = {topic: point.topics[topic].info for topic in written if topic in point.topics}
    if short := sorted(topic for topic, info in infos.items() if info.deletes and (info.retention or FOREVER) < age):
        yield (
            f"The records for {listed(short)} are older than retention.ms, so the broker will soon delete them again. "
            "Raise retention.ms on these topics until the application has caught up."
        )
