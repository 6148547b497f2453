"""The tasks that fall to a shard, and what its directory needs besides them.

Which instance Streams' default assignor gives each task to.
It deals the sorted stateful tasks in turn over the sorted process ids, and does not start again at a new
sub-topology. A task is stateful if any of its stores has a changelog, be that store in memory. The other tasks
are placed afterwards, and so move none of these.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from uuid import UUID

from streamctl.application.questions import Question, is_on_disk
from streamctl.errors import UndecidedError
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.model.names import listed, listed_tasks
from streamctl.model.task import Shard, TaskId
from streamctl.operations.restore.values import RestoreRequest, ShardAssignment
from streamctl.state.directory import list_stores
from streamctl.state.notes import mark_finished, mark_unfinished, unfinished_shard
from streamctl.state.process_id import ensure_process_id, has_process_file, process_file, rank_of, read_process_id
from streamctl.stores.local import LocalTask


def plan_shard(layout: Layout, existing: Sequence[LocalTask], request: RestoreRequest) -> ShardAssignment | None:
    """The filters play no part, so that they cannot change which shard a task falls to."""
    if (shard := request.shard) is None:
        return None
    application_dir = request.state_dir / layout.application_id
    restorable = _restorable_tasks(layout)
    held = {copy.id for copy in existing if copy.id in restorable and copy.stores}
    unfinished = unfinished_shard(application_dir)
    is_dealt = not held or unfinished == str(shard)
    dealt = set(_assign_tasks(layout, shard) if is_dealt else ())
    tasks = tuple(sorted(dealt | held))
    process_id = read_process_id(application_dir)
    warnings = list(_filter_warnings(shard, tasks, request))
    if is_dealt:
        warnings += [*_check_assignment(layout, shard, request), *_id_warnings(application_dir, shard, process_id)]
    elif unfinished:
        warnings.append(f"{application_dir} has only part of shard {unfinished}. --shard {unfinished} adds the rest.")
    elif process_id and shard.index != rank_of(process_id) < shard.count:  # A random id is as good as never so low.
        warnings.append(f"{application_dir} was filled as shard {rank_of(process_id)}. Each shard needs its own.")
    return ShardAssignment(shard, tasks, is_dealt, frozenset(dealt & restorable), process_id, tuple(warnings))


def begin_shard(application_dir: Path, share: ShardAssignment) -> UUID | None:
    """Under the lock, and before the first task is published. Returns the directory's process id."""
    if share.is_dealt:
        mark_unfinished(application_dir, share.shard)
    return ensure_process_id(application_dir, share.shard.index)


def end_shard(application_dir: Path, share: ShardAssignment) -> None:
    """A filter or an open question may have left tasks for a later run."""
    if share.is_dealt and all(list_stores(application_dir / task.directory) for task in share.owed):
        mark_finished(application_dir)


def _restorable_tasks(layout: Layout) -> set[TaskId]:
    stores = [store for store in layout.stores if is_on_disk(store) and store.changelog.known != UNLOGGED]
    return {task for store in stores for task in tasks_of(store)}


def _check_assignment(layout: Layout, shard: Shard, request: RestoreRequest) -> list[str]:
    doubts = list(_doubts_about_assignment(layout, shard))
    if not doubts:
        return []
    if request.assume_defaults or request.skip_unknown:
        return [
            f"The tasks of shard {shard} are a guess, as too little is known of "
            f"{listed(each.store for each in doubts)}. If it is wrong, Streams restores the tasks that it deals here."
        ]
    raise UndecidedError(
        "\n".join([f"The evidence leaves open which tasks fall to shard {shard}:", *(f"  {each}" for each in doubts)]),
        "Answer in a --layout file; --topology tells the sub-topologies. "
        "--assume-defaults and --skip-unknown deal the tasks that are known.",
    )


def _filter_warnings(shard: Shard, tasks: Sequence[TaskId], request: RestoreRequest) -> Iterator[str]:
    """No error, since every shard is run with the same flags."""
    if others := [task for task in request.tasks if not task.is_global and task not in tasks]:
        yield f"Not of shard {shard}, and so not restored here: {listed_tasks(others)}."


def _id_warnings(application_dir: Path, shard: Shard, process_id: UUID | None) -> Iterator[str]:
    if shard.count == 1 or not has_process_file(application_dir):
        return
    if process_id is None or rank_of(process_id) != shard.index:
        holding = f"process id {process_id}, which was not made for shard {shard}" if process_id else "no process id"
        yield (
            f"{process_file(application_dir)} holds {holding}, so Streams may deal other tasks to this instance. "
            "To get an id that sorts as it should, delete the file and run this again."
        )


def _assign_tasks(layout: Layout, shard: Shard) -> list[TaskId]:
    """Where the evidence is open, it goes by what is likeliest."""
    tasks = {task for store in layout.stores if store.changelog.value for task in tasks_of(store)}
    return sorted(tasks)[shard.index :: shard.count]


def tasks_of(store: StoreLayout) -> list[TaskId]:
    """Empty for a global store, which every instance has, and for one that is not placed."""
    subtopology = store.subtopology.known
    if subtopology is None or store.is_global:
        return []
    return [TaskId(subtopology, number) for number in range(store.partitions.value or 0)]


def _doubts_about_assignment(layout: Layout, shard: Shard) -> Iterator[Question]:
    """The open questions whose answers could move a task to another shard."""
    stores = [store for store in layout.stores if not store.is_global and store.changelog.known != UNLOGGED]
    certain = {store.subtopology.known for store in stores if store.changelog.settled and store.partitions.settled}
    last = max((store.subtopology.known or 0 for store in stores), default=0)
    has_gap = not certain.issuperset(range(min(last, len(certain) + 1)))
    for store in stores if shard.count > 1 else ():
        if store.subtopology.known is None:
            fills_rounds = store.partitions.known is not None and store.partitions.known % shard.count == 0
            if has_gap and not fills_rounds:
                yield Question(store.name, "subtopology", "which sub-topology holds it?")
        elif store.subtopology.known in certain:
            continue
        elif not store.changelog.settled:
            yield Question(store.name, "changelog", "does it have a changelog?")
        elif store.subtopology.known < last:
            yield Question(store.name, "partitions", "how many partitions does it have?")
