"""Which instance Streams' default assignor gives each task to.

It deals the sorted stateful tasks in turn over the sorted process ids, and does not start again at a new
sub-topology. A task is stateful if any of its stores has a changelog, be that store in memory. The other tasks
are placed afterwards, and so move none of these.
"""

from collections.abc import Iterator

from streamctl.application.questions import Question
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.model.shard import Shard
from streamctl.model.task import TaskId


def assign_tasks(layout: Layout, shard: Shard) -> list[TaskId]:
    """Where the evidence is open, it goes by what is likeliest."""
    tasks = {task for store in layout.stores if store.changelog.value for task in tasks_of(store)}
    return sorted(tasks)[shard.index :: shard.count]


def tasks_of(store: StoreLayout) -> list[TaskId]:
    """Empty for a global store, which every instance has, and for one that is not placed."""
    subtopology = store.subtopology.known
    if subtopology is None or store.is_global:
        return []
    return [TaskId(subtopology, number) for number in range(store.partitions.value or 0)]


def doubts_about_assignment(layout: Layout, shard: Shard) -> Iterator[Question]:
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
