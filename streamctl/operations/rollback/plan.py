"""Works out a rollback. It compares the cluster with the point, so it is right whatever has happened in between."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.internal_topics import could_have_longer_owner, require_prefix_not_hidden
from streamctl.application.questions import is_in_memory
from streamctl.cluster.cluster import Cluster
from streamctl.errors import UndecidedError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.layout import UNLOGGED, Layout
from streamctl.model.names import changelog_topic
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import Bounds, TopicPartition
from streamctl.operations.rename.local import Relocation
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import is_out_of_range, log_of, next_offset, plan_tasks
from streamctl.operations.repair.shapes import Shapes, partitions_of
from streamctl.operations.repair.sources import Nothing
from streamctl.operations.repair.subjects import registry_flags
from streamctl.operations.repair.values import Move, RepairPlan, WriteMethod
from streamctl.operations.rollback.changelogs import ChangelogPlanner
from streamctl.operations.rollback.from_backup import backup_application, backup_point
from streamctl.operations.rollback.from_snapshot import snapshot_point
from streamctl.operations.rollback.offsets import changes_commit, input_moves, queue_moves
from streamctl.operations.rollback.reversal import move_back, require_clone_unused, reverse, subjects_back
from streamctl.operations.rollback.topics import (
    find_queues,
    require_no_other_owner,
    retention_warnings,
    settings_warnings,
    shape_topics,
)
from streamctl.operations.rollback.values import RollbackPoint, RollbackRequest, SavedLog
from streamctl.snapshots.manifest import SavedRule
from streamctl.state.files import scratch_directory
from streamctl.stores.local import LocalStore, possible_kinds

_LIMITS = (
    "Output topics keep what was written to them. The application processes its input again from the point, so their "
    "readers get those results a second time, and other applications' stores keep their values.",
)


def plan_rollback(
    cluster: Cluster,
    request: RollbackRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> RepairPlan:
    """Reads the changelogs. More than one job starts processes, and so needs an `if __name__ == "__main__"` guard."""
    to = request.to
    if isinstance(to, Path):
        request = replace(request, application_id=backup_application(to, request.application_id))
    snapshot, essence = (None, to.resolve()) if isinstance(to, Path) else (to, to.id)
    draft = Draft(
        cluster, "rollback", request, (essence, request.delete_group, sorted(request.intermediate_topics)), snapshot
    )
    if resumed := draft.resumed(may_supersede=True):
        return resumed
    require_prefix_not_hidden(cluster, draft.application_id)
    tasks = draft.read_tasks()
    point = backup_point(to, draft.evidence, request.offsets_file) if isinstance(to, Path) else snapshot_point(to)
    _require_same_cluster(cluster, point)
    if point.reversal and not request.discard_clone:
        require_clone_unused(draft, point.reversal)
    draft.warnings += point.warnings
    draft.evidence.remember(snapshot, cluster)
    layout, counts = discover_layout(draft.evidence, cluster, must_exist=False), cluster.topics()
    require_no_other_owner(draft, point)
    logs = [*point.logs, *_newer_logs(draft, point, layout, counts)]
    queues = find_queues(draft, point)
    internal = {*(each.partition.topic for each in logs), *queues}
    moves = input_moves(draft, point, internal, request.intermediate_topics)
    shapes = shape_topics(draft, point, internal, request.replication_factor)
    watched = draft.watch(partitions_of(counts, {*internal, *shapes.removed}))
    bounds, counts = {each: at for each, at in watched.items() if shapes.keeps(each)}, shapes.counts
    logs = [each for each in logs if each.partition.topic in counts]
    planner = _planner(draft, point, bounds, shapes.new)
    with scratch_directory(request.scratch_dir) as scratch:
        writes = planner.writes(logs, context := JobContext(cluster, scratch, memory), jobs, on_progress)
        for source in point.unprocessed.values():  # So that damage shows before the first change.
            with source.in_order(context) as blocks:
                deque(blocks, maxlen=0)
    ends = {each: bounds[each].end if each in bounds else 0 for each in partitions_of(counts, queues)}
    skips, requeues = queue_moves(draft, point, ends)
    sources = _source_tables(layout, moves)
    outdated = {*(each.partition for each in writes if each.outdates_disks), *sources}
    moves = [each for each in (*moves, *skips) if _is_needed(each, draft, point, shapes, request)]
    draft.warnings += retention_warnings(point, {each.topic for each in writes})
    draft.warnings += settings_warnings(draft, point, {each.topic for each in bounds})
    copies = [each.with_layout(layout) for each in tasks]

    def is_outdated(store: LocalStore) -> bool:
        return log_of(store) in outdated or is_out_of_range(store, bounds) or _is_ahead(store, point)

    moved, reversal = Relocation((), ()), point.reversal
    if reversal:
        changed = {each.partition for each in writes}
        moved = move_back(draft, reversal, copies, lambda store: is_outdated(store) or log_of(store) in changed)
    taken = {*moved.set_aside, *((each.application_dir, each.task) for each in moved.tasks)}
    copies = [each for each in copies if (str(each.directory.application_dir), str(each.id)) not in taken]
    kinds = {each.store: each.possible_kinds for each in point.logs}
    other_kinds = [store for task in copies for store in task.stores.values() if _has_other_kind(store, kinds)]
    subjects = subjects_back(draft, reversal, request.registry) if reversal else ()
    flags = [*["--delete-group"] * bool(reversal and request.delete_group), *registry_flags(request.registry, subjects)]
    undone = reversal and reverse(reversal, shapes.new.keys() - shapes.removed, request.registry)
    return draft.finish(
        f"to {point.name}",
        undo=draft.undo_by_rollback({*internal, *shapes.removed}, undone, *flags),
        **shapes.fields(),
        subjects=subjects,
        writes=(*writes, *requeues),
        delete_group=request.delete_group,
        moves=tuple(moves),
        tasks=(*plan_tasks(copies, is_outdated, other_kinds=other_kinds, counts=counts), *moved.tasks),
        tasks_set_aside=moved.set_aside,
        outdated_tables=tuple(sorted({*sources.values(), *(store.name for store in other_kinds)})),
        in_memory=() if reversal else tuple(each.name for each in layout.stores if is_in_memory(each)),
        left_out=tuple(_left_out(layout, {each.store for each in logs}, counts)),
        limits=_LIMITS,
    )


def _is_needed(move: Move, draft: Draft, point: RollbackPoint, shapes: Shapes, request: RollbackRequest) -> bool:
    if request.delete_group:
        return move.target is not None
    return move.partition in point.unprocessed or move.topic in shapes.removed or changes_commit(move, draft.commits)


def _require_same_cluster(cluster: Cluster, point: RollbackPoint) -> None:
    if point.cluster_id not in (None, cluster.cluster_id()):
        raise UndecidedError(
            f"Cannot roll back to {point.name}: it is of cluster {point.cluster_id}, and this is cluster "
            f"{cluster.cluster_id()}, where its input offsets mean nothing.",
            "Check --bootstrap-server.",
        )


def _planner(
    draft: Draft, point: RollbackPoint, bounds: Mapping[TopicPartition, Bounds], absent: Collection[str]
) -> ChangelogPlanner:
    present = draft.cluster.describe({each.topic for each in bounds})
    same = {t for t, info in present.items() if t not in point.topics or point.topics[t].id in (None, info.id)}
    begun = draft.unfinished.writes if draft.unfinished else ()
    half_replaced = {each.partition for each in begun if each.method is WriteMethod.REPLACE}
    half_replaced |= {each for each in bounds if point.reversal and each.topic in point.reversal.overwritten}
    described = {**present, **{t: point.topics[t].info for t in absent}}
    return ChangelogPlanner(bounds, draft.cluster.sizes(bounds), described, same, half_replaced)


def _newer_logs(draft: Draft, point: RollbackPoint, layout: Layout, counts: Mapping[str, int]) -> Iterator[SavedLog]:
    """A store that came after the point is emptied, or it would count the input twice if it is deployed again."""
    for store in layout.stores if point.lists_every_topic else ():
        topic = changelog_topic(draft.application_id, store.name)
        if topic in point.topics or topic not in counts:
            continue
        is_own = topic in point.absent or draft.evidence.shows_store(store.name)
        if not is_own and could_have_longer_owner(topic, draft.application_id):
            raise UndecidedError(
                f"Topic {topic} is newer than {point.name}. If it is this application's, it has to be emptied, but by "
                "its name it may belong to an application with a longer id.",
                f"Pass --topology for the version that ran last, or a --layout file that has {store.name} as a store "
                "or under `ignore`.",
            )
        for partition in (TopicPartition(topic, number) for number in range(counts[topic])):
            yield SavedLog(store.name, partition, store.possible_kinds, SavedRule(), Nothing())


def _has_other_kind(store: LocalStore, kinds: Mapping[str, Sequence[str]]) -> bool:
    return store.name in kinds and not set(kinds[store.name]) & set(possible_kinds([store]))


def _is_ahead(store: LocalStore, point: RollbackPoint) -> bool:
    """Of a table that is restored from an input. An earlier rollback may have moved the commit, and not this disk."""
    commit = point.commits.get(log_of(store))
    return commit is not None and (next_offset(store) or 0) > commit.offset


def _source_tables(layout: Layout, moves: Sequence[Move]) -> dict[TopicPartition, str]:
    """The stores that are restored from an input whose commit goes back, by that input's partition."""
    stores = {each.changelog.known: each.name for each in layout.stores if not each.is_global}
    moved_back = (each for each in moves if (each.target or 0) < (each.current or 0))
    return {each.partition: stores[each.topic] for each in moved_back if each.topic in stores}


def _left_out(layout: Layout, covered: Collection[str], counts: Mapping[str, int]) -> Iterator[tuple[str, None, str]]:
    for store in (each for each in layout.stores if each.name not in covered):
        if store.is_global:
            yield store.name, None, "a global store keeps following its topic"
        elif changelog_topic(layout.application_id, store.name) in counts:
            yield store.name, None, "its changelog was not saved, so the store keeps its present rows"
        elif store.changelog.value == UNLOGGED:
            yield store.name, None, "it has no changelog, so each disk keeps its present rows"
