"""What every kind of store provides: records to rows, and rows to meaning."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from streamctl.formats.binary import MalformedError
from streamctl.formats.envelopes import NO_TIMESTAMP, Envelope
from streamctl.formats.table import Rows, Table, Times
from streamctl.model.folding import FoldRule, RowRule
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.retention import KEEP_EVERYTHING, Retention
from streamctl.model.topics import Record
from streamctl.model.version import KafkaVersion


class RowBlock(NamedTuple):
    """Rows for the format's own column family. A value of None deletes."""

    segment: int | None
    """The start time of the segment, or None for a store that is one database."""
    rows: list[tuple[bytes, bytes | None]]


@dataclass(frozen=True)
class Replay:
    """What a format needs beside the folded records."""

    retention: Retention
    stream_time: int
    existing: Table | None = None
    """In a catch-up, the database as it was. Only a format that folds histories is given it."""


class Sample(NamedTuple):
    """A row of a store whose kind is in question."""

    row: StoredRow
    times: Times


class Detail(Enum):
    """The type of a field that a kind adds to its entries."""

    TIME = auto()
    KEY = auto()
    PLAIN = auto()


@dataclass(frozen=True)
class StoreFormat(ABC):
    kind: str
    envelopes: tuple[Envelope, ...]
    """The family that is written, then those that a lazy upgrade may have left rows in."""
    in_memory: bool = field(default=False, kw_only=True)
    """Streams keeps nothing on disk. The format then serves only to query the changelog."""

    shape: ClassVar[str]
    """Kinds of one shape have the same format in their changelogs."""
    name_pattern: ClassVar[str | None] = None
    """Set for the stores that the DSL makes for its own use, and names accordingly."""
    details: ClassVar[dict[str, Detail]] = {}
    segmented: ClassVar[bool] = False
    expires: ClassVar[bool] = False
    has_time: ClassVar[bool] = False
    has_versions: ClassVar[bool] = False
    rows_come_sorted: ClassVar[bool] = True
    restore_alters_rows: ClassVar[bool] = False
    """Whether Streams' own restore writes other rows than the application did. See `as_written`."""
    since: ClassVar[KafkaVersion] = KafkaVersion(3, 0)
    manages_offsets: ClassVar[bool] = True
    """If not, 4.3 and later keep its offset in .checkpoint_<store>."""

    @property
    def envelope(self) -> Envelope:
        return self.envelopes[0]

    @property
    def families(self) -> set[str]:
        """The column families that a database of this kind may have, beside `offsets`."""
        return {"default", *(envelope.family for envelope in self.envelopes)}

    @property
    def reads_headers(self) -> bool:
        return self.envelope.has_headers

    @property
    def needs_4_3(self) -> bool:
        return self.envelope.family.endswith("Headers") and not self.in_memory

    def exists_in(self, version: KafkaVersion) -> bool:
        return version >= self.since and (version.keeps_offsets_in_stores or not self.needs_4_3)

    def suits_name(self, store: str) -> bool:
        return self.name_pattern is None or re.fullmatch(self.name_pattern, store) is not None

    def retention(self, period: int) -> Retention:
        """The period with the segment interval that Streams derives from it."""
        return KEEP_EVERYTHING

    def oldest_visible(self, retention: Retention, stream_time: int) -> int:
        """The time before which the application's queries find nothing, though rows may remain."""
        return 0

    def fold_rule(self, retention: Retention) -> FoldRule:
        return FoldRule()

    @abstractmethod
    def rows(self, blocks: Iterable[list[Record]], replay: Replay) -> Iterator[RowBlock]:
        """The rows that folded records leave in the store."""

    def row_rule(self, replay: Replay) -> RowRule | None:
        """What `rows` does, as data for the kernel. None if a rule cannot say it."""
        return None

    def records(self, family: str, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        """The changelog records that give these rows. `time` is for rows that show none. Raises MalformedError."""
        envelope = next(each for each in self.envelopes if each.family == family)
        return envelope.records(rows, NO_TIMESTAMP if self.envelope.has_timestamp else time)

    @abstractmethod
    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        """The answer from one database, in the order of the store. Raises MalformedError."""

    def unexpired(self, query: Query, horizon: int) -> Query:
        """The query, narrowed to what is visible from `horizon` on."""
        return query

    @abstractmethod
    def logged_entries(self, record: Record) -> list[Entry]:
        """What a changelog record says. Raises MalformedError."""

    def held_values(self, rows: Rows, logged_key: bytes) -> list[bytes | None]:
        """What one database holds under a changelog key, as changelog values. Raises MalformedError."""
        return [rows.unwrap(row).value] if (row := rows.get(logged_key)) else []

    @abstractmethod
    def check_row(self, sample: Sample) -> None:
        """Raise MalformedError unless a store of this kind could hold the row."""

    def check_record(self, record: Record) -> None:
        """Raise MalformedError if no store of this kind could have logged the record."""
        self.logged_entries(record)

    def fits_rows(self, samples: Sequence[Sample]) -> bool:
        try:
            for sample in samples:
                self.check_row(sample)
        except MalformedError:
            return False
        return True

    def fits_records(self, records: Sequence[Record]) -> bool:
        try:
            for record in records:
                self.check_record(record)
        except MalformedError:
            return False
        return True

    def fits_retention(self, samples: Sequence[Sample], starts: Sequence[int], retention: Retention) -> bool | None:
        """Whether rows and segment start times prove the segment interval right or wrong, if either."""
        return None

    def find_stream_time(self, rows: Rows) -> int:
        """The stream time that the rows of one database show the store to have reached."""
        return -1

    def unwrap(self, row: StoredRow) -> Entry:
        return next(each for each in self.envelopes if each.family == row.family).unwrap(row)

    def row_entries(self, row: StoredRow) -> list[Entry]:
        """What one row says. Raises MalformedError."""
        return [self.unwrap(row)]

    def record_key(self, key: bytes) -> bytes:
        """The part of a row's key that was the key of the input record, and chose its task. Raises MalformedError."""
        return key

    def row_time(self, key: bytes) -> int | None:
        """The time by which a row expires with its segment. Raises MalformedError."""
        return None

    def identity(self, key: bytes) -> bytes:
        """Rows of one identity are compared together, as two healthy copies may key them differently."""
        return key

    def indexed_key(self, key: bytes) -> bytes | None:
        """If the key is that of an index row, the key of the row that it points to."""
        return None

    def as_written(self, key: bytes, value: bytes) -> tuple[bytes, bytes]:
        """A row as the running application had it, whichever way it came into the store."""
        return key, value
