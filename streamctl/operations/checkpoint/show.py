"""Every offset that an instance has saved, and the one that Streams will use."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamctl.application.evidence import Clues
from streamctl.application.internal_topics import require_not_hidden
from streamctl.application.saved import locate_state, read_saved_state
from streamctl.errors import DamagedError, NotFoundError, UnsupportedError
from streamctl.model.names import suggestion
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset, next_to_read
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, LogSource, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.state.directory import CHECKPOINT
from streamctl.state.lock import lock_holder
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.offsets import OffsetLocation
from streamctl.stores.reading import offsets_in_stores


@dataclass(frozen=True, kw_only=True)
class OffsetsRequest:
    state_dir: Path
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    kafka_version: KafkaVersion | None = None
    """Decides which copy of an offset counts. By default, a version like the one that wrote the state."""
    tasks: Collection[TaskId] = ()
    stores: Collection[str] = ()
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class SavedOffset:
    task: TaskId
    store: str | None
    """None for an entry of .checkpoint whose store is not known."""
    partition: TopicPartition | None
    believed: OffsetLocation | None
    """The offset that Streams will use, and where it is saved."""
    others: tuple[OffsetLocation, ...] = ()
    """Saved offsets that differ from that one."""
    is_open: bool | None = None
    position: Mapping[TopicPartition, int] = field(default_factory=dict)
    note: str = ""
    bounds: Bounds | None = None

    @property
    def lag(self) -> int | None:
        """In offsets, so markers and what compaction has removed count too. Negative beyond the end."""
        if self.bounds is None:
            return None
        if self.believed is None or self.believed.offset == UNKNOWN_OFFSET:
            return self.bounds.end - self.bounds.start
        return self.bounds.end - next_to_read(self.task, self.believed.offset)


@dataclass(frozen=True)
class SavedOffsets:
    application_id: str
    offsets: tuple[SavedOffset, ...]
    damage: tuple[DamagedError | UnsupportedError, ...]
    warnings: tuple[str, ...]


def show_offsets(source: LogSource | None, request: OffsetsRequest) -> SavedOffsets:
    application_dir, evidence = locate_state(
        request.state_dir, request.application_id, request.clues, request.scratch_dir
    )
    state, version = read_saved_state(application_dir, evidence, source), request.kafka_version
    from_4_3 = version.keeps_offsets_in_stores if version else offsets_in_stores(state.tasks)
    tasks = state.chosen(request.tasks)
    rows = [row for task in tasks for row in _offsets_of(task, bool(from_4_3))]
    known = {row.store for row in rows if row.store}
    if lacking := sorted(set(request.stores) - known):
        raise NotFoundError(f"There is no store {lacking[0]} in {application_dir}.", suggestion(lacking[0], known))
    rows = [row for row in rows if not request.stores or row.store in request.stores]
    stores = [each for task in tasks for each in task.stores.values() if each.name in (request.stores or known)]
    damage = [*(task.checkpoint_damage for task in tasks), *(each.damage for each in stores)]
    warnings = []
    if holder := lock_holder(application_dir):
        warnings.append(f"The application is running ({holder}), so its stores may be ahead of these saved offsets.")
    return SavedOffsets(
        evidence.application_id,
        tuple(_with_bounds(rows, source) if source else rows),
        tuple(filter(None, damage)),
        tuple(warnings),
    )


def _offsets_of(task: LocalTask, from_4_3: bool) -> Iterator[SavedOffset]:
    for store in task.stores.values():
        statuses = [each.is_open for each in store.stored.values() if each.is_open is not None]
        row = SavedOffset(task.id, store.name, None, None, (), max(statuses, default=None), store.position)
        if not store.partitions():
            yield replace(row, note=_why_none(store, None))
        for partition in store.partitions():
            believed = store.offset_at_start(partition, from_4_3=from_4_3)
            others = tuple(
                each for each in store.offset_locations(partition) if not believed or each.offset != believed.offset
            )
            note = _remark(believed) if believed else _why_none(store, partition)
            yield replace(row, partition=partition, believed=believed, others=others, note=note)
    for partition, line in task.loose_entries().items():
        place = OffsetLocation(line.offset, task.path / CHECKPOINT, line.number)
        believed, others = (place, ()) if is_valid_offset(line.offset) else (None, (place,))
        yield SavedOffset(task.id, None, partition, believed, others, note=f"{partition} belongs to no known store")


def _remark(believed: OffsetLocation) -> str:
    return (
        f"the offset is unknown ({believed}), so Streams reads from the log start"
        if believed.offset == UNKNOWN_OFFSET
        else ""
    )


def _why_none(store: LocalStore, partition: TopicPartition | None) -> str:
    if store.task.checkpoint_damage or store.damage:
        return "unreadable"
    if partition is None:
        return (
            "no changelog"
            if store.topic is not None
            else "changelog not known; pass --topology to find the store's offset"
        )
    if invalid := [each for each in store.offset_locations(partition) if not is_valid_offset(each.offset)]:
        return f"{invalid[0].offset} is no offset ({invalid[0]})"
    if store.directory.segmented and not store.directory.databases:
        return "no segment to hold an offset"
    has_offset_storage = store.keeps_offsets or (store.task.directory.path / CHECKPOINT).exists()
    return "no offset" if has_offset_storage else f"no {CHECKPOINT}"


def _with_bounds(rows: list[SavedOffset], source: LogSource) -> Iterator[SavedOffset]:
    topics = source.topics()
    named = {row.partition for row in rows if row.partition}
    require_not_hidden(source, (each.topic for each in named), topics)
    bounds = source.bounds([each for each in named if each.partition < topics.get(each.topic, 0)])
    for row in rows:
        found = bounds.get(row.partition) if row.partition else None
        notes = [row.note, _against_log(row, found)]
        yield replace(row, bounds=found, note="; ".join(filter(None, notes)))


def _against_log(row: SavedOffset, bounds: Bounds | None) -> str:
    if bounds is None:
        return f"{row.partition} does not exist" if row.partition else ""
    if row.believed is None or row.believed.offset == UNKNOWN_OFFSET:
        return ""
    position = next_to_read(row.task, row.believed.offset)
    return (
        "behind the log start" if position < bounds.start else "ahead of the log end" if position > bounds.end else ""
    )
