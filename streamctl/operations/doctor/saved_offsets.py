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
        reason = f"Store {store.name} has rows but an unknown offset ({saved}), so its log is replayed over them."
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
        check, reason = Check.OFFSET_MISSING, f"Store {store.name} has no segment yet in which to keep an offset."
    elif bounds and not bounds.end and not context.written_from_4_3:
        check = Check.OFFSET_UNKNOWN
        reason = f"{partition} is empty, so {CHECKPOINT} will say {UNKNOWN_OFFSET}, which Kafka 4.3 does not take over."
    else:
        return
    found.findings.append(Finding(check, Effect.WIPE, reason, context.fixes.migrate(), task.id, store.name))


def _missing_offset(task: LocalTask, store: LocalStore, partition: TopicPartition, context: DoctorContext) -> Finding:
    check, fix = Check.OFFSET_MISSING, context.fixes.restore()
    effect = Effect.WIPE if context.wipes(task, store.layout) else Effect.WARNING
    line, evidence = task.checkpoint_lines.get(partition), context.evidence
    where = f"{CHECKPOINT}, line {line.number}" if line else ""
    if line and not is_valid_offset(line.offset):
        check, reason = (
            Check.OFFSET_MALFORMED,
            f"Streams drops the offset {line.offset} of store {store.name} ({where}).",
        )
    elif line and line.offset == UNKNOWN_OFFSET:
        check, fix = Check.OFFSET_UNKNOWN, context.fixes.migrate()
        reason = f"The offset of store {store.name} is {UNKNOWN_OFFSET} ({where}), which Kafka 4.3 does not take over."
    elif (line and not store.directory.databases) or task.can_start_empty(store):
        reason, fix = f"Store {store.name} has no segment in which to keep an offset.", context.fixes.migrate()
    elif store.own_file is not None and not context.runtime.version.keeps_offsets_in_stores:
        reason, fix = (
            f"The offset of store {store.name} is in a file that only Kafka 4.3 reads.",
            context.fixes.migrate(),
        )
    elif store.keeps_offsets:
        cause = "after a crash" if store.is_open else "when its logging was turned off, or its offset dropped"
        reason = f"Store {store.name} has no saved offset, as {cause}."
    elif not task.checkpoint_lines:
        reason = (
            f"The task has no {CHECKPOINT} file. Streams leaves none after a crash under exactly-once, "
            "or if no store of the task has a changelog."
        )
    else:
        reason = f"{CHECKPOINT} has no entry for store {store.name}."
        if effect is Effect.WIPE and not (evidence.topology or evidence.layout):
            effect, reason = (
                Effect.UNSAFE,
                f"{reason} If it is still a store of the task, which --topology tells, that wipes.",
            )
    if context.runtime.exactly_once and effect is Effect.WARNING and _may_hold_aborted_writes(task, store):
        check, effect = Check.UNCLEAN_CLOSE, Effect.RISK
        reason += " With transactional stores Streams keeps its rows all the same, and they may be aborted writes."
    return Finding(check, effect, reason, fix, task.id, store.name)


def _stray_global_entries(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    """Up to 4.2, an entry that no global store claims stops the application."""
    if not task.id.is_global:
        return
    claimed = {store.changelog.value for store in task.layouts}
    effect = Effect.WARNING if context.runtime.version.keeps_offsets_in_stores else Effect.FAIL
    for topic, line in {each.topic: line for each, line in task.checkpoint_lines.items()}.items():
        if topic not in claimed and None not in claimed:
            reason = f"global/{CHECKPOINT} names {topic} at line {line.number}, and no global store reads that topic."
            fix = save_first(task, f"Then have Streams read the global topics again: {context.fixes.clear(task.id)}")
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
    """Those that only an entry of .checkpoint, or the notes of a restore, show to be of this task."""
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
        reason = f"Store {store.name} has an offset but no directory, so Streams will resume it without its rows."
        doubt = "" if store.kind.settled else " If it is a custom store that lies elsewhere, --layout can say so."
        return Effect.RISK, reason + doubt, context.fixes.restore()
    if lines or not context.wipes(task, store):
        return None
    was_left_out = task.notes is not None and store.name in task.notes.unbuilt
    if was_left_out or (store.kind.settled and store.changelog.settled and not is_in_memory(store)):
        return Effect.WIPE, f"Store {store.name} has neither a directory nor an offset.", context.fixes.restore()
    # A store is taken to be in memory for lack of a directory. Without a changelog either, it has never run.
    if is_in_memory(store) and not (store.is_presumed_in_memory and context.facts and not store.changelog.settled):
        return None
    reason = (
        f"Store {store.name} is new to the task. If it is persistent and logged, as stores are by default, "
        "Streams wipes the task. A --layout file can say that it is not."
    )
    return (
        Effect.UNSAFE,
        reason,
        f"Create its changelog, describe it in a layout file, and then: {context.fixes.restore()}",
    )
