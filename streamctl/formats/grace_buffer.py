"""The buffer in which a stream-table join holds records for its grace period.

Streams' own restore takes the changelog key for an ordinary window key and rearranges it, although it
is already in the store's form. It never emits the rows that result, so their records are lost.
We write the rows that the running application had, and can read both sorts.
"""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from streamctl.formats.base import Detail, Replay, RowBlock, Sample, StoreFormat
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.formats.buffer_value import read_buffered
from streamctl.formats.table import Rows, Times
from streamctl.model.folding import RowRule
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.topics import Record
from streamctl.model.version import KafkaVersion

_LOGGED_PADDING = 8


class GraceBuffer(StoreFormat):
    """The key is 00, the record's time, its key and a sequence number. All rows are in segment 0."""

    shape = "grace-buffer"
    name_pattern = r".+-Buffer"
    details: ClassVar = {"sequence": Detail.PLAIN}
    segmented = True
    has_time = True
    manages_offsets = False
    restore_alters_rows = True
    since = KafkaVersion(3, 6)

    def rows(self, blocks: Iterable[list[Record]], replay: Replay) -> Iterator[RowBlock]:
        for block in blocks:
            yield RowBlock(0, [(key, value and value[:-_LOGGED_PADDING]) for key, value, _, _, _ in block])

    def row_rule(self, replay: Replay) -> RowRule:
        return RowRule(has_timestamp=False, has_headers=False, only_segment=0, padding=_LOGGED_PADDING)

    def records(self, family: str, rows: list[tuple[bytes, bytes]], time: int) -> list[Record]:
        written = (self.as_written(key, value) for key, value in rows)
        return [(key, value + bytes(_LOGGED_PADDING), time, None, 0) for key, value in written]

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        # Rearranged rows sort anywhere, so no range is sure to hold an answer.
        for row in rows.scan(reverse=query.reverse):
            entry = _decode_row(row)
            if query.wants_key(entry.key) and query.from_time <= (entry.timestamp or 0) <= query.to_time:
                yield entry

    def logged_entries(self, record: Record) -> list[Entry]:
        key, value, _, _, _ = record
        entry = _decode_key(key)
        if value is not None:
            entry.value, _, entry.headers = read_buffered(Cursor(value))
        return [entry]

    def held_values(self, rows: Rows, logged_key: bytes) -> list[bytes | None]:
        rearranged = b"\x00" + logged_key[-12:-4] + logged_key[:-12] + logged_key[-4:]
        found = filter(None, map(rows.get, (logged_key, rearranged)))
        return [self.as_written(row.key, row.value)[1] + bytes(_LOGGED_PADDING) for row in found]

    def check_row(self, sample: Sample) -> None:
        if sample.times.first:
            raise MalformedError("the row is not in segment 0, the only one that a join buffer has")
        _decode_row(sample.row)

    def row_entries(self, row: StoredRow) -> list[Entry]:
        return [_decode_row(row)]

    def record_key(self, key: bytes) -> bytes:
        """Of a row as it was written."""
        return _decode_key(key).key

    def as_written(self, key: bytes, value: bytes) -> tuple[bytes, bytes]:
        cursor = Cursor(value)
        try:
            read_buffered(cursor)
        except MalformedError:
            return key, value
        if cursor.rest() != bytes(_LOGGED_PADDING):
            return key, value
        return _logged_key(key), value[:-_LOGGED_PADDING]


def _logged_key(rearranged: bytes) -> bytes:
    return rearranged[9:-4] + rearranged[1:9] + rearranged[-4:]


def _decode_row(row: StoredRow) -> Entry:
    cursor = Cursor(row.value)
    buffered = read_buffered(cursor)
    was_rearranged = len(cursor.rest()) == _LOGGED_PADDING
    entry = _decode_key(_logged_key(row.key) if was_rearranged else row.key)
    entry.value, entry.headers, entry.stored = buffered.value, buffered.headers, row
    return entry


def _decode_key(key: bytes) -> Entry:
    cursor = Cursor(key)
    if cursor.byte() != 0:
        raise MalformedError("the key does not start with 00")
    timestamp = cursor.i64()
    return Entry(cursor.take(len(key) - 13), None, timestamp, details={"sequence": cursor.i32()})
