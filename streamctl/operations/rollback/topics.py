"""The internal topics of a rollback: which are the application's, which have to be created again, and which differ."""

from collections.abc import Collection, Iterator

from streamctl.application.internal_topics import internal_name, longer_owner, repartition_topics
from streamctl.errors import StaleError, UndecidedError
from streamctl.model.names import listed, store_of_changelog
from streamctl.model.retention import FOREVER
from streamctl.model.units import now
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.reversal import Reversal
from streamctl.operations.repair.shapes import Shapes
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
    """The settings that a killed repair or a rename has changed are put back, and so are not named."""
    changed, recreated, put_back = [], [], set(draft.unfinished.lasting_settings if draft.unfinished else ())
    put_back.update(point.reversal.overwritten if point.reversal else ())
    for topic, info in sorted(draft.cluster.describe(point.topics.keys() & set(existing)).items()):
        then, is_put_back = point.topics[topic], topic in put_back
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


def shape_topics(draft: Draft, point: RollbackPoint, internal: Collection[str], replicas: int | None) -> Shapes:
    """Each gets the partition count that it had. What a rename or a clone has created is deleted."""
    counts, shapes = draft.cluster.topics(), Shapes(draft)
    saved = {topic: point.topics[topic] for topic in sorted(internal) if topic in point.topics}
    draft.watch_topics(saved)
    if resized := [topic for topic, then in saved.items() if counts.get(topic, then.partitions) != then.partitions]:
        _check_resized(draft, point, resized[0], internal)
    if replicas is None and saved.keys() - counts.keys():
        replicas = point.replication_factor or usual_replication(draft.cluster, draft.application_id)
    reversal = point.reversal or Reversal("")
    for topic, then in saved.items():
        shapes.fit(topic, then, replicas, with_settings=topic in reversal.overwritten)
    created = [topic for topic in reversal.created if topic in counts and internal_name(topic, draft.application_id)]
    if created and draft.cluster.deletes_topics(draft.application_id):  # Otherwise they are emptied.
        shapes.removed += created
    return shapes


def _check_resized(draft: Draft, point: RollbackPoint, topic: str, internal: Collection[str]) -> None:
    """The backup of a rescale has the inputs as they are now. Before they grew, the records had other partitions."""
    counts = draft.cluster.topics()
    inputs = {each.topic for each in point.commits if each.topic not in internal} & point.topics.keys() & counts.keys()
    if grown := sorted(each for each in inputs if counts[each] != point.topics[each].partitions):
        raise StaleError(
            f"Topic {topic} has {counts[topic]} partitions, but had {point.topics[topic].partitions} in {point.name}. "
            f"The input {grown[0]} has grown since then too, and its older records lie in their old partitions.",
            "A rollback cannot take partitions away from an input. Choose the rescale's backup, or a later snapshot.",
        )
    draft.warnings.append(
        "The internal topics get their old partition counts back, and the inputs keep theirs. If these do not fit, "
        "Streams refuses to start until you run `streamctl rescale` again."
    )


def retention_warnings(point: RollbackPoint, written: Collection[str]) -> Iterator[str]:
    age = now() - (point.taken_at or now())
    infos = {topic: point.topics[topic].info for topic in written if topic in point.topics}
    if short := sorted(topic for topic, info in infos.items() if info.deletes and (info.retention or FOREVER) < age):
        yield (
            f"The records for {listed(short)} are older than retention.ms, so the broker will soon delete them again. "
            "Raise retention.ms on these topics until the application has caught up."
        )
