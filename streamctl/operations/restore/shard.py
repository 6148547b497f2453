"""Which tasks belong to a shard, and what the shard's directory needs besides them.

Streams' default assignor hands out the sorted stateful tasks round-robin over the sorted process ids, and does not
start again at a new sub-topology. A task is stateful if any of its stores has a changelog, even a store in memory.
The other tasks are placed afterwards, and so move none of these.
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
    """The filters play no part, so that they cannot change which shard a task belongs to."""
    if (shard := request.shard) is None:
        return None
    application_dir = request.state_dir / layout.application_id
    restorable = _restorable_tasks(layout)
    held = {copy.id for copy in existing if copy.id in restorable and copy.stores}
    unfinished = unfinished_shard(application_dir)
    is_new = not held or unfinished == str(shard)
    assigned = set(_assign_tasks(layout, shard) if is_new else ())
    tasks = tuple(sorted(assigned | held))
    process_id = read_process_id(application_dir)
    warnings = list(_filter_warnings(shard, tasks, request))
    if is_new:
        warnings += [*_check_assignment(layout, shard, request), *_id_warnings(application_dir, shard, process_id)]
    elif unfinished:
        warnings.append(
            f"{application_dir} has only part of shard {unfinished}. "
            f"To add the rest, run `streamctl restore` with `--shard {unfinished}`."
        )
    elif process_id and shard.index != rank_of(process_id) < shard.count:  # A random id is as good as never so low.
        warnings.append(
            f"{application_dir} was filled as shard {rank_of(process_id)}, not as shard {shard.index}. "
            "Give each shard its own --state-dir."
        )
    return ShardAssignment(shard, tasks, is_new, frozenset(assigned & restorable), process_id, tuple(warnings))


def begin_shard(application_dir: Path, assignment: ShardAssignment) -> UUID | None:
    """Under the lock, and before the first task is published. Returns the directory's process id."""
    if assignment.is_new:
        mark_unfinished(application_dir, assignment.shard)
    return ensure_process_id(application_dir, assignment.shard.index)


def end_shard(application_dir: Path, assignment: ShardAssignment) -> None:
    """A filter or an open question may have left tasks for a later run."""
    if assignment.is_new and all(list_stores(application_dir / task.directory) for task in assignment.tasks_to_build):
        mark_finished(application_dir)


def _restorable_tasks(layout: Layout) -> set[TaskId]:
    stores = [store for store in layout.stores if is_on_disk(store) and store.changelog.known != UNLOGGED]
    return {task for store in stores for task in _tasks_of(store)}


def _check_assignment(layout: Layout, shard: Shard, request: RestoreRequest) -> list[str]:
    questions = list(_open_questions(layout, shard))
    if not questions:
        return []
    if request.assume_defaults or request.skip_unknown:
        return [
            f"The tasks of shard {shard} are a guess, as too little is known about "
            f"these stores: {listed(each.store for each in questions)}. "
            "If Streams assigns other tasks to this instance, Streams restores those tasks itself."
        ]
    raise UndecidedError(
        "\n".join([f"Cannot tell which tasks belong to shard {shard}:", *(f"  {each}" for each in questions)]),
        "Answer these questions in a --layout file, or pass --topology, which gives the sub-topologies. "
        "To assign only the tasks that are known, pass --assume-defaults or --skip-unknown.",
    )


def _filter_warnings(shard: Shard, tasks: Sequence[TaskId], request: RestoreRequest) -> Iterator[str]:
    """No error, since every shard is run with the same flags."""
    if others := [task for task in request.tasks if not task.is_global and task not in tasks]:
        yield f"Skipped {listed_tasks(others)}, which shard {shard} does not have."


def _id_warnings(application_dir: Path, shard: Shard, process_id: UUID | None) -> Iterator[str]:
    if shard.count == 1 or not has_process_file(application_dir):
        return
    if process_id is None or rank_of(process_id) != shard.index:
        holding = f"process id {process_id}, which was not made for shard {shard}" if process_id else "no process id"
        yield (
            f"{process_file(application_dir)} holds {holding}, so Streams may assign other tasks to this instance. "
            "To get a process id that fits the shard, delete that file and run the command again."
        )


def _assign_tasks(layout: Layout, shard: Shard) -> list[TaskId]:
    """Where the evidence is open, it goes by what is likeliest."""
    tasks = {task for store in layout.stores if store.changelog.value for task in _tasks_of(store)}
    return sorted(tasks)[shard.index :: shard.count]


def _tasks_of(store: StoreLayout) -> list[TaskId]:
    """Empty for a global store, which every instance has, and for one whose sub-topology is not known."""
    subtopology = store.subtopology.known
    if subtopology is None or store.is_global:
        return []
    return [TaskId(subtopology, number) for number in range(store.partitions.value or 0)]


def _open_questions(layout: Layout, shard: Shard) -> Iterator[Question]:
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
