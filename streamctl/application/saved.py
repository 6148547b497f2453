"""The places in which a store's offset is saved, and the one that each version of Streams believes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, Evidence, read_clues, read_tasks
from streamctl.application.layout_file import read_layout
from streamctl.errors import NotFoundError
from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import CUSTOM, FORMATS
from streamctl.log.checkpoint import Line
from streamctl.model.layout import UNLOGGED, Fact, Layout, StoreLayout
from streamctl.model.names import suggestion
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.model.topics import LogSource, TopicPartition
from streamctl.state.directory import CHECKPOINT, find_application, store_checkpoint
from streamctl.state.locate import TaskDir
from streamctl.stores.local import StoreCopy, TaskCopy
from streamctl.stores.reading import possible_kinds, read_task


class OffsetLocation(NamedTuple):
    offset: int
    path: Path
    """A checkpoint file, or a database."""
    line: int | None = None

    def __str__(self) -> str:
        return self.path.name if self.line is None else f"{self.path.name}, line {self.line}"


@dataclass(frozen=True)
class SavedStore:
    """One store of one task on disk."""

    task: TaskCopy
    layout: StoreLayout

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def copy(self) -> StoreCopy:
        return self.task.stores[self.name]

    @cached_property
    def form(self) -> StoreFormat | None:
        """None for a custom store. The directory decides where the layout says otherwise."""
        on_disk, stated = possible_kinds([self.copy]), self.layout.kind.value
        if self.layout.kind.settled and not self.copy.directory.path.exists():
            on_disk = []
        return FORMATS.get(on_disk[0] if on_disk and stated not in (*on_disk, CUSTOM) else stated or CUSTOM)

    @property
    def uses_own_file(self) -> bool:
        """Whether 4.3 and later look for its offset in .checkpoint_<store>."""
        if (form := self.form) is None:
            return self.copy.own_file is not None or not self.copy.offsets
        return not form.manages_offsets

    @property
    def lacks_a_segment(self) -> bool:
        """Whether, from 4.3, it has nowhere to keep an offset."""
        return self.copy.directory.segmented and not (self.copy.directory.databases or self.uses_own_file)

    @property
    def topic(self) -> str | None:
        """Empty if the store has no changelog, and None if it is not known which it has."""
        return self.layout.changelog.value

    def partitions(self) -> list[TopicPartition]:
        """Those for which it should have an offset."""
        if self.task.task is None:
            return []
        return partitions_of(self.layout, self.task.task)

    def places(self, partition: TopicPartition) -> list[OffsetLocation]:
        """In the order in which 4.3 and later consult them."""
        return [*self._in_checkpoint(partition), *self._in_own_file(partition), *self._in_databases(partition)]

    def believed(self, partition: TopicPartition, *, from_4_3: bool) -> OffsetLocation | None:
        places = list(self._in_checkpoint(partition))
        if from_4_3:
            # The entry is committed into the store, so it is lost if the store has no segment to hold it.
            places = [each for each in places if each.offset != UNKNOWN_OFFSET and not self.lacks_a_segment]
            places += self._in_own_file(partition) if self.uses_own_file else self._in_databases(partition)
        return next((each for each in places if is_valid_offset(each.offset)), None)

    def _in_checkpoint(self, partition: TopicPartition) -> Iterator[OffsetLocation]:
        return _in_file(self.task.checkpoint_lines, partition, self.task.directory.path / CHECKPOINT)

    def _in_own_file(self, partition: TopicPartition) -> Iterator[OffsetLocation]:
        return _in_file(self.copy.own_file or {}, partition, store_checkpoint(self.task.directory.path, self.name))

    def _in_databases(self, partition: TopicPartition) -> Iterator[OffsetLocation]:
        for path, stored in reversed(self.copy.stored.items()):
            if partition in stored.offsets:
                yield OffsetLocation(stored.offsets[partition], path)


@dataclass(frozen=True)
class SavedTask:
    id: TaskId
    copy: TaskCopy
    stores: tuple[SavedStore, ...]
    orphans: tuple[SavedStore, ...]
    """Directories of stores that the application no longer has in this task."""
    absent: tuple[StoreLayout, ...]
    """Stores that the task is known to have, and that have no directory in it."""

    @property
    def path(self) -> Path:
        return self.copy.directory.path

    @property
    def layouts(self) -> list[StoreLayout]:
        """Of the stores that the task has, on disk or not."""
        return [*(store.layout for store in self.stores), *self.absent]

    @property
    def every_store(self) -> list[SavedStore]:
        return sorted([*self.stores, *self.orphans], key=lambda store: store.name)

    def can_start_empty(self, store: SavedStore) -> bool:
        """Whether a store lacks its offset only because, from 4.3, it takes a segment to keep one."""
        others = [each.copy for each in self.stores if each.copy.directory.databases]
        return store.lacks_a_segment and not self.id.is_global and all(copy.keeps_offsets for copy in others)

    def loose_entries(self) -> dict[TopicPartition, Line]:
        """The entries of .checkpoint that none of the stores is known to own."""
        owned = {store.topic for store in self.every_store}
        return {each: line for each, line in self.copy.checkpoint_lines.items() if each.topic not in owned}


@dataclass(frozen=True)
class SavedState:
    """An instance's state directory, read in the light of all the evidence."""

    application_dir: Path
    evidence: Evidence
    layout: Layout
    tasks: tuple[SavedTask, ...]

    def with_global_task(self) -> Self:
        """Every instance has the global stores, whether or not it has their directory yet."""
        if not any(store.is_global for store in self.layout.stores) or any(task.id.is_global for task in self.tasks):
            return self
        copy = read_task(
            TaskDir(self.application_dir, GLOBAL_TASK, self.application_dir / GLOBAL_TASK.directory, []), None
        )
        return replace(self, tasks=(_saved_task(copy, GLOBAL_TASK, self.layout), *self.tasks))

    def chosen(self, wanted: Collection[TaskId]) -> list[SavedTask]:
        """All the tasks, if none is wanted in particular."""
        present = [task.id for task in self.tasks]
        if lacking := [task for task in wanted if task not in present]:
            hint = suggestion(str(lacking[0]), map(str, present))
            raise NotFoundError(f"There is no task {lacking[0]} in {self.application_dir}.", hint)
        return [task for task in self.tasks if not wanted or task.id in wanted]


def partitions_of(store: StoreLayout, task: TaskId) -> list[TopicPartition]:
    """The part of its changelog that a store holds in one task."""
    numbers = range(store.partitions.value or 0) if task.is_global else [task.partition]
    return [TopicPartition(topic, number) for number in numbers if (topic := store.changelog.value)]


def locate_state(
    state_dir: Path, application_id: str | None, clues: Clues, scratch: Path | None
) -> tuple[Path, Evidence]:
    """The application's directory, and the evidence that does not lie in it."""
    if application_id is None and clues.layout:
        application_id = read_layout(clues.layout).application_id
    application_dir = find_application(state_dir, application_id)
    return application_dir, read_clues(application_dir.resolve().name, clues, scratch)


def read_saved_state(application_dir: Path, evidence: Evidence, source: LogSource | None) -> SavedState:
    copies = read_tasks(application_dir, evidence.scratch)
    evidence = replace(evidence, tasks=[*copies, *evidence.tasks])
    layout = discover_layout(evidence, source, must_exist=False)
    tasks = [_saved_task(copy, copy.task, layout) for copy in copies if copy.task]
    return SavedState(application_dir, evidence, layout, tuple(tasks))


def _saved_task(copy: TaskCopy, task: TaskId, layout: Layout) -> SavedTask:
    current = {store.name: store for store in layout.stores if store.subtopology.known in (None, task.subtopology)}
    stores = [SavedStore(copy, current[name]) for name in copy.stores if name in current]
    orphans = [SavedStore(copy, _as_found(copy, name)) for name in copy.stores if name not in current]
    absent = [store for store in current.values() if store.subtopology.settled and store.name not in copy.stores]
    return SavedTask(task, copy, tuple(stores), tuple(orphans), tuple(absent))


def _as_found(copy: TaskCopy, store: str) -> StoreLayout:
    topic = copy.logged_to(store) or UNLOGGED
    count = max((number + 1 for _, number in copy.saved_offsets(store, topic)), default=0)
    return StoreLayout(store, changelog=Fact(topic), partitions=Fact(count))


def _in_file(lines: Mapping[TopicPartition, Line], partition: TopicPartition, path: Path) -> Iterator[OffsetLocation]:
    if line := lines.get(partition):
        yield OffsetLocation(line.offset, path, line.number)
