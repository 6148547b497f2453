"""The second thing that Streams does with a task: it looks for the saved offset of every store."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from streamctl.application.questions import is_in_memory
from streamctl.formats.kinds import CUSTOM
from streamctl.model.layout import StoreLayout
from streamctl.model.names import store_of_changelog
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset, next_to_read
from streamctl.model.topics import TopicPartition
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.fixes import save_first
from streamctl.state.directory import CHECKPOINT
from streamctl.stores.local import LocalStore, LocalTask, partitions_of

_WIPES = "Under exactly-once, Streams will wipe the task and restore it from its changelogs."
_CONSEQUENCES = {Effect.WIPE: _WIPES, Effect.WARNING: "Streams will replay from the start of the changelog."}


@dataclass(frozen=True)
class RestorePosition:
    """A changelog partition that the task will be restored from."""

    partition: TopicPartition
    offset: int | None
    """The next offset to read; None for the log start."""
    layout: StoreLayout | None = None
    """None for an entry of .checkpoint whose store is not known."""
    saved: LocalStore | None = None
    """None if the store has no directory."""
    is_current: bool = False
    """A running instance has applied it all."""


@dataclass
class RestorePositions:
    positions: list[RestorePosition] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def find_positions(task: LocalTask, context: DoctorContext) -> RestorePositions:
    found = RestorePositions()
    for store in task.current_stores:
        for partition in store.partitions():
            (_after_shutdown if context.is_running else _as_saved)(found, task, store, partition, context)
    for layout in task.absent:
        for partition in partitions_of(layout, task.id) if layout.changelog.settled else ():
            line = task.checkpoint_lines.get(partition)
            offset = next_to_read(task.id, line.offset) if line and line.offset >= 0 else None
            found.positions.append(RestorePosition(partition, offset, layout))
    claimed = {store.changelog.value for store in task.absent}
    for partition, line in task.loose_entries().items():
        if partition.topic not in claimed and any(store.topic is None for store in task.current_stores):
            offset = None if line.offset < 0 else next_to_read(task.id, line.offset)
            found.positions.append(RestorePosition(partition, offset, is_current=context.is_running))
    found.findings += _stray_global_entries(task, context)
    return found


def _as_saved(
    found: RestorePositions, task: LocalTask, store: LocalStore, partition: TopicPartition, context: DoctorContext
) -> None:
    saved = store.offset_at_start(partition, from_4_3=context.runtime.version.keeps_offsets_in_stores)
    offset = next_to_read(task.id, saved.offset) if saved and saved.offset != UNKNOWN_OFFSET else None
    found.positions.append(RestorePosition(partition, offset, store.layout, store))
    is_unreadable = task.checkpoint_damage or store.damage
    is_too_new = store.stored and not context.runtime.version.keeps_offsets_in_stores
    if saved is None and not (is_unreadable or is_too_new):
        found.findings.append(_missing_offset(task, store, partition, context))
    elif saved and offset is None and store.samples:
        reason = (
            f"Store {store.name} has rows, but its saved offset is unknown ({saved}). Streams will replay the whole "
            "changelog over the rows."
        )
        found.findings.append(
            Finding(Check.OFFSET_UNKNOWN, Effect.WARNING, reason, context.fixes.restore(), task.id, store.name)
        )


def _after_shutdown(
    found: RestorePositions, task: LocalTask, store: LocalStore, partition: TopicPartition, context: DoctorContext
) -> None:
    found.positions.append(RestorePosition(partition, None, store.layout, store, is_current=True))
    if not (context.runtime.version.keeps_offsets_in_stores and context.wipes(task, store.layout)):
        return
    bounds = context.facts.bounds.get(partition) if context.facts else None
    if store.lacks_a_segment:
        check, reason = Check.OFFSET_MISSING, _no_segment(store)
    elif bounds and not bounds.end and not context.written_from_4_3:
        check = Check.OFFSET_UNKNOWN
        reason = (
            f"Changelog partition {partition} is empty, so at shutdown Streams will write {UNKNOWN_OFFSET} (unknown) "
            f"to {CHECKPOINT}. Kafka 4.3 and later count that as no offset."
        )
    else:
        return
    reason += f" {_WIPES}"
    found.findings.append(Finding(check, Effect.WIPE, reason, context.fixes.migrate(), task.id, store.name))


def _missing_offset(task: LocalTask, store: LocalStore, partition: TopicPartition, context: DoctorContext) -> Finding:
    check, fix = Check.OFFSET_MISSING, context.fixes.restore()
    effect = Effect.WIPE if context.wipes(task, store.layout) else Effect.WARNING
    line, evidence = task.checkpoint_lines.get(partition), context.evidence
    where = f"{CHECKPOINT}, line {line.number}" if line else ""
    if line and not is_valid_offset(line.offset):
        check = Check.OFFSET_MALFORMED
        reason = f"The offset {line.offset} of store {store.name} ({where}) is not valid, so Streams ignores it."
    elif line and line.offset == UNKNOWN_OFFSET:
        check, fix = Check.OFFSET_UNKNOWN, context.fixes.migrate()
        reason = (
            f"The offset of store {store.name} is {UNKNOWN_OFFSET} ({where}), which means unknown. Kafka 4.3 and later "
            "count that as no offset."
        )
    elif (line and not store.directory.databases) or task.can_start_empty(store):
        reason, fix = _no_segment(store), context.fixes.migrate()
    elif store.own_file is not None and not context.runtime.version.keeps_offsets_in_stores:
        reason = f"The offset of store {store.name} is in a file of its own, which only Kafka 4.3 and later read."
        fix = context.fixes.migrate()
    elif store.keeps_offsets:
        cause = "after a crash" if store.is_open else "when logging was turned off, or the offset was dropped"
        reason = f"Store {store.name} has no saved offset. That happens {cause}."
    elif not task.checkpoint_lines:
        reason = (
            f"The task has no {CHECKPOINT} file. Streams leaves none after a crash under exactly-once, "
            "or if no store of the task has a changelog."
        )
    else:
        reason = f"{CHECKPOINT} has no entry for store {store.name}."
        if effect is Effect.WIPE and not (evidence.topology or evidence.layout):
            effect = Effect.UNSAFE
            reason += (
                f" If the application still uses store {store.name}, Streams will wipe the task and restore it from "
                "its changelogs. To find out, run `streamctl doctor` again with `--topology FILE`."
            )
    if context.runtime.exactly_once and effect is Effect.WARNING and _may_hold_aborted_writes(task, store):
        check, effect = Check.UNCLEAN_CLOSE, Effect.RISK
        reason += " With transactional stores Streams keeps the rows anyway, though they may include aborted writes."
    elif effect in _CONSEQUENCES:
        reason += f" {_CONSEQUENCES[effect]}"
    return Finding(check, effect, reason, fix, task.id, store.name)


def _no_segment(store: LocalStore) -> str:
    return f"Store {store.name} has no segment yet, and from Kafka 4.3 only a segment can hold the store's offset."


def _stray_global_entries(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    """Up to 4.2, an entry for a topic that no global store reads stops the application."""
    if not task.id.is_global:
        return
    claimed = {store.changelog.value for store in task.layouts}
    effect = Effect.WARNING if context.runtime.version.keeps_offsets_in_stores else Effect.FAIL
    for topic, line in {each.topic: line for each, line in task.checkpoint_lines.items()}.items():
        if topic not in claimed and None not in claimed:
            reason = (
                f"global/{CHECKPOINT} names {topic} at line {line.number}, but no global store reads that topic. "
                "Before Kafka 4.3, such an entry stops the application."
            )
            fix = save_first(
                task, f"Then clear the global task, so that Streams restores it: {context.fixes.clear(task.id)}"
            )
            yield Finding(Check.ORPHANED_TOPIC, effect, reason, fix, task.id)


def _may_hold_aborted_writes(task: LocalTask, store: LocalStore) -> bool:
    """A store that was already transactional has written none."""
    was_transactional = store.stored and all(each.is_open is None for each in store.stored.values())
    is_clean = store.is_open or task.checkpoint_lines or was_transactional
    return bool(store.samples) and not (task.id.is_global or is_clean)


def check_absent(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    for store in [*task.absent, *_stores_implied_by_files(task, context)]:
        if problem := _absent_store(task, store, context):
            yield Finding(Check.STORE_MISSING, *problem, task.id, store.name)


def _stores_implied_by_files(task: LocalTask, context: DoctorContext) -> Iterator[StoreLayout]:
    """The stores that only an entry of .checkpoint, or the notes of a restore, show to be in this task."""
    layout = context.layout
    known = {*task.stores, *layout.ignored, *(each.name for each in layout.stores if each.subtopology.settled)}
    names = {store_of_changelog(layout.application_id, topic) for topic, _ in task.loose_entries()}
    if context.evidence.topology or any(store.topic is None for store in task.current_stores):
        return
    for name in sorted({*filter(None, names), *(task.notes.unbuilt if task.notes else ())} - known):
        yield StoreLayout.persistent(layout.application_id, name)


def _absent_store(task: LocalTask, store: StoreLayout, context: DoctorContext) -> tuple[Effect, str, str] | None:
    lines = [line for each in partitions_of(store, task.id) if (line := task.checkpoint_lines.get(each))]
    if any(line.offset >= 0 for line in lines) and store.kind.known != CUSTOM:
        reason = (
            f"Store {store.name} has a saved offset but no directory. Streams will go on from that offset with an "
            "empty store."
        )
        doubt = "" if store.kind.settled else " If the store is a custom one, say so in a --layout file."
        return Effect.RISK, reason + doubt, context.fixes.restore()
    if lines or not context.wipes(task, store):
        return None
    was_left_out = task.notes is not None and store.name in task.notes.unbuilt
    if was_left_out or (store.kind.settled and store.changelog.settled and not is_in_memory(store)):
        return Effect.WIPE, f"Store {store.name} has no directory and no offset. {_WIPES}", context.fixes.restore()
    # A store is taken to be in memory for lack of a directory. Without a changelog either, it has never run.
    if is_in_memory(store) and not (store.is_presumed_in_memory and context.facts and not store.changelog.settled):
        return None
    reason = (
        f"Store {store.name} is new to the task. If the store is persistent and has a changelog, as stores do by "
        "default, Streams will wipe the task. If the store is in memory or has no changelog, say so in a --layout "
        "file."
    )
    steps = "create the store's changelog topic, describe the store in a layout file, and run"
    return Effect.UNSAFE, reason, f"To avoid the wipe, {steps}: {context.fixes.restore()}"
