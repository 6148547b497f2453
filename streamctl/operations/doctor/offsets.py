"""The second thing that Streams does with a task: it looks for an offset for every store."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from streamctl.application.saved import SavedStore, SavedTask, partitions_of
from streamctl.model.layout import StoreLayout
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset, next_to_read
from streamctl.model.topics import TopicPartition
from streamctl.operations.doctor.context import Scene
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.state.directory import CHECKPOINT


@dataclass(frozen=True)
class Reading:
    """A changelog partition that the task will be restored from."""

    partition: TopicPartition
    position: int | None
    """The next offset to read; None for the log start."""
    layout: StoreLayout | None = None
    """None for an entry of .checkpoint whose store is not known."""
    saved: SavedStore | None = None
    """None if the store has no directory."""
    is_current: bool = False
    """A running instance has applied it all."""


@dataclass
class Readings:
    readings: list[Reading] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def find_readings(task: SavedTask, scene: Scene) -> Readings:
    found = Readings()
    for store in task.stores:
        for partition in store.partitions():
            (_after_shutdown if scene.is_running else _as_saved)(found, task, store, partition, scene)
    for layout in task.absent:
        for partition in partitions_of(layout, task.id) if layout.changelog.settled else ():
            line = task.copy.checkpoint_lines.get(partition)
            position = next_to_read(task.id, line.offset) if line and line.offset >= 0 else None
            found.readings.append(Reading(partition, position, layout))
    claimed = {store.changelog.value for store in task.absent}
    for partition, line in task.loose_entries().items():
        if partition.topic not in claimed and any(store.topic is None for store in task.stores):
            position = None if line.offset < 0 else next_to_read(task.id, line.offset)
            found.readings.append(Reading(partition, position, is_current=scene.is_running))
    found.findings += _stray_global_entries(task, scene)
    return found


def _as_saved(found: Readings, task: SavedTask, store: SavedStore, partition: TopicPartition, scene: Scene) -> None:
    believed = store.believed(partition, from_4_3=scene.runtime.version.keeps_offsets_in_stores)
    position = next_to_read(task.id, believed.offset) if believed and believed.offset != UNKNOWN_OFFSET else None
    found.readings.append(Reading(partition, position, store.layout, store))
    is_unreadable = task.copy.checkpoint_damage or store.copy.damage
    is_too_new = store.copy.stored and not scene.runtime.version.keeps_offsets_in_stores
    if believed is None and not (is_unreadable or is_too_new):
        found.findings.append(_missing(task, store, partition, scene))
    elif believed and position is None and store.copy.samples:
        reason = f"Store {store.name} has rows but an unknown offset ({believed}), so its log is replayed over them."
        found.findings.append(
            Finding(Check.OFFSET_UNKNOWN, Effect.WARNING, reason, scene.restore(), task.id, store.name)
        )


def _after_shutdown(
    found: Readings, task: SavedTask, store: SavedStore, partition: TopicPartition, scene: Scene
) -> None:
    found.readings.append(Reading(partition, None, store.layout, store, is_current=True))
    if not (scene.runtime.version.keeps_offsets_in_stores and scene.wipes(task)):
        return
    bounds = scene.facts.bounds.get(partition) if scene.facts else None
    if store.lacks_a_segment:
        check, reason = Check.OFFSET_MISSING, f"Store {store.name} has no segment yet in which to keep an offset."
    elif bounds and not bounds.end and not scene.written_from_4_3:
        check = Check.OFFSET_UNKNOWN
        reason = f"{partition} is empty, so {CHECKPOINT} will say {UNKNOWN_OFFSET}, which Kafka 4.3 does not take over."
    else:
        return
    found.findings.append(Finding(check, Effect.WIPE, reason, scene.migrate(), task.id, store.name))


def _missing(task: SavedTask, store: SavedStore, partition: TopicPartition, scene: Scene) -> Finding:
    check, fix = Check.OFFSET_MISSING, scene.restore()
    effect = Effect.WIPE if scene.wipes(task) else Effect.WARNING
    line, evidence = task.copy.checkpoint_lines.get(partition), scene.state.evidence
    where = f"{CHECKPOINT}, line {line.number}" if line else ""
    if line and not is_valid_offset(line.offset):
        check, reason = (
            Check.OFFSET_MALFORMED,
            f"Streams drops the offset {line.offset} of store {store.name} ({where}).",
        )
    elif line and line.offset == UNKNOWN_OFFSET:
        check, fix = Check.OFFSET_UNKNOWN, scene.migrate()
        reason = f"The offset of store {store.name} is {UNKNOWN_OFFSET} ({where}), which Kafka 4.3 does not take over."
    elif (line and not store.copy.directory.databases) or task.can_start_empty(store):
        reason, fix = f"Store {store.name} has no segment in which to keep an offset.", scene.migrate()
    elif store.copy.own_file is not None and not scene.runtime.version.keeps_offsets_in_stores:
        reason, fix = f"The offset of store {store.name} is in a file that only Kafka 4.3 reads.", scene.migrate()
    elif store.copy.keeps_offsets:
        cause = "after a crash" if store.copy.is_open else "when its logging was turned off, or its offset dropped"
        reason = f"Store {store.name} has no saved offset, as {cause}."
    elif not task.copy.checkpoint_lines:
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
    if scene.runtime.exactly_once and effect is Effect.WARNING and _may_hold_aborted_writes(task, store):
        check, effect = Check.UNCLEAN_CLOSE, Effect.RISK
        reason += " With transactional stores Streams keeps its rows all the same, and they may be aborted writes."
    return Finding(check, effect, reason, fix, task.id, store.name)


def _stray_global_entries(task: SavedTask, scene: Scene) -> Iterator[Finding]:
    """Up to 4.2, an entry that no global store claims stops the application."""
    if not task.id.is_global:
        return
    claimed = {store.changelog.value for store in task.layouts}
    effect = Effect.WARNING if scene.runtime.version.keeps_offsets_in_stores else Effect.FAIL
    for topic, line in {each.topic: line for each, line in task.copy.checkpoint_lines.items()}.items():
        if topic not in claimed and None not in claimed:
            reason = f"global/{CHECKPOINT} names {topic} at line {line.number}, and no global store reads that topic."
            fix = scene.keep_first(task, f"Then have Streams read the global topics again: {scene.clear(task.id)}")
            yield Finding(Check.ORPHANED_TOPIC, effect, reason, fix, task.id)


def _may_hold_aborted_writes(task: SavedTask, store: SavedStore) -> bool:
    """A store that was already transactional has written none."""
    was_transactional = store.copy.stored and all(each.is_open is None for each in store.copy.stored.values())
    is_clean = store.copy.is_open or task.copy.checkpoint_lines or was_transactional
    return bool(store.copy.samples) and not (task.id.is_global or is_clean)
