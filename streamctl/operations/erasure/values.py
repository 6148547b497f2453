"""The request and the result of an erasure check."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from streamctl.application.evidence import Clues
from streamctl.errors import StreamctlError
from streamctl.serdes.builtin import Serde
from streamctl.snapshots.repository import Repository


@dataclass(frozen=True, kw_only=True)
class ErasureRequest:
    keys: Sequence[str]
    """As they would be typed after --key."""
    key_format: str | Serde = "auto"
    application_id: str | None = None
    """All of its topics are searched, and `topics` as well."""
    topics: Collection[str] = ()
    stores: Collection[str] = ()
    """Of the application, only these stores are searched, on disk and in their changelogs."""
    state_dir: Path | None = None
    clues: Clues = field(default_factory=Clues)
    in_values: bool = False
    all_partitions: bool = False
    """Confirms that the log directories hold every partition of the topics."""
    missing_ok: bool = False
    scratch_dir: Path | None = None
    repository: Repository | None = None
    """All the files of its snapshots are searched too."""


class KeyVerdict(StrEnum):
    LIVE = "live"
    VALUES_REMAIN = "values-remain"
    TOMBSTONE_REMAINS = "tombstone-remains"
    UNDECIDED = "undecided"
    GONE = "gone"


class OccurrenceKind(StrEnum):
    """The kind of record or row in which a key was found."""

    LIVE = "live"
    OLD_VALUE = "old-value"
    TOMBSTONE = "tombstone"
    ABORTED = "aborted"
    OPEN = "open"
    IN_TRANSIT = "in-transit"
    IN_VALUE = "in-value"
    ROW = "row"
    HISTORY = "history"
    INDEX = "index"
    BYTES = "bytes"


class Area(StrEnum):
    TOPIC = "topic"
    STORE = "store"
    ORPHAN = "orphan"
    BACKUP = "backup"
    STAGING = "staging"
    SNAPSHOT = "snapshot"


class KeyLocation(NamedTuple):
    area: Area
    name: str
    """A topic, a store of a snapshot, or a path from the application's directory."""
    partition: int | None = None
    store: str | None = None

    def __str__(self) -> str:
        if self.area is Area.SNAPSHOT:
            return f"partition {self.partition} of {self.name} in the snapshots"
        return self.name if self.partition is None else f"{self.name}-{self.partition}"


@dataclass
class OccurrenceCount:
    count: int = 0
    first_offset: int | None = None
    last_offset: int | None = None


class KeyOccurrence(NamedTuple):
    key: bytes
    place: KeyLocation
    sort: OccurrenceKind
    tally: OccurrenceCount

    @property
    def kind(self) -> OccurrenceKind:
        return self.sort

    @property
    def counts(self) -> OccurrenceCount:
        return self.tally


class Doubt(NamedTuple):
    """A reason why not finding a key does not show that it is gone."""

    error: StreamctlError
    keys: frozenset[bytes] | None = None
    """The keys that are in doubt. None stands for all."""


class SearchedPlace(NamedTuple):
    place: KeyLocation
    shape: str | None
    records: int | None
    """Records of a partition, or rows of a store. None for a file that is not a database."""
    start: int | None = None
    end: int | None = None
    skipped: int = 0
    """Offsets that were deleted from the log's start before they could be searched."""


class Similar(NamedTuple):
    """A stored key, `other`, that has `key` as one of its words. It does not count against the erasure."""

    key: bytes
    place: KeyLocation
    other: bytes


@dataclass(frozen=True)
class ErasureResult:
    key_format: str
    verdicts: dict[bytes, KeyVerdict]
    traces: tuple[KeyOccurrence, ...]
    doubts: tuple[Doubt, ...]
    similar: tuple[Similar, ...]
    searched: tuple[SearchedPlace, ...]
    unseen: tuple[str, ...]
    guessed_formats: tuple[str, ...] = ()
    """The formats of numbers in which the keys were searched for too, since the stored keys seem to have them."""

    @property
    def occurrences(self) -> tuple[KeyOccurrence, ...]:
        """Where the keys were found."""
        return self.traces

    @property
    def not_searched(self) -> tuple[str, ...]:
        """A sentence for each place that the check left out."""
        return self.unseen

    @property
    def is_gone(self) -> bool:
        return all(verdict is KeyVerdict.GONE for verdict in self.verdicts.values())
