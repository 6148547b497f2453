"""Stores that belong in a task and have no directory there: in memory, new, lost, or left out by a restore."""

from collections.abc import Iterator

from streamctl.application.kind_facts import NOT_ON_DISK
from streamctl.application.questions import is_in_memory
from streamctl.application.saved import SavedTask, partitions_of
from streamctl.formats.kinds import CUSTOM
from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.names import store_of_changelog
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding

_Problem = tuple[Effect, str, str]


def check_absent(task: SavedTask, context: DoctorContext) -> Iterator[Finding]:
    for store in [*task.absent, *_unplaced(task, context)]:
        if problem := _problem(task, store, context):
            yield Finding(Check.STORE_MISSING, *problem, task.id, store.name)


def _unplaced(task: SavedTask, context: DoctorContext) -> Iterator[StoreLayout]:
    """Those that only an entry of .checkpoint, or the notes of a restore, show to be of this task."""
    layout = context.state.layout
    known = {*task.copy.stores, *layout.ignored, *(each.name for each in layout.stores if each.subtopology.settled)}
    names = {store_of_changelog(layout.application_id, topic) for topic, _ in task.loose_entries()}
    if context.state.evidence.topology or any(store.topic is None for store in task.stores):
        return
    for name in sorted({*filter(None, names), *(task.copy.notes.unbuilt if task.copy.notes else ())} - known):
        yield StoreLayout.persistent(layout.application_id, name)


def _problem(task: SavedTask, store: StoreLayout, context: DoctorContext) -> _Problem | None:
    lines = [line for each in partitions_of(store, task.id) if (line := task.copy.checkpoint_lines.get(each))]
    if any(line.offset >= 0 for line in lines) and store.kind.known != CUSTOM:
        reason = f"Store {store.name} has an offset but no directory, so Streams will resume it without its rows."
        doubt = "" if store.kind.settled else " If it is a custom store that lies elsewhere, --layout can say so."
        return Effect.RISK, reason + doubt, context.restore()
    if lines or store.changelog.known == UNLOGGED or not context.wipes(task):
        return None
    was_left_out = task.copy.notes is not None and store.name in task.copy.notes.unbuilt
    if was_left_out or (store.kind.settled and store.changelog.settled and not is_in_memory(store)):
        return Effect.WIPE, f"Store {store.name} has neither a directory nor an offset.", context.restore()
    # A store is taken to be in memory for lack of a directory. Without a changelog either, it has never run.
    is_inferred = NOT_ON_DISK in store.kind.source and store.kind.value != "suppress-buffer"
    if is_in_memory(store) and not (is_inferred and context.facts and not store.changelog.settled):
        return None
    reason = (
        f"Store {store.name} is new to the task. If it is persistent and logged, as stores are by default, "
        "Streams wipes the task. A --layout file can say that it is not."
    )
    return Effect.UNSAFE, reason, f"Create its changelog, describe it in a layout file, and then: {context.restore()}"
