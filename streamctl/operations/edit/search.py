"""Reads a changelog for what an edit needs: the records of some keys, and a sample of the others."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from streamctl.formats.base import StoreFormat
from streamctl.formats.segmented import Segmented
from streamctl.log.scan import committed_chunks
from streamctl.model.topics import Chunk, LogSource, Record, Span
from streamctl.serdes.builtin import KEY_ID_HEADER, header_named

_SAMPLE = 200
_SHORT = 50_000
_FRAME_SIZE = 5
"""A zero and a schema id."""
_MOST_FRAMES = 1_000


@dataclass
class KeyRecords:
    """What one partition still has of one key."""

    current: Record
    earlier: Record | None = None
    """The record that a revert goes back to."""
    is_reverted: bool = False
    """The current record brings back the one before `earlier`, as a revert writes it."""


@dataclass
class PartitionSearch:
    keys: dict[bytes, KeyRecords] = field(default_factory=dict)
    sample: dict[bytes, Record] = field(default_factory=dict)
    """The last records that have values, by key."""
    newest_timestamp: int | None = None
    newest_window: int | None = None
    """The largest time in a key, which is the stream time of a window or session store."""


def search(
    source: LogSource, span: Span, store_format: StoreFormat, wanted: Mapping[bytes, int | None]
) -> PartitionSearch:
    """`wanted` has changelog keys, each with the last offset to revert to, or None for the previous value."""
    found = PartitionSearch()
    for records, _ in _chunks(source, span):
        if not records:
            continue
        for record in [each for each in records if each[0] in wanted]:
            _note(found.keys, record, wanted[record[0]], by_time=store_format.has_versions)
        latest = {each[0]: each for each in records[-_SAMPLE:] if each[1] is not None}
        found.sample = dict(list((found.sample | latest).items())[-_SAMPLE:])
        found.newest_timestamp = max(found.newest_timestamp or 0, max(map(itemgetter(2), records)))
        if isinstance(store_format, Segmented):
            found.newest_window = max(found.newest_window or 0, *(store_format.time_of(each[0]) for each in records))
    return found


def _chunks(source: LogSource, span: Span) -> Iterator[Chunk]:
    """A consumer parses faster, but takes a while to start."""
    return source.read(span, headers=True) if span.length > _SHORT else committed_chunks(source.raw(span), span)


def _note(keys: dict[bytes, KeyRecords], record: Record, until: int | None, *, by_time: bool) -> None:
    known = keys.setdefault(record[0], KeyRecords(record))
    if by_time and record[2] < known.current[2]:
        return  # A version that came late is only history.
    if until is None and record[1] != known.current[1]:
        before = known.earlier
        known.is_reverted = before is not None and before[1] == record[1] and (by_time or before[2] == record[2])
        known.earlier = known.current
    if until is not None and record[4] <= until:
        known.earlier = record
    known.current = record


def one_record_for_each_schema(source: LogSource, spans: Collection[Span]) -> list[Record]:
    """A key's bytes start with the id of the schema that wrote it, and every version of the schema may be in use."""
    found: dict[tuple[bytes, bytes | None], Record] = {}
    for span in spans:
        for records, _ in _chunks(source, span):
            found |= {(each[0][:_FRAME_SIZE], header_named(each[3], KEY_ID_HEADER)): each for each in records}
            if len(found) > _MOST_FRAMES:  # These keys have no schema id.
                return list(found.values())
    return list(found.values())
