"""Works out a restore. Nothing is changed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, read_clues, read_tasks
from streamctl.application.questions import is_in_memory
from streamctl.errors import StreamctlError, UndecidedError, UnsupportedError, UsageError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import Layout
from streamctl.model.names import listed
from streamctl.model.offsets import UNKNOWN_OFFSET, OffsetStorage
from streamctl.model.topics import LogSource
from streamctl.model.units import show_size
from streamctl.operations.restore.from_snapshot import SnapshotUse
from streamctl.operations.restore.scope import RestoreScope, find_scope, require_openable
from streamctl.operations.restore.shard import plan_shard
from streamctl.operations.restore.store_plan import StorePlanner
from streamctl.operations.restore.values import RestorePlan, RestoreRequest
from streamctl.operations.restore.wipes import wipe_warnings
from streamctl.state import files
from streamctl.state.directory import is_application_dir, list_applications, list_stores, list_tasks
from streamctl.state.lock import require_unlocked
from streamctl.state.staging import check_own_directory, task_fingerprints
from streamctl.stores.end_offsets import EndOffsets
from streamctl.stores.health import old_state_warnings
from streamctl.stores.install import TaskPlan
from streamctl.stores.local import LocalTask
from streamctl.stores.reading import find_levels, offsets_in_stores
from streamctl.stores.resumption import RestoreContext
from streamctl.stores.snapshot_check import snapshot_in_use

_NAME_THE_VERSION = "Pass --kafka-version with the version that will open the state, such as `--kafka-version 4.4`."


def plan_restore(source: LogSource, request: RestoreRequest) -> RestorePlan:
    """With no cluster to catch up from, the source is the `SnapshotLog` of the request's snapshot."""
    request = replace(request, snapshot=snapshot_in_use(source, request.snapshot, request.until))
    evidence = read_clues(
        request.application_id, _present_clues(request), request.scratch_dir, request.state_dir, request.snapshot
    )
    evidence.remember(request.snapshot, source, forget_lost=request.allow_rebuild)
    application_dir = request.state_dir / evidence.application_id
    _check_state_dir(application_dir, request)
    fingerprints = task_fingerprints(application_dir)
    existing = read_tasks(application_dir, request.scratch_dir)
    copies = [*existing, *evidence.tasks]
    evidence.tasks, evidence.version = evidence.tasks or existing, request.kafka_version
    evidence.may_replace_rows = request.allow_rebuild
    layout = discover_layout(evidence, source)
    require_openable(copies, layout, request)
    assignment = plan_shard(layout, existing, request)
    scope = find_scope(layout, EndOffsets(source, layout.application_id, request.until), request, assignment)
    storage = _choose_offset_storage(layout, existing, scope, request)
    partitions = [partition for targets in scope.targets.values() for each in targets for partition in each.bounds]
    topics = source.describe({partition.topic for partition in partitions})
    context = RestoreContext(
        source, source.cluster_id(), topics, storage, request.kafka_version, request.at_least_once, request.scratch_dir
    )
    levels = {store.name: find_levels(store, copies).known for store in scope.stores}
    snapshot = SnapshotUse(request.snapshot, context, allow_rebuild=request.allow_rebuild) if request.snapshot else None
    by_id = {task.id: task for task in existing}
    planner = StorePlanner(request, context, by_id, source.sizes(partitions), levels, snapshot)
    tasks = tuple(
        TaskPlan(task, tuple(map(planner.plan, scope.targets[task])), fingerprints.get(task, ""), scope.unbuilt(task))
        for task in sorted(scope.targets.keys() - scope.skipped)
    )
    plan = RestorePlan(
        layout.application_id,
        application_dir,
        context.cluster_id,
        storage,
        tasks,
        tuple(scope.left),
        tuple(store.name for store in scope.layouts if is_in_memory(store)),
        request.purge,
        (
            *layout.warnings,
            *(assignment.warnings if assignment else ()),
            *scope.warnings,
            *old_state_warnings(copies, request.kafka_version),
            *wipe_warnings(tasks, scope.layouts, planner.existing, storage),
            *_unconfirmed_warnings(tasks),
            *(snapshot.warnings(layout) if snapshot else ()),
        ),
        assignment,
        request.snapshot.id if request.snapshot else None,
    )
    _check_plan(plan, request)
    return plan


def _unconfirmed_warnings(tasks: Sequence[TaskPlan]) -> Iterator[str]:
    if stores := [f"{store.store} of task {task.task}" for task in tasks for store in task.stores if store.unconfirmed]:
        yield (
            f"Could not confirm that these stores were made from today's changelog topics: {listed(stores, 4)}. "
            "The topics have no records before the saved offsets that could be compared with the rows. "
            "If a topic was deleted and created again since, run `streamctl restore` with --rebuild, and without "
            "--from-snapshot."
        )


def _present_clues(request: RestoreRequest) -> Clues:
    """With `missing_ok`, other clues may do where there is no state to learn from yet."""
    like, others = request.clues.like, replace(request.clues, like=None)
    is_absent = like and not (list_applications(like) or is_application_dir(like))
    has_others = others != Clues() or request.snapshot is not None
    return others if request.missing_ok and is_absent and has_others else request.clues


def _choose_offset_storage(
    layout: Layout, existing: list[LocalTask], scope: RestoreScope, request: RestoreRequest
) -> OffsetStorage:
    store_formats = {each.name: FORMATS[each.kind.known] for each in scope.stores if each.kind.known}
    version = request.kafka_version
    for name, store_format in store_formats.items():
        if version and not store_format.exists_in(version):
            raise UnsupportedError(
                f"Store {name} is of kind {store_format.kind}, which Kafka {version} does not have.",
                "Check --kafka-version, or give the `kind` that the store has under that version in a --layout file.",
            )
    here, elsewhere = offsets_in_stores(existing), layout.offsets_in_stores
    if version is None and {here, elsewhere} == {True, False}:
        places = {True: "in the stores (Kafka 4.3 and later)", False: "in .checkpoint files (before Kafka 4.3)"}
        raise UndecidedError(
            f"Cannot choose where to save offsets: {request.state_dir} keeps them {places[bool(here)]}, "
            f"but {request.clues.like} keeps them {places[not here]}.",
            _NAME_THE_VERSION,
        )
    followed = elsewhere if here is None else here
    needs_4_3 = any(store_format.needs_4_3 for store_format in store_formats.values())
    in_stores = version.keeps_offsets_in_stores if version else needs_4_3 or followed
    if in_stores is None:
        return OffsetStorage.PORTABLE
    return OffsetStorage.STORE if in_stores else OffsetStorage.CHECKPOINT


def _check_state_dir(application_dir: Path, request: RestoreRequest) -> None:
    for path in (request.state_dir, application_dir):
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is not a directory.")
    if list_tasks(request.state_dir) and not list_applications(request.state_dir):
        raise UsageError(
            f"{request.state_dir} is an application's own directory, not a state.dir.",
            f"Pass its parent: `--state-dir {request.state_dir.absolute().parent}`.",
        )
    files.refuse_other_case(application_dir)
    require_unlocked(application_dir)
    check_own_directory(application_dir)
    if request.until and list_tasks(application_dir):
        raise UsageError(
            f"{application_dir} already holds state, and --until-offset and --until-time need an empty directory.",
            f"Pass an empty directory as --state-dir, and `--like {request.state_dir}`.",
        )


def _check_plan(plan: RestorePlan, request: RestoreRequest) -> None:
    for task in plan.tasks:
        files.refuse_symlinks_in(plan.application_dir / task.task.directory)
        present = [store.name for store in list_stores(plan.application_dir / task.task.directory)]
        files.refuse_names_alike([*present, *(store.store for store in task.stores)], plan.application_dir)
    empty = [store for store in plan.stores if UNKNOWN_OFFSET in store.offsets.values()]
    if empty and plan.offset_storage is OffsetStorage.PORTABLE and not request.at_least_once:
        raise UndecidedError(
            f"Cannot choose how to save the offset of {empty[0].spans[0].partition}: the partition is empty, "
            "and Kafka 4.3 changed how Streams records that.",
            _NAME_THE_VERSION,
        )
    needed, free = sum(store.input_size for store in plan.stores), files.free_space(plan.application_dir)
    if request.check_space and needed > free:
        raise StreamctlError(
            f"The restore reads {show_size(needed)} of changelog, but {request.state_dir} has {show_size(free)} free.",
            "Free some space, or restore fewer tasks with --task or --shard. If most records overwrite earlier ones, "
            "the stores will be smaller than the changelog: pass --no-space-check.",
        )
