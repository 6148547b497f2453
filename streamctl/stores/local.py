"""A task and its stores as one state directory has them. reading.py reads them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.formats.base import Sample, StoreFormat
from streamctl.formats.kinds import CUSTOM, FORMATS
from streamctl.formats.recognition import kinds_of_most_rows, kinds_on_disk
from streamctl.log.checkpoint import Line
from streamctl.model.layout import UNLOGGED, Fact, Layout, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.state.directory import CHECKPOINT, StoreDir, store_checkpoint
from streamctl.state.locate import TaskDir
from streamctl.state.notes import StoreNote, TaskNotes
from streamctl.state.offsets_family import StoredOffsets, merge_positions
from streamctl.state.tuning import Tuning
from streamctl.stores.offsets import CheckpointFile, OffsetLocation, StoreOffsets


@dataclass(eq=False)
class LocalStore:
    """One store of one task on disk."""

    directory: StoreDir
    families: set[str] = field(default_factory=set)
    samples: list[Sample] = field(default_factory=list)
    stored: dict[Path, StoredOffsets] = field(default_factory=dict)
    """For each database that has the `offsets` family, oldest first."""
    own_file: dict[TopicPartition, Line] | None = None
    """The entries of .checkpoint_<store>, if there is such a file."""
    position_file: dict[TopicPartition, int] = field(default_factory=dict)
    unlisted_files: list[Path] = field(default_factory=list)
    damage: DamagedError | UnsupportedError | None = None
    """Why the store cannot be read. An UnsupportedError says nothing against it: Streams may well open it."""
    damaged_path: Path | None = None
    """The database or file that `damage` is about."""
    tunings: dict[Path, Tuning] = field(default_factory=dict)
    """The options of each database, even one that cannot be read."""
    levels_in_use: dict[Path, int] = field(default_factory=dict)
    task: "LocalTask" = field(init=False, repr=False)

    @property
    def name(self) -> str:
        return self.directory.name

    @cached_property
    def layout(self) -> StoreLayout:
        """The application's layout of the store. For a store that it no longer has here, what the directory shows."""
        if self.name in self.task.known_stores:
            return self.task.known_stores[self.name]
        topic = self.logged_to or UNLOGGED
        count = max((number + 1 for _, number in self.applied_offsets(topic)), default=0)
        return StoreLayout(self.name, changelog=Fact(topic), partitions=Fact(count))

    @cached_property
    def store_format(self) -> StoreFormat | None:
        """None for a custom store. The directory decides where the layout says otherwise."""
        kind = self.layout.kind
        trust_stated = kind.settled and not self.directory.path.exists()
        return next(iter(possible_formats([self], kind.value, trust_stated=trust_stated)), None)

    def format_despite_bad_rows(self, *, is_declared: bool) -> StoreFormat | None:
        """The format of a store that may hold a few malformed rows. `is_declared` if a layout file gives its kind."""
        kind = self.layout.kind.value
        stated = FORMATS.get(kind or "")
        fits = stated is not None and self.directory.segmented == stated.segmented and self.families <= stated.families
        trust_stated = not self.directory.databases or (is_declared and fits)
        return next(iter(possible_formats([self], kind, trust_stated=trust_stated, tolerate_bad_rows=True)), None)

    @property
    def topic(self) -> str | None:
        """Empty if the store has no changelog, and None if it is not known which it has."""
        return self.layout.changelog.value

    def partitions(self) -> list[TopicPartition]:
        """The changelog partitions for which the store should have an offset."""
        return partitions_of(self.layout, self.task.id)

    @property
    def custom_part(self) -> str | None:
        """What the application has changed in RocksDB so that it would not open a store that streamctl wrote."""
        return next(filter(None, (each.custom_part for each in self.tunings.values())), None)

    @property
    def is_before_kafka_3(self) -> bool:
        """Whether an older Streams than 3.0 was the last to open it."""
        return any(each.is_before_kafka_3 for each in self.tunings.values())

    def has_more_levels_than(self, levels: int | None) -> bool:
        """`levels` applies to a database that the application has not opened. The others have their OPTIONS file."""
        for path, used in self.levels_in_use.items():
            tuning = self.tunings[path]
            allowed = tuning.levels if tuning.is_applications else levels
            if allowed and used > allowed and not tuning.is_fifo:  # Newer versions give FIFO as many as are set.
                return True
        return False

    @property
    def keeps_offsets(self) -> bool:
        """Whether the store is in the form of 4.3 and later."""
        return bool(self.stored) or self.own_file is not None

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """The offsets that the store keeps for itself, outside the task's .checkpoint."""
        return self._saved.own()

    def applied_offsets(self, topic: str) -> dict[TopicPartition, int]:
        return self._saved.applied(topic)

    def offset_at_start(self, partition: TopicPartition, *, from_4_3: bool) -> OffsetLocation | None:
        return self._saved.at_start(
            partition, from_4_3=from_4_3, uses_own_file=self.uses_own_file, lacks_a_segment=self.lacks_a_segment
        )

    def offset_locations(self, partition: TopicPartition) -> list[OffsetLocation]:
        return self._saved.locations(partition)

    @property
    def uses_own_file(self) -> bool:
        """Whether 4.3 and later look for its offset in .checkpoint_<store>."""
        if (store_format := self.store_format) is None:
            return self.own_file is not None or not self.offsets
        return not store_format.manages_offsets

    @property
    def lacks_a_segment(self) -> bool:
        """Whether, from 4.3, the store has nowhere to keep an offset."""
        return self.directory.segmented and not (self.directory.databases or self.uses_own_file)

    @property
    def position(self) -> dict[TopicPartition, int]:
        return merge_positions(self.position_file, *(each.position for each in self.stored.values()))

    @property
    def is_open(self) -> bool:
        return any(each.is_open for each in self.stored.values())

    @property
    def note(self) -> StoreNote | None:
        """The note from when streamctl restored this store, however far Streams has taken it since."""
        note = self.task.notes.stores.get(self.name) if self.task.notes else None
        return note if note and note.is_about(self.directory) else None

    @property
    def current_note(self) -> StoreNote | None:
        """The note, if the store is still at the offsets to which streamctl restored it."""
        note = self.note
        return note if note and note.describes(self.applied_offsets(note.topic)) else None

    @property
    def logged_to(self) -> str | None:
        """The topic in which the store has an offset, where the state says so beyond doubt."""
        if self.named_topic:
            return self.named_topic
        unassigned = self.task.unassigned_topics()
        nameless = [each for each in self.task.stores.values() if not each.named_topic]
        return unassigned[0] if len(unassigned) == 1 and nameless == [self] else None

    @cached_property
    def named_topic(self) -> str | None:
        """Like `logged_to`, but only where the store's name, notes or own offsets tell."""
        listed = {topic for topic, _ in self.task.checkpoint_lines}
        for topic in (changelog_topic(self.task.application_id, self.name), self.note and self.note.topic):
            if topic and topic in listed:
                return topic
        kept = {topic for topic, _ in self.offsets}
        return kept.pop() if len(kept) == 1 else None

    @property
    def _saved(self) -> StoreOffsets:
        path = store_checkpoint(self.task.path, self.name)
        own_file = None if self.own_file is None else CheckpointFile(path, self.own_file)
        return StoreOffsets(self.task.checkpoint_file, own_file, self.stored)


@dataclass(eq=False)
class LocalTask:
    """One task directory: its stores, its .checkpoint and streamctl's notes on it."""

    directory: TaskDir
    stores: Mapping[str, LocalStore]
    """All stores that have a directory, by name."""
    checkpoint_lines: Mapping[TopicPartition, Line] = field(default_factory=dict)
    checkpoint_damage: DamagedError | None = None
    notes: TaskNotes | None = None
    notes_damage: DamagedError | None = None
    known_stores: Mapping[str, StoreLayout] = field(default_factory=dict)
    """The application's stores that can be in this task. Empty until `with_layout`."""

    def __post_init__(self) -> None:
        self.stores = {name: replace(self.stores[name]) for name in sorted(self.stores)}
        for store in self.stores.values():
            store.task = self

    def with_layout(self, layout: Layout) -> Self:
        own = [store for store in layout.stores if store.subtopology.known in (None, self.id.subtopology)]
        return replace(self, known_stores={store.name: store for store in own})

    @property
    def id(self) -> TaskId:
        """Only inspect-store reads a store that lies outside any task, and it asks the directory instead."""
        assert self.directory.task
        return self.directory.task

    @property
    def path(self) -> Path:
        return self.directory.path

    @cached_property
    def application_id(self) -> str:
        """The id under which the state was written, which a copy's directory need not be named after."""
        named = self.directory.application_dir.name if self.directory.application_dir else ""
        saved = [*self.checkpoint_lines, *(each for store in self.stores.values() for each in store.offsets)]
        topics, suffixes = {topic for topic, _ in saved}, [changelog_topic("", name) for name in self.stores]
        votes = Counter(topic.removesuffix(end) for topic in topics for end in suffixes if topic.endswith(end))
        return named if named in votes or not votes else min(votes, key=lambda name: (-votes[name], len(name)))

    @property
    def current_stores(self) -> list[LocalStore]:
        return [store for name, store in self.stores.items() if name in self.known_stores]

    @property
    def orphans(self) -> list[LocalStore]:
        """Directories of stores that the application no longer has in this task."""
        return [store for name, store in self.stores.items() if name not in self.known_stores]

    @property
    def absent(self) -> list[StoreLayout]:
        """Stores that the task is known to have, and that have no directory in it."""
        return [
            each for name, each in self.known_stores.items() if each.subtopology.settled and name not in self.stores
        ]

    @property
    def layouts(self) -> list[StoreLayout]:
        """The layouts of the stores that the task has, on disk or not."""
        return [*(store.layout for store in self.current_stores), *self.absent]

    @property
    def checkpoint_file(self) -> CheckpointFile:
        return CheckpointFile(self.path / CHECKPOINT, self.checkpoint_lines)

    @property
    def checkpoint(self) -> dict[TopicPartition, int]:
        return self.checkpoint_file.valid()

    def loose_entries(self) -> dict[TopicPartition, Line]:
        """The entries of .checkpoint that none of the stores is known to own."""
        owned = {store.topic for store in self.stores.values()}
        return {each: line for each, line in self.checkpoint_lines.items() if each.topic not in owned}

    def unassigned_topics(self) -> list[str]:
        """Source topics that serve as changelogs. .checkpoint does not say of which store."""
        assigned = {store.named_topic for store in self.stores.values()}
        return sorted({topic for topic, _ in self.checkpoint_lines if topic not in assigned})

    def can_start_empty(self, store: LocalStore) -> bool:
        """Whether a store lacks its offset only because, from 4.3, it takes a segment to keep one."""
        others = [each for each in self.current_stores if each.directory.databases]
        return store.lacks_a_segment and not self.id.is_global and all(each.keeps_offsets for each in others)


def partitions_of(store: StoreLayout, task: TaskId) -> list[TopicPartition]:
    """The part of its changelog that a store holds in one task."""
    numbers = range(store.partitions.value or 0) if task.is_global else [task.partition]
    return [TopicPartition(topic, number) for number in numbers if (topic := store.changelog.value)]


def possible_formats(
    copies: Sequence[LocalStore], stated: str | None, *, trust_stated: bool = False, tolerate_bad_rows: bool = False
) -> list[StoreFormat]:
    """The formats in which the copies of one store can be read, the likeliest first. Empty for a custom store.

    `stated` is the kind that the layout gives. The rows on disk overrule it, unless `trust_stated` is set.
    With `tolerate_bad_rows`, a store that fits no format gets those that most rows of its first copy fit.
    """
    if trust_stated and stated in FORMATS:
        return [FORMATS[stated]]
    on_disk = possible_kinds(copies)
    kinds = on_disk if on_disk and stated not in (*on_disk, CUSTOM) else [stated or CUSTOM]
    if tolerate_bad_rows and kinds[0] not in FORMATS:
        first = copies[0]
        kinds = kinds_of_most_rows(
            first.name, segmented=first.directory.segmented, families=first.families, samples=first.samples
        )
    return [FORMATS[kind] for kind in kinds if kind in FORMATS]


def possible_kinds(copies: Iterable[LocalStore]) -> list[str]:
    """What the readable copies of one store, in any tasks, allow it to be."""
    copies = list(copies)
    if any(copy.custom_part for copy in copies):
        return [CUSTOM]
    readable = [copy for copy in copies if copy.damage is None]
    # One that is only a .checkpoint_<store> tells nothing beside a real directory.
    readable = [copy for copy in readable if copy.directory.path.exists()] or readable
    if not readable:
        return []
    directory = readable[0].directory
    if any(copy.directory.is_foreign for copy in readable):
        return [CUSTOM]
    return kinds_on_disk(
        directory.name,
        segmented=directory.segmented,
        families={family for copy in readable for family in copy.families},
        samples=[sample for copy in readable for sample in copy.samples],
    ) or [CUSTOM]
