"""Key-value stores: the changelog's key is the row's key."""

from collections.abc import Iterable, Iterator

from streamctl.formats.base import Replay, RowBlock, Sample, StoreFormat
from streamctl.formats.table import Rows, Times, key_range
from streamctl.model.folding import RowRule
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.topics import Record


class KeyValue(StoreFormat):
    shape = "key-value"

    def rows(self, blocks: Iterable[list[Record]], replay: Replay) -> Iterator[RowBlock]:
        return (RowBlock(None, rows) for rows in self.envelope.rows(blocks))

    def row_rule(self, replay: Replay) -> RowRule:
        return RowRule(self.envelope.has_timestamp, self.envelope.has_headers)

    def entries(self, rows: Rows, times: Times, query: Query) -> Iterator[Entry]:
        if query.key is None:
            found = rows.scan(*key_range(query), reverse=query.reverse)
        else:
            found = filter(None, [rows.get(query.key)])
        return (entry for row in found for entry in self.decode(rows.unwrap(row)) if query.wants_key(entry.key))

    def logged_entries(self, record: Record) -> list[Entry]:
        key, value, timestamp, headers, _ = record
        return self.decode(Entry(key, value, timestamp, headers))

    def check_row(self, sample: Sample) -> None:
        self.decode(self.unwrap(sample.row))

    def row_entries(self, row: StoredRow) -> list[Entry]:
        return self.decode(self.unwrap(row))

    def decode(self, entry: Entry) -> list[Entry]:
        """For the stores of the DSL that pack several things into a key or a value."""
        return [entry]
