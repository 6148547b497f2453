"""The window and session stores of emit-on-close aggregations.

Their changelogs are ordinary. On disk the time moves to the front of the key, behind a 00 byte.
An index row, where there is one, is 01 and the changelog key, with an empty value.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from streamctl.formats.base import Sample
from streamctl.formats.binary import I64, MalformedError, after_prefix
from streamctl.formats.segmented import Segmented
from streamctl.formats.session import Session
from streamctl.formats.table import Rows, Times
from streamctl.formats.window import Window
from streamctl.model.query import Query, StoredRow
from streamctl.model.retention import Retention
from streamctl.model.version import KafkaVersion

_BASE, _INDEX = b"\x00", b"\x01"


class TimeOrdered(Segmented):
    moved_size: ClassVar[int]
    """How many bytes of the tail move to the front."""
    indexed: ClassVar[bool] = True
    rows_come_sorted = False
    since = KafkaVersion(3, 3)

    def base_key(self, logged_key: bytes) -> bytes:
        key, tail = self.split(logged_key)
        return _BASE + tail[: self.moved_size] + key + tail[self.moved_size :]

    def logged_key(self, stored_key: bytes) -> bytes:
        if len(stored_key) <= self.tail_size or stored_key[:1] not in (_BASE, _INDEX):
            raise MalformedError("the key is neither a base key nor an index key")
        if stored_key.startswith(_INDEX):
            return stored_key[1:]
        key_start, key_end = 1 + self.moved_size, len(stored_key) - (self.tail_size - self.moved_size)
        return stored_key[key_start:key_end] + stored_key[1:key_start] + stored_key[key_end:]

    def held_values(self, rows: Rows, logged_key: bytes) -> list[bytes | None]:
        return [rows.unwrap(row).value] if (row := rows.get(self.base_key(logged_key))) else []

    def indexed_key(self, key: bytes) -> bytes | None:
        is_index = self.indexed and key.startswith(_INDEX) and len(key) > self.tail_size
        return self.base_key(key[1:]) if is_index else None

    def arrange(self, rows: list[tuple[bytes, bytes | None]]) -> list[tuple[bytes, bytes | None]]:
        arranged = [(self.base_key(key), value) for key, value in rows]
        if self.indexed:
            arranged += [(_INDEX + key, None if value is None else b"") for key, value in rows]
        return arranged

    def candidates(self, rows: Rows, times: Times, query: Query, lead: bytes = b"") -> Iterator[StoredRow]:
        lower, upper = _BASE + I64.pack(times.first), after_prefix(_BASE + I64.pack(times.last))
        if query.key is None:
            return rows.scan(lower, upper, reverse=query.reverse)
        if self._has_whole_index(rows):
            # A running application leaves the index row behind when it deletes a base row.
            index = super().candidates(rows, times, query, _INDEX)
            return filter(None, (rows.get(self.base_key(row.key[1:])) for row in index))
        starts = rows.prefixes(1 + self.moved_size, lower, upper, reverse=query.reverse)
        # Aggregations keep no duplicates, so a window's sequence number is always 0.
        ending = query.key + bytes(self.tail_size - self.moved_size)
        return filter(None, (rows.get(start + ending) for start in starts))

    def _has_whole_index(self, rows: Rows) -> bool:
        """Rows from before an upgrade to the headers format may have none."""
        return self.indexed and not rows.is_mixed and next(rows.scan(_INDEX), None) is not None

    def check_row(self, sample: Sample) -> None:
        if not sample.row.key.startswith(_INDEX):
            super().check_row(sample)
        elif self.indexed and not sample.row.value:
            self.check_key(sample.row.key[1:], sample.times)
        else:
            raise MalformedError("the row has an index key, but is not a valid index row for this kind of store")

    def fits_rows(self, samples: Sequence[Sample]) -> bool:
        written = [row for row, _ in samples if row.family == self.envelope.family]
        lacks_index = self.indexed and written and not any(row.key.startswith(_INDEX) for row in written)
        return super().fits_rows(samples) and not lacks_index


class TimeOrderedWindow(TimeOrdered, Window):
    """Sliding windows, and any window in the headers format."""

    moved_size = 8

    def oldest_visible(self, retention: Retention, stream_time: int) -> int:
        """One millisecond further back than in the other stores, so that a window can still be emitted."""
        return max(stream_time - retention.period, 0)


class UnindexedTimeOrderedWindow(TimeOrderedWindow):
    """Tumbling and hopping windows."""

    indexed = False


class TimeOrderedSession(TimeOrdered, Session):
    moved_size = 16
