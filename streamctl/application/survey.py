"""Reads what a state directory says of itself: each store's form, a sample of its rows, and its offsets."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from streamctl.errors import DamagedError
from streamctl.formats.base import Sample
from streamctl.formats.kinds import CUSTOM
from streamctl.formats.recognition import kinds_on_disk, segment_times
from streamctl.formats.table import Times
from streamctl.log.checkpoint import Line, read_checkpoint, read_lines
from streamctl.model.names import changelog_topic
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.state.database import Database, open_database
from streamctl.state.directory import CHECKPOINT, DatabaseDir, StoreDir, position_file, store_checkpoint
from streamctl.state.locate import TaskDir
from streamctl.state.manifest import has_torn_manifest
from streamctl.state.notes import StoreNote, TaskNotes, read_notes
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets, read_offsets
from streamctl.state.position import merge_positions

_SAMPLE = 20
"""Rows from each end of a column family."""


@dataclass
class StoreCopy:
    """One store in one task."""

    directory: StoreDir
    families: set[str] = field(default_factory=set)
    samples: list[Sample] = field(default_factory=list)
    stored: dict[Path, StoredOffsets] = field(default_factory=dict)
    """For each database that has the `offsets` family, oldest first."""
    own_file: dict[TopicPartition, Line] | None = None
    """The entries of .checkpoint_<store>, if there is such a file."""
    position_file: dict[TopicPartition, int] = field(default_factory=dict)
    unlisted_files: list[Path] = field(default_factory=list)
    damage: DamagedError | None = None
    damaged_path: Path | None = None
    """The database or file that `damage` is about."""

    @property
    def keeps_offsets(self) -> bool:
        """Whether the store is in the form of 4.3 and later."""
        return bool(self.stored) or self.own_file is not None

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """Those that the store keeps for itself. Streams believes the newest segment that has one."""
        if self.own_file is not None:
            return _valid({partition: line.offset for partition, line in self.own_file.items()})
        return {partition: at for each in self.stored.values() for partition, at in _valid(each.offsets).items()}

    @property
    def position(self) -> dict[TopicPartition, int]:
        return merge_positions(self.position_file, *(each.position for each in self.stored.values()))

    @property
    def is_open(self) -> bool:
        return any(each.is_open for each in self.stored.values())


@dataclass(frozen=True)
class TaskCopy:
    directory: TaskDir
    stores: Mapping[str, StoreCopy]
    checkpoint_lines: Mapping[TopicPartition, Line]
    checkpoint_damage: DamagedError | None
    notes: TaskNotes | None
    notes_damage: DamagedError | None
    application_id: str
    """The id under which the state was written, which a copy's directory need not be named after."""

    @property
    def task(self) -> TaskId | None:
        return self.directory.task

    @property
    def checkpoint(self) -> dict[TopicPartition, int]:
        """The entries of .checkpoint that Streams would keep."""
        return _valid({partition: line.offset for partition, line in self.checkpoint_lines.items()})

    def saved_offsets(self, store: str, topic: str) -> dict[TopicPartition, int]:
        """Those that Streams would use. An entry in .checkpoint overrides the store's own."""
        own = self.stores[store].offsets
        listed = {each: at for each, at in self.checkpoint.items() if at != UNKNOWN_OFFSET or each not in own}
        return {each: at for each, at in (own | listed).items() if each.topic == topic}

    def logged_to(self, store: str) -> str | None:
        """The topic in which the store has an offset, where the state says so beyond doubt."""
        if named := self._named_topic(store):
            return named
        unclaimed = self.unclaimed_topics()
        nameless = [name for name in self.stores if not self._named_topic(name)]
        return unclaimed[0] if len(unclaimed) == 1 and nameless == [store] else None

    def unclaimed_topics(self) -> list[str]:
        """Source topics that serve as changelogs. .checkpoint does not say of which store."""
        return sorted({topic for topic, _ in self.checkpoint_lines} - set(map(self._named_topic, self.stores)))

    def note(self, store: str) -> StoreNote | None:
        """From when streamctl restored this store, however far Streams has taken it since."""
        note = self.notes.stores.get(store) if self.notes else None
        return note if note and note.is_about(self.stores[store].directory) else None

    def current_note(self, store: str) -> StoreNote | None:
        note = self.note(store)
        return note if note and note.describes(self.saved_offsets(store, note.topic)) else None

    def _named_topic(self, store: str) -> str | None:
        own, listed = changelog_topic(self.application_id, store), {topic for topic, _ in self.checkpoint_lines}
        noted = note.topic if (note := self.note(store)) else None
        kept = {topic for topic, _ in self.stores[store].offsets}
        if named := [topic for topic in (own, noted) if topic in listed]:
            return named[0]
        return kept.pop() if len(kept) == 1 else None


def survey_task(directory: TaskDir, scratch: Path | None, only: Collection[str] | None = None) -> TaskCopy:
    """Damage is noted, not raised. Stores outside `only` are listed but not opened."""
    stores = {
        store.name: survey_store(store, directory.path, scratch)
        if only is None or store.name in only
        else StoreCopy(store)
        for store in directory.stores
    }
    checkpoint, damage = {}, None
    try:
        checkpoint = read_lines(directory.path / CHECKPOINT)
    except DamagedError as error:
        damage = error
    application_dir, task = directory.application_dir, directory.task
    notes, notes_damage = None, None
    try:
        notes = read_notes(application_dir, task) if application_dir and task else None
    except DamagedError as error:
        notes_damage = error
    topics = {topic for topic, _ in [*checkpoint, *(each for copy in stores.values() for each in copy.offsets)]}
    written_as = _application_id(topics, stores, application_dir.name if application_dir else "")
    return TaskCopy(directory, stores, checkpoint, damage, notes, notes_damage, written_as)


def survey_store(directory: StoreDir, task_dir: Path, scratch: Path | None) -> StoreCopy:
    copy, path = StoreCopy(directory), directory.path
    try:
        for (_, path), times in with_times(directory.databases):
            with open_database(path, scratch) as opened:
                _note_database(copy, path, opened, times)
        if (path := store_checkpoint(task_dir, directory.name)).exists():
            copy.own_file = read_lines(path)
        copy.position_file = read_checkpoint(path := position_file(task_dir, directory.name))
    except DamagedError as error:
        copy.damage, copy.damaged_path = error, path
    return copy


def with_times(databases: Sequence[DatabaseDir]) -> list[tuple[DatabaseDir, Times]]:
    starts = [each.segment for each in databases if each.segment is not None]
    return list(zip(databases, segment_times(starts) or [Times()] * len(databases), strict=True))


def offsets_in_stores(tasks: Iterable[TaskCopy]) -> bool | None:
    """Whether the state is in the form of 4.3 and later, if it shows a version at all."""
    forms = [
        copy.keeps_offsets
        for task in tasks
        for name, copy in task.stores.items()
        if copy.families and (copy.keeps_offsets or not ((note := task.current_note(name)) and note.portable))
    ]
    return any(forms) if forms else None


def possible_kinds(copies: Iterable[StoreCopy]) -> list[str]:
    """What the readable copies of one store, in any tasks, allow it to be."""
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


def _note_database(copy: StoreCopy, path: Path, database: Database, times: Times) -> None:
    for family in set(database.families) - {OFFSETS_FAMILY}:
        copy.families.add(family)
        ends = (islice(database.scan(family, reverse=reverse), _SAMPLE) for reverse in (False, True))
        copy.samples += [Sample(row, times) for end in ends for row in end]
    unlisted = database.unlisted_files()
    if unlisted and has_torn_manifest(database.path):
        raise DamagedError(
            f"The database {database.path} is damaged: its MANIFEST is cut short, and lacks {unlisted[0]}."
        )
    copy.unlisted_files += [database.path / name for name in unlisted]
    if stored := read_offsets(database):
        copy.stored[path] = stored


def _valid(offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
    return {partition: at for partition, at in offsets.items() if is_valid_offset(at)}


def _application_id(topics: Collection[str], stores: Collection[str], directory_name: str) -> str:
    suffixes = [changelog_topic("", store) for store in stores]
    votes = Counter(topic.removesuffix(end) for topic in topics for end in suffixes if topic.endswith(end))
    if directory_name in votes or not votes:
        return directory_name
    return min(votes, key=lambda name: (-votes[name], len(name)))
