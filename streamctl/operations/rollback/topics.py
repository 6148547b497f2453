"""The internal topics of a rollback: which are the application's, which have to be created again, and which differ."""

from collections.abc import Collection, Iterator, Mapping

from streamctl.application.internal_topics import longer_owner, repartition_topics
from streamctl.errors import StaleError, UndecidedError
from streamctl.model.names import listed, store_of_changelog
from streamctl.model.retention import FOREVER
from streamctl.model.topics import NewTopic
from streamctl.model.units import now
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.topics import usual_replication
from streamctl.operations.rollback.values import RollbackPoint


def find_queues(draft: Draft, point: RollbackPoint) -> list[str]:
    """The repartition topics, and those of foreign-key joins: today's, and those that were in use at the point."""
    used = {each.topic for each in (*point.commits, *point.unprocessed) if each.topic in point.topics}
    used |= {each.topic for each in draft.commits}
    if topology := draft.evidence.topology:
        used |= {f"{draft.application_id}-{name}" for name in topology.looped_topics()} & draft.cluster.topics().keys()
    own, doubtful = repartition_topics(
        {*draft.cluster.topics(), *used}, draft.application_id, used, draft.cluster.group_ids()
    )
    if doubtful:
        draft.warnings.append(
            f"These topics are left alone, since no commit shows that they are this application's: {listed(doubtful)}. "
            "If they are, their records will be processed twice: pass --topology."
        )
    return own


def require_no_other_owner(draft: Draft, point: RollbackPoint) -> None:
    groups = draft.cluster.group_ids()
    for topic in sorted({each.partition.topic for each in point.logs}):
        store = store_of_changelog(draft.application_id, topic) or ""
        if (other := longer_owner(topic, draft.application_id, groups)) and not draft.evidence.shows_store(store):
            raise UndecidedError(
                f"Topic {topic} is in {point.name}, but by its name it may belong to the application {other}.",
                f"If {store} is a store of {draft.application_id}, show that with --topology, --layout or --like.",
            )


def settings_warnings(draft: Draft, point: RollbackPoint, existing: Collection[str]) -> Iterator[str]:
    """A killed repair's own settings are put back, and so are not named."""
    changed, recreated = [], []
    for topic, info in sorted(draft.cluster.describe(point.topics.keys() & set(existing)).items()):
        then, is_put_back = point.topics[topic], draft.unfinished and topic in draft.unfinished.lasting_settings
        recreated += [topic] if then.id not in (None, info.id) else []
        if point.lists_every_topic and then.settings and info.config and not is_put_back:
            names = sorted({*then.overrides, *info.overrides} & then.settings.keys())
            changed += [f"{n}={then.settings[n]} on {topic}" for n in names if info.config.get(n) != then.settings[n]]
    if changed:
        yield (
            f"The rollback leaves the settings of existing topics as they are. These were set at the point, and are "
            f"different now: {listed(changed)}. To set them again, use kafka-configs.sh."
        )
    if recreated:
        yield (
            f"These topics have been deleted and created again since the point: {listed(recreated)}. Clear every "
            "other disk that has state from before that, with `streamctl reset --local-only`."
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
