"""Versioned key-value stores.

One database holds every segment: a key starts with its segment's id, and current versions have id -1.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import ClassVar

from streamctl.formats.base import Detail, Replay, RowBlock, Sample, StoreFormat
from streamctl.formats.binary import I64, i64_at
from streamctl.formats.table import Rows, Times, key_range
from streamctl.formats.version_history import KeyHistory, Run, Version
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.retention import FOREVER, Retention
from streamctl.model.topics import Record
from streamctl.model.version import KafkaVersion

_LATEST = I64.pack(-1)
_BLOCK_ROWS = 1_000

# For a history retention up to the first figure: into how many segments it is cut, and their least length.
_SEGMENTING = ((60_000, 3, 2_000), (300_000, 5, 20_000), (3_600_000, 12, 60_000), (FOREVER, 24, 300_000))


class Versioned(StoreFormat):
    """An entry's timestamp is the time from which it is valid."""

    shape = "versioned"
    details: ClassVar = {"valid_to": Detail.TIME}
    expires = True
    has_versions = True
    since = KafkaVersion(3, 5)
    rows_come_sorted = False

    def retention(self, period: int) -> Retention:
        count, least = next((count, least) for limit, count, least in _SEGMENTING if period <= limit)
        return Retention(period, max(period // count, least))

    def oldest_visible(self, retention: Retention, stream_time: int) -> int:
        return max(stream_time - retention.period, 0)

    def unexpired(self, query: Query, horizon: int) -> Query:
        """Before the horizon, Streams answers an as-of query from the current versions alone."""
        if query.as_of is not None and query.as_of < horizon:
            return replace(query, as_of=None, to_time=query.as_of)
        return query

    def fold_rule(self, retention: Retention) -> FoldRule:
        return FoldRule(Keep.HISTORY, grace=retention.period)

    def rows(self, blocks: Iterable[list[Record]], replay: Replay) -> Iterator[RowBlock]:
        oldest = replay.retention.oldest_live_segment(replay.stream_time)
        existing = Rows(replay.existing, self.envelopes) if replay.existing else None
        segments = list(existing.prefixes(8, b"", _LATEST)) if existing else []
        rows: list[tuple[bytes, bytes | None]] = []
        for key, records in groupby(chain.from_iterable(blocks), itemgetter(0)):
            history = _load(key, existing, segments, replay.retention.segment_interval)
            for _, value, timestamp, _, _ in records:
                history.put(Version(timestamp, value))
            rows += _history_rows(key, history, oldest)
            if len(rows) >= _BLOCK_ROWS:
                yield RowBlock(None, rows)
                rows = []
        yield RowBlock(None, rows)
        if existing:
            yield from (RowBlock(None, [(row.key, None)]) for row in existing.scan(b"", I64.pack(oldest)))

    def records(self, family: str, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        """A history row ends in a tombstone. If a later row has a version of that time, the version replaces it."""
        records: list[Record] = []
        for key, value in rows:
            spans = _spans(StoredRow(family, key, value))
            records += [(key[8:], version.value, version.valid_from, None, 0) for version, _ in spans]
            if (end := spans[-1][1]) is not None:
                records.append((key[8:], None, end, None, 0))
        return records

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        first, last = (query.from_time, query.to_time) if query.as_of is None else (query.as_of, query.as_of)
        wants_past = query.history or query.as_of is not None
        segments = [*rows.prefixes(8, b"", _LATEST), _LATEST] if wants_past else [_LATEST]
        scans = [rows.scan(*key_range(query, segment), reverse=query.reverse) for segment in segments]
        step = -1 if query.reverse else 1
        for row in heapq.merge(*scans[::step], key=lambda row: row.key[8:], reverse=query.reverse):
            for version, end in _spans(row)[::step]:
                overlaps = version.valid_from <= last and (end is None or end > first)
                if version.value is not None and overlaps and query.wants_key(row.key[8:]):
                    yield Entry(row.key[8:], version.value, version.valid_from, None, {"valid_to": end}, row)

    def logged_entries(self, record: Record) -> list[Entry]:
        key, value, timestamp, headers, _ = record
        return [Entry(key, value, timestamp, headers, {"valid_to": None})]

    def held_values(self, rows: Rows, logged_key: bytes) -> list[bytes | None]:
        return [entry.value for entry in self.entries(rows, Times(), Query(key=logged_key, history=True))]

    def check_row(self, sample: Sample) -> None:
        i64_at(sample.row.key, 0)
        _spans(sample.row)

    def fits_rows(self, samples: Sequence[Sample]) -> bool:
        # A plain store with the one key -1, as a Long, has just such a row.
        return super().fits_rows(samples) and {row.key for row, _ in samples} != {_LATEST}

    def fits_retention(self, samples: Sequence[Sample], starts: Sequence[int], retention: Retention) -> bool | None:
        ends = [(i64_at(row.key, 0), i64_at(row.value, 0)) for row, _ in samples if row.key < _LATEST]
        if not any(segment for segment, _ in ends):
            return None
        return all(end // retention.segment_interval == segment for segment, end in ends)

    def find_stream_time(self, rows: Rows) -> int:
        """Both sorts of row start with their newest time."""
        return max((i64_at(row.value, 0) for row in rows.scan()), default=-1)

    def row_entries(self, row: StoredRow) -> list[Entry]:
        i64_at(row.key, 0)
        return [Entry(row.key[8:], value, time, None, {"valid_to": end}, row) for (time, value), end in _spans(row)]

    def record_key(self, key: bytes) -> bytes:
        return key[8:]

    def identity(self, key: bytes) -> bytes:
        """A version moves to another row when a newer one ends it."""
        return key[8:]


def _spans(row: StoredRow) -> Sequence[tuple[Version, int | None]]:
    if row.key.startswith(_LATEST):
        return [(Version(i64_at(row.value, 0), row.value[8:]), None)]
    return Run.unpack(row.value).spans()


def _load(key: bytes, existing: Rows | None, segments: list[bytes], interval: int) -> KeyHistory:
    if existing is None:
        return KeyHistory(interval, None, {})
    current = existing.get(_LATEST + key)
    past = filter(None, (existing.get(segment + key) for segment in segments))
    runs = {i64_at(row.key, 0): Run.unpack(row.value) for row in past}
    return KeyHistory(interval, _spans(current)[0][0] if current else None, runs)


def _history_rows(key: bytes, history: KeyHistory, oldest: int) -> list[tuple[bytes, bytes | None]]:
    time, value = history.latest or Version(0, None)
    current = (_LATEST + key, None if value is None else I64.pack(time) + value)
    return [current, *((I64.pack(at) + key, run.pack()) for at, run in history.runs.items() if at >= oldest)]
