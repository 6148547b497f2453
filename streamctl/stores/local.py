"""A task and its stores as one state directory has them. survey.py reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.formats.base import Sample
from streamctl.log.checkpoint import Line
from streamctl.model.names import changelog_topic
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.state.directory import StoreDir
from streamctl.state.locate import TaskDir
from streamctl.state.notes import StoreNote, TaskNotes
from streamctl.state.offsets_family import StoredOffsets, merge_positions
from streamctl.state.tuning import Tuning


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
    damage: DamagedError | UnsupportedError | None = None
    """Why the store cannot be read. An UnsupportedError says nothing against it: Streams may well open it."""
    damaged_path: Path | None = None
    """The database or file that `damage` is about."""
    tunings: dict[Path, Tuning] = field(default_factory=dict)
    """Of each database, even one that cannot be read."""
    levels_in_use: dict[Path, int] = field(default_factory=dict)

    @property
    def custom_part(self) -> str | None:
        """What the application has changed in RocksDB so that it would not open a store that streamctl wrote."""
        return next(filter(None, (each.custom_part for each in self.tunings.values())), None)

    @property
    def is_before_kafka_3(self) -> bool:
        """Whether an older Streams than 3.0 was the last to open it."""
        return any(each.is_before_kafka_3 for each in self.tunings.values())

    def has_more_levels_than(self, levels: int | None) -> bool:
        """`levels` count for a database that the application has not opened. For the others its own word does."""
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


def _valid(offsets: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
    return {partition: at for partition, at in offsets.items() if is_valid_offset(at)}
