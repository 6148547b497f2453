"""Works out a restore. Nothing is changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, read_clues, read_tasks
from streamctl.application.questions import is_in_memory, rests_on_assumption
from streamctl.errors import StreamctlError, UndecidedError, UnsupportedError, UsageError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import Layout
from streamctl.model.names import listed
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetStorage, offset_to_save
from streamctl.model.task import TaskId
from streamctl.model.topics import LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.units import show_size
from streamctl.operations.restore.scope import RestoreScope, StoreToRestore, find_scope, require_openable
from streamctl.operations.restore.shard import plan_shard
from streamctl.operations.restore.store_plan import choose_action
from streamctl.operations.restore.values import RestoreAction, RestorePlan, RestoreRequest, StorePlan, TaskPlan
from streamctl.operations.restore.wipes import wipe_warnings
from streamctl.state import files
from streamctl.state.directory import is_application_dir, list_applications, list_tasks
from streamctl.state.lock import require_unlocked
from streamctl.state.staging import check_own_directory, task_fingerprints
from streamctl.stores.end_offsets import EndOffsets
from streamctl.stores.health import old_state_warnings
from streamctl.stores.local import LocalTask
from streamctl.stores.reading import find_levels, offsets_in_stores
from streamctl.stores.resumption import RestoreTarget

_EMPTY_SEGMENTED_KIND = "window"
"""It has only the default family, so a store of any segmented kind can open its empty segment."""


def plan_restore(source: LogSource, request: RestoreRequest) -> RestorePlan:
    evidence = read_clues(request.application_id, _present_clues(request), request.scratch_dir, request.state_dir)
    application_dir = request.state_dir / evidence.application_id
    _check_target(application_dir, request)
    fingerprints = task_fingerprints(application_dir)
    existing = read_tasks(application_dir, request.scratch_dir)
    copies = [*existing, *evidence.tasks]
    evidence.tasks, evidence.version = evidence.tasks or existing, request.kafka_version
    evidence.may_replace_rows = request.allow_rebuild
    layout = discover_layout(evidence, source)
    require_openable(copies, layout, request)
    share = plan_shard(layout, existing, request)
    scope = find_scope(layout, EndOffsets(source, layout.application_id, request.until), request, share)
    planner = _Planner.make(source, request, _choose_home(layout, existing, scope, request), scope, existing, copies)
    tasks = tuple(
        TaskPlan(task, planner.plan_task(task, scope), fingerprints.get(task, ""), scope.unbuilt(task))
        for task in sorted({task for store in scope.stores for task in store.partitions} - scope.skipped)
    )
    plan = RestorePlan(
        layout.application_id,
        application_dir,
        planner.cluster_id,
        planner.home,
        tasks,
        tuple(scope.left),
        tuple(store.name for store in scope.layouts if is_in_memory(store)),
        request.purge,
        (
            *layout.warnings,
            *(share.warnings if share else ()),
            *scope.warnings,
            *old_state_warnings(copies, request.kafka_version),
            *wipe_warnings(tasks, scope.layouts, planner.existing, planner.home),
            *_unconfirmed_warnings(tasks),
        ),
        share,
    )
    _check_plan(plan, request)
    return plan


@dataclass(frozen=True)
class _Planner:
    source: LogSource
    request: RestoreRequest
    home: OffsetStorage
    cluster_id: str | None
    existing: Mapping[TaskId, LocalTask]
    described: Mapping[str, TopicInfo]
    sizes: Mapping[TopicPartition, int]
    levels: Mapping[str, int | None]

    @classmethod
    def make(
        cls,
        source: LogSource,
        request: RestoreRequest,
        home: OffsetStorage,
        scope: RestoreScope,
        existing: list[LocalTask],
        witnesses: list[LocalTask],
    ) -> "_Planner":
        partitions = [partition for store in scope.stores for partition in store.reach.bounds]
        described = source.describe({partition.topic for partition in partitions})
        copies = {copy.id: copy for copy in existing}
        levels = {store.layout.name: find_levels(store.layout, witnesses).known for store in scope.stores}
        return cls(source, request, home, source.cluster_id(), copies, described, source.sizes(partitions), levels)

    def plan_task(self, task: TaskId, scope: RestoreScope) -> tuple[StorePlan, ...]:
        return tuple(self._plan_store(task, store) for store in scope.stores if task in store.partitions)

    def _plan_store(self, task: TaskId, store: StoreToRestore) -> StorePlan:
        target, name = self._target(task, store), store.layout.name
        existing = self.existing[task].stores.get(name) if task in self.existing else None
        whole = tuple(map(store.reach.whole, store.partitions[task]))
        levels = self.levels[name]
        action, spans, reason, unconfirmed = choose_action(existing, target, whole, self.request, levels)
        note = existing.current_note if existing and action in (RestoreAction.CATCH_UP, RestoreAction.NONE) else None
        return StorePlan(
            task,
            name,
            target.store_format.kind if target.store_format else _EMPTY_SEGMENTED_KIND,
            action,
            reason,
            spans,
            {span.partition: offset_to_save(task, span.stop) for span in spans},
            self._size_of(spans, target),
            target.retention,
            note.stream_time if note else None,
            target.info.id,
            0 if self.request.until else min(self.source.current_at(span.partition) for span in spans),
            rests_on_assumption(store.layout),
            unconfirmed,
            levels,
        )

    def _target(self, task: TaskId, store: StoreToRestore) -> RestoreTarget:
        layout, partitions = store.layout, store.partitions[task]
        return RestoreTarget(
            FORMATS.get(layout.kind.known or ""),
            layout.retention.known,
            partitions[0].topic,
            self.described[partitions[0].topic],
            {partition: store.reach.bounds[partition] for partition in partitions},
            store.reach.stops,
            self.cluster_id,
            self.home,
            self.request.kafka_version,
            self.request.at_least_once,
            self.source,
            self.request.scratch_dir,
        )

    def _size_of(self, spans: tuple[Span, ...], target: RestoreTarget) -> int | None:
        if any(span.partition not in self.sizes for span in spans):
            return None
        return sum(target.bounds[span.partition].share(span, self.sizes[span.partition]) for span in spans)


def _unconfirmed_warnings(tasks: Sequence[TaskPlan]) -> Iterator[str]:
    if stores := [f"{store.store} of task {task.task}" for task in tasks for store in task.stores if store.unconfirmed]:
        yield (
            f"Could not confirm that these stores were made from today's changelog topics: {listed(stores, 4)}. "
            "The topics have no records before the saved offsets that could be compared with the rows. "
            "If a topic was deleted and created again since, run streamctl restore with --rebuild."
        )


def _present_clues(request: RestoreRequest) -> Clues:
    """With `missing_ok`, other clues may do where there is no state to learn from yet."""
    like, others = request.clues.like, replace(request.clues, like=None)
    is_absent = like and not (list_applications(like) or is_application_dir(like))
    return others if request.missing_ok and is_absent and others != Clues() else request.clues


def _choose_home(
    layout: Layout, existing: list[LocalTask], scope: RestoreScope, request: RestoreRequest
) -> OffsetStorage:
    store_formats = {
        each.layout.name: FORMATS[each.layout.kind.known] for each in scope.stores if each.layout.kind.known
    }
    version = request.kafka_version
    for name, store_format in store_formats.items():
        if version and not store_format.exists_in(version):
            raise UnsupportedError(
                f"Store {name} is of kind {store_format.kind}, which Kafka {version} does not have.",
                "Give the kind that this version uses in a --layout file.",
            )
    if version is None and {layout.offsets_in_stores, offsets_in_stores(existing)} >= {True, False}:
        raise UndecidedError(
            "The state that is there and that of --like were written by Kafka before and from 4.3, or the reverse.",
            "Pass --kafka-version.",
        )
    followed = next(
        (each for each in (offsets_in_stores(existing), layout.offsets_in_stores) if each is not None), None
    )
    needs_4_3 = any(store_format.needs_4_3 for store_format in store_formats.values())
    in_stores = version.keeps_offsets_in_stores if version else needs_4_3 or followed
    if in_stores is None:
        return OffsetStorage.PORTABLE
    return OffsetStorage.STORE if in_stores else OffsetStorage.CHECKPOINT


def _check_target(application_dir: Path, request: RestoreRequest) -> None:
    for path in (request.state_dir, application_dir):
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is not a directory.")
    if list_tasks(request.state_dir) and not list_applications(request.state_dir):
        raise UsageError(
            f"{request.state_dir} is an application's own directory.", "Pass its parent, which is Streams' state.dir."
        )
    require_unlocked(application_dir)
    check_own_directory(application_dir)
    if request.until and list_tasks(application_dir):
        raise UsageError(
            f"{application_dir} already holds state, and a point in the past is restored only into an empty directory.",
            "Pass another --state-dir, and this one as --like.",
        )


def _check_plan(plan: RestorePlan, request: RestoreRequest) -> None:
    for task in plan.tasks:
        for path in files.walk(plan.application_dir / task.task.directory):
            files.refuse_symlink(path)
    empty = [store for store in plan.stores if UNKNOWN_OFFSET in store.offsets.values()]
    if empty and plan.home is OffsetStorage.PORTABLE and not request.at_least_once:
        raise UndecidedError(
            f"{empty[0].spans[0].partition} is empty, and no way of saving that suits Kafka both before and from 4.3.",
            "Pass --kafka-version.",
        )
    needed, free = sum(store.size or 0 for store in plan.stores), files.free_space(plan.application_dir)
    if request.check_space and needed > free:
        raise StreamctlError(
            f"The restore reads {show_size(needed)} of changelog, but {request.state_dir} has {show_size(free)} free.",
            "Make room, or restore fewer tasks. If most records overwrite others, pass --no-space-check.",
        )
