"""Works out a clone. It is a repair of the new application, which has nothing yet."""

from collections.abc import Iterator, Mapping

from streamctl.application.evidence import read_clues
from streamctl.application.internal_topics import internal_name, longer_owner, require_prefix_not_hidden
from streamctl.cluster.cluster import Cluster
from streamctl.errors import StaleError, UndecidedError, UsageError
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import changelog_topic, listed
from streamctl.model.topics import Commit
from streamctl.operations.clone.original import from_cluster, from_snapshot
from streamctl.operations.clone.values import CloneRequest, Original
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import grace_warnings
from streamctl.operations.repair.ownership import logged_stores
from streamctl.operations.repair.reversal import new_reversal
from streamctl.operations.repair.shapes import Shapes, partitions_of
from streamctl.operations.repair.subjects import plan_subjects, registry_flags
from streamctl.operations.repair.values import Move, Renamed, RepairPlan, RepairRequest, Write, WriteMethod
from streamctl.operations.reset.rights import may_hide_inputs
from streamctl.operations.rollback.offsets import unreachable
from streamctl.operations.rollback.topics import retention_warnings


def plan_clone(cluster: Cluster, request: CloneRequest) -> RepairPlan:
    """The plan's `application_id` is the new one."""
    snapshot, new_id = request.snapshot, request.to_application_id
    evidence = read_clues(request.application_id, request.clues, request.scratch_dir, None, snapshot)
    source_id = evidence.application_id
    is_elsewhere = snapshot is not None and snapshot.manifest.cluster_id != cluster.cluster_id()
    if new_id == source_id and not snapshot:
        raise UsageError(f"--to-application-id is {source_id} too.", "Give the clone an id of its own.")
    as_repair = RepairRequest(
        application_id=new_id, backup_dir=request.backup_dir, wait=request.wait, scratch_dir=request.scratch_dir
    )
    draft = Draft(cluster, "clone", as_repair, (source_id, snapshot and snapshot.repository.url))
    if resumed := draft.resumed(may_supersede=draft.is_rerun):
        return resumed
    original = from_snapshot(draft, snapshot, request) if snapshot else from_cluster(draft, evidence, request)
    point = original.point
    old_topics = [*logged_stores(original.layout, point.topics), *original.queues]
    names = {topic: new_id + topic.removeprefix(source_id) for topic in old_topics}
    _require_new(draft, source_id, names)
    shapes = Shapes(draft)
    for old, new in names.items():
        shapes.fit(new, point.topics[old], request.replication_factor or point.replication_factor, anew=True)
    draft.watch_topics(names.values())
    writes = [
        Write(
            names[each.partition.topic],
            each.partition.partition,
            WriteMethod.REPLACE,
            each.source,
            each.store,
            size=each.size,
        )
        for each in point.logs
    ]
    writes += [Write(names[t], n, WriteMethod.REQUEUE, source, size=0) for (t, n), source in point.unprocessed.items()]
    moves = [
        Move(names[each.topic], each.partition, None, 0, point.commits.get(each, Commit(0)).metadata)
        for each in partitions_of({t: point.topics[t].partitions for t in original.queues}, original.queues)
        if each in point.unprocessed or (each in point.commits and not is_elsewhere)
    ]
    inputs = [] if is_elsewhere else _input_moves(draft, original)
    subjects, overwritten = plan_subjects(request.registry, {new: old for old, new in names.items() if new != old})
    draft.warnings += [*point.warnings, *_warnings(draft, original, source_id, is_elsewhere=is_elsewhere)]
    reversal = new_reversal(
        created=tuple(names.values()),
        subjects=overwritten,
        clone_commits=tuple((*each.partition, each.target) for each in inputs),
    )
    flags = ("--delete-group", *registry_flags(request.registry, overwritten))
    return draft.finish(
        f"of {point.name}",
        source_id=None if snapshot else source_id,
        undo=draft.undo_by_rollback(names.values(), reversal, *flags),
        **shapes.fields(),
        subjects=subjects,
        writes=tuple(writes),
        moves=(*inputs, *moves),
        renames=tuple(Renamed("topic", old, new) for old, new in names.items()),
        left_out=(
            *_left_out(original, is_elsewhere=is_elsewhere),
            *([] if snapshot else _passed_over(draft, original)),
        ),
        limits=(
            f"No local state is copied. Streams restores the stores of {new_id}, or `streamctl restore` builds them.",
        ),
    )


def _require_new(draft: Draft, source_id: str, names: Mapping[str, str]) -> None:
    """What a killed run of this very command has made does not count."""
    cluster, new_id = draft.cluster, draft.application_id
    require_prefix_not_hidden(cluster, new_id)
    if draft.is_rerun:
        return
    if new_id.startswith(f"{source_id}-") and (claimed := sorted(t for t in names if internal_name(t, new_id))):
        raise UndecidedError(
            f"These topics of {source_id} would pass for topics of {new_id}, and a reset of {new_id} would delete "
            f"them: {listed(claimed, 4)}.",
            "Choose another --to-application-id.",
        )
    others = {source_id, *cluster.group_ids()}
    taken = [
        t
        for t in cluster.topics()
        if t in names.values() or (internal_name(t, new_id) and not longer_owner(t, new_id, others) and t not in names)
    ]
    signs = [f"the group {new_id}"] * bool(cluster.groups.named([new_id])) + [f"the topic {t}" for t in sorted(taken)]
    if signs:
        raise UndecidedError(
            f"Application {new_id} exists already: the cluster has {listed(signs, 4)}.",
            "Choose another --to-application-id, or remove that application's topics and its group first.",
        )


def _input_moves(draft: Draft, original: Original) -> list[Move]:
    point, counts = original.point, draft.cluster.topics()
    wanted = {each: commit for each, commit in point.commits.items() if each.topic not in original.queues}
    topic_ids = draft.watch_topics({each.topic for each in wanted})
    bounds = draft.cluster.bounds([each for each in wanted if each.partition < counts.get(each.topic, 0)])
    if problems := list(unreachable(point, wanted, topic_ids, bounds)):
        raise StaleError(
            f"The inputs no longer reach back to the commits of {point.name}: {listed(problems, 4)}. The clone would "
            "miss the records in between.",
            "Clone a later snapshot, or let the application process its input first.",
        )
    return [Move(*each, None, *commit) for each, commit in sorted(wanted.items())]


def _warnings(draft: Draft, original: Original, source_id: str, *, is_elsewhere: bool) -> Iterator[str]:
    point, new_id = original.point, draft.application_id
    if is_elsewhere:
        yield (
            f"The snapshot is of cluster {point.cluster_id}, and its input offsets mean nothing on this one, so none "
            f"is committed. {new_id} will start where auto.offset.reset says, on the copied state."
        )
    else:
        yield (
            f"{new_id} writes to the same output topics as {source_id}, unless its code or its settings name others. "
            "If both run, the readers of those topics get every result twice."
        )
        if all(each.topic in original.queues for each in point.commits):
            yield (
                f"{source_id} has no commit on any input, perhaps since its offsets have expired. {new_id} will start "
                "where auto.offset.reset says, and may count records that the copied state has counted already."
            )
    shorter, longer = sorted((source_id, new_id), key=len)
    if longer.startswith(f"{shorter}-") and not is_elsewhere:
        yield (
            f"Never run kafka-streams-application-reset on {shorter}: it would delete the internal topics of {longer} "
            f"too, since their names start with {shorter}-. `streamctl reset` tells them apart."
        )
    if not point.taken_at and may_hide_inputs(draft.cluster):
        yield "ACLs may be hiding inputs, whose commits would not be copied. Give the login Describe on every topic."
    written = {each.partition.topic for each in point.logs}
    yield from retention_warnings(point, written)
    yield from grace_warnings(original.layout, {each.store for each in point.logs})


def _passed_over(draft: Draft, original: Original) -> Iterator[tuple[str, None, str]]:
    layout, topics = original.layout, draft.cluster.topics()
    for name in layout.ignored:
        if (topic := changelog_topic(layout.application_id, name)) in topics:
            yield (
                name,
                None,
                f"{topic} is taken to be unused, or another application's. If not, show the store with --topology",
            )


def _left_out(original: Original, *, is_elsewhere: bool) -> Iterator[tuple[str, None, str]]:
    layout = original.layout
    for store in layout.stores:
        if store.changelog.value == UNLOGGED:
            yield store.name, None, "it has no changelog, so the clone starts without its rows"
        elif store.changelog.value != changelog_topic(layout.application_id, store.name):
            where = "on this cluster" if is_elsewhere else "as the original does"
            yield store.name, None, f"the clone reads it from its source topic, {where}"
        elif store.changelog.value not in original.point.topics:
            yield store.name, None, "its changelog does not exist"
