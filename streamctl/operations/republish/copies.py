"""Which copy of each task to republish from, and which tasks and stores have none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from streamctl.application.questions import is_in_memory
from streamctl.errors import NotFoundError
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.model.names import changelog_topic, suggestion
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, TopicPartition
from streamctl.operations.repair.local import log_of, next_offset
from streamctl.operations.republish.values import RepublishRequest
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask


def may_have_own_changelog(store: StoreLayout, application_id: str) -> bool:
    """With its topic deleted and its offset lost in a crash, a store looks just like one that has no changelog."""
    is_open_question = not store.changelog.settled and store.changelog.value == UNLOGGED
    return not store.is_global and (
        is_open_question or store.changelog.value == changelog_topic(application_id, store.name)
    )


def why_unclean(store: LocalStore) -> str | None:
    """Such a store may lack its last writes, or hold writes that were aborted."""
    if health.was_left_unclean(store) or health.lagging_segments(store) or store.unlisted_files:
        return "was not closed cleanly"
    if store.samples and next_offset(store) is None:
        return "has no saved offset, as after a crash or if it never had a changelog"
    return health.why_incomplete(store) and "has lost a segment"


def why_unusable(store: LocalStore, counts: Mapping[str, int]) -> str | None:
    topic, number = log_of(store)
    if store.damage:
        return f"its copy cannot be read: {store.damage}"
    if store.store_format is None:
        return "it is a custom store, whose rows streamctl cannot read"
    if number >= counts.get(topic, number + 1):
        return f"topic {topic} has only {counts[topic]} partitions"
    return None


def chosen_copies(tasks: Sequence[LocalTask], layout: Layout, request: RepublishRequest) -> list[LocalStore]:
    best = _best_copies(tasks, layout.application_id)
    for asked, known in (
        (request.tasks, [each.id for each in best]),
        (request.stores, [e.name for e in layout.stores]),
    ):
        if absent := [str(each) for each in asked if each not in known]:
            raise NotFoundError(f"The state directories have no {absent[0]}.", suggestion(absent[0], map(str, known)))
    if not best:
        raise NotFoundError(f"The state directories hold no task of {layout.application_id}.", "Check --state-dir.")
    return [
        store
        for task in best
        for store in task.current_stores
        if task.id in (request.tasks or [task.id]) and store.name in (request.stores or [store.name])
        if may_have_own_changelog(store.layout, layout.application_id) and not is_in_memory(store.layout)
    ]


def find_left_out(
    layout: Layout,
    request: RepublishRequest,
    copies: Sequence[LocalStore],
    bounds: Mapping[TopicPartition, Bounds],
    counts: Mapping[str, int],
) -> Iterator[tuple[str, int | None, str]]:
    """`counts` includes the topics that will be created."""
    held = {log_of(each): each for each in copies}
    numbers = {each.partition for each in request.tasks}
    for store in (each for each in layout.stores if each.name in (request.stores or [each.name])):
        topic = changelog_topic(layout.application_id, store.name)
        if not may_have_own_changelog(store, layout.application_id):
            continue
        is_known_in_memory = is_in_memory(store) and not store.is_presumed_in_memory
        lack = "the store is in memory, so no disk has it" if is_known_in_memory else "no given disk has a copy"
        if topic not in counts:
            cause = "its copies have no rows" if any(each.topic == topic for each in held) else lack
            yield store.name, None, f"{cause}, and Streams will create its changelog empty"
        for partition in (TopicPartition(topic, n) for n in range(counts.get(topic, 0)) if n in (numbers or [n])):
            reason = why_unusable(held[partition], counts) if partition in held else lack
            if reason:
                yield store.name, partition.partition, f"{reason}; {_state_of(bounds.get(partition))}"


def _state_of(bounds: Bounds | None) -> str:
    if bounds is None or bounds.start == bounds.end:
        return "its changelog is empty"
    return f"its changelog starts at offset {bounds.start}" if bounds.start else "its changelog has records"


def _best_copies(tasks: Iterable[LocalTask], application_id: str) -> list[LocalTask]:
    """A task's stores belong together, so all are taken from one directory."""
    copies: dict[TaskId, list[LocalTask]] = defaultdict(list)
    for task in tasks:
        if not task.id.is_global and task.current_stores:
            copies[task.id].append(task)
    return [max(copies[task], key=lambda copy: _merit(copy, application_id)) for task in sorted(copies)]


def _merit(task: LocalTask, application_id: str) -> tuple[int, bool, int, bool]:
    """A copy that crashed without an offset may be the newest, and must not be passed over in silence."""
    logged = [each for each in task.current_stores if may_have_own_changelog(each.layout, application_id)]
    readable = [each for each in logged if each.damage is None]
    has_lost_offsets = any(each.samples and next_offset(each) is None for each in readable)
    offsets = sum(next_offset(each) or 0 for each in readable)
    return len(readable), has_lost_offsets, offsets, not any(map(why_unclean, readable))
