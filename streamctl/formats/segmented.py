"""Stores with one database per stretch of time, whose changelog keys end in a time."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from streamctl.formats.base import Replay, RowBlock, Sample, StoreFormat
from streamctl.formats.binary import I64, MalformedError, i64_at
from streamctl.formats.table import Rows, Times, key_range
from streamctl.model.folding import FoldRule, RowRule, SegmentRule
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.retention import FOREVER, Retention
from streamctl.model.topics import Record

_SHORTEST_INTERVAL = 60_000
_DAY = 86_400_000
_FAR_FUTURE = 2**48  # Beyond the year 10,000.


class Segmented(StoreFormat):
    """A changelog key is the application's key and a tail, which starts with the time that picks the segment."""

    tail_size: ClassVar[int]
    segmented = True
    expires = True
    has_time = True

    @abstractmethod
    def read_tail(self, tail: bytes) -> dict[str, int]:
        """The details of an entry. Raises MalformedError."""

    @abstractmethod
    def wanted_times(self, query: Query) -> Times:
        """The segment times at which the query may find something."""

    def wants_tail(self, tail: bytes, query: Query) -> bool:
        return self.wanted_times(query).holds(i64_at(tail, 0))

    def retention(self, period: int) -> Retention:
        return Retention(period, max(period // 2, _SHORTEST_INTERVAL))

    def oldest_visible(self, retention: Retention, stream_time: int) -> int:
        return max(stream_time - retention.period + 1, 0)

    def unexpired(self, query: Query, horizon: int) -> Query:
        return replace(query, from_time=max(query.from_time, horizon))

    def fold_rule(self, retention: Retention) -> FoldRule:
        return FoldRule(key_time_at=self.tail_size)

    def rows(self, blocks: Iterable[list[Record]], replay: Replay) -> Iterator[RowBlock]:
        unpack, tail, interval = I64.unpack_from, -self.tail_size, replay.retention.segment_interval
        oldest = replay.retention.oldest_live_segment(replay.stream_time)
        for block in self.envelope.rows(blocks):
            segments: dict[int, list[tuple[bytes, bytes | None]]] = defaultdict(list)
            for row in block:
                segments[unpack(row[0], tail)[0] // interval].append(row)
            for segment, rows in segments.items():
                if segment >= oldest:
                    yield RowBlock(segment * interval, self.arrange(rows))

    def row_rule(self, replay: Replay) -> RowRule | None:
        if not self.rows_come_sorted:
            return None
        oldest = replay.retention.oldest_live_segment(replay.stream_time)
        segments = SegmentRule(self.tail_size, replay.retention.segment_interval, oldest)
        return RowRule(self.envelope.has_timestamp, self.envelope.has_headers, segments)

    def records(self, family: str, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        """A row that has no timestamp gets the time in its key, by which brokers and restores expire it."""
        logged = [(self.logged_key(key), value) for key, value in rows if not self.indexed_key(key)]
        records = super().records(family, logged, time)
        if self.envelope.has_timestamp:
            return records
        return [(key, value, self.time_of(key), headers, 0) for key, value, _, headers, _ in records]

    def arrange(self, rows: list[tuple[bytes, bytes | None]]) -> list[tuple[bytes, bytes | None]]:
        """From rows under their changelog keys to the rows of the store."""
        return rows

    def logged_key(self, stored_key: bytes) -> bytes:
        """From the key of a row back to its changelog key."""
        return stored_key

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        wanted = self.wanted_times(query)
        times = Times(max(times.first, wanted.first), min(times.last, wanted.last))
        if times.first > times.last:
            return
        for row in self.candidates(rows, times, query):
            key, tail = self.split(self.logged_key(row.key))
            if query.wants_key(key) and self.wants_tail(tail, query):
                entry = rows.unwrap(row)
                entry.key, entry.details = key, self.read_tail(tail)
                yield entry

    def candidates(self, rows: Rows, times: Times, query: Query, lead: bytes = b"") -> Iterator[StoredRow]:
        """Rows among which are all that the query wants."""
        lower, upper = key_range(query, lead, I64.pack(times.last) + b"\xff" * 8)
        if query.key is not None:
            lower = lead + query.key + I64.pack(times.first)
        return rows.scan(lower, upper, reverse=query.reverse)

    def logged_entries(self, record: Record) -> list[Entry]:
        logged_key, value, timestamp, headers, _ = record
        key, tail = self.split(logged_key)
        return [Entry(key, value, timestamp, headers, self.read_tail(tail))]

    def check_record(self, record: Record) -> None:
        super().check_record(record)
        if self.time_of(record[0]) > max(2 * record[2], _FAR_FUTURE):
            raise MalformedError(f"the key at offset {record[4]} does not end in a time")

    def fits_records(self, records: Sequence[Record]) -> bool:
        # Any eight bytes read as a time, but those of another kind of key give one that is far off.
        return super().fits_records(records) and all(
            self.time_of(key) <= 2 * timestamp + _DAY for key, _, timestamp, _, _ in records
        )

    def check_row(self, sample: Sample) -> None:
        self.check_key(self.logged_key(sample.row.key), sample.times)
        self.unwrap(sample.row)

    def check_key(self, logged_key: bytes, times: Times) -> None:
        self.read_tail(self.split(logged_key)[1])
        last = _FAR_FUTURE if times.last == FOREVER else times.last
        if not times.first <= self.time_of(logged_key) <= last:
            raise MalformedError("the key's time is outside its segment")

    def fits_retention(self, samples: Sequence[Sample], starts: Sequence[int], retention: Retention) -> bool | None:
        if not any(starts):
            return None  # 0 is a multiple of any interval.
        interval = retention.segment_interval
        return all(start % interval == 0 for start in starts) and all(
            self.time_of(self.logged_key(row.key)) < times.first + interval for row, times in samples
        )

    def find_stream_time(self, rows: Rows) -> int:
        return max((self.time_of(self.logged_key(row.key)) for row in rows.scan()), default=-1)

    def row_entries(self, row: StoredRow) -> list[Entry]:
        key, tail = self.split(self.logged_key(row.key))
        entry = Entry(key, row.value) if self.indexed_key(row.key) else self.unwrap(row)
        return [replace(entry, key=key, details=self.read_tail(tail))]

    def record_key(self, key: bytes) -> bytes:
        return self.split(self.logged_key(key))[0]

    def row_time(self, key: bytes) -> int | None:
        return self.time_of(self.logged_key(key))

    def split(self, logged_key: bytes) -> tuple[bytes, bytes]:
        if len(logged_key) < self.tail_size:
            raise MalformedError("the key is too short to end in a time")
        return logged_key[: -self.tail_size], logged_key[-self.tail_size :]

    def time_of(self, logged_key: bytes) -> int:
        return i64_at(logged_key, -self.tail_size)
