"""RocksDB's MANIFEST, the log of every change to a database's list of table files."""

from collections.abc import Iterator
from pathlib import Path

from streamctl.formats.binary import Cursor, MalformedError
from streamctl.state.directory import written_at

_BLOCK, _RECORD_HEADER = 32_768, 7
_WHOLE, _LAST = 1, 4
"""Types of a record: it is all of an edit, or ends one."""
_NEXT_FILE_NUMBER, _NEW_FILE = 3, 103
_NUMBERS = {2, _NEXT_FILE_NUMBER, 4, 9, 10, 203}
"""The tags that come first in an edit, each before one number. Deleted files come next, and then new ones."""
_END_OF_FILE, _CREATION_TIME = 1, 6


def has_torn_manifest(database: Path) -> bool:
    """RocksDB opens a MANIFEST that ends in the middle of a record, and forgets what that record added."""
    data = _read(database)
    end = max((end for _, _, end in _records(data)), default=0)
    return end != len(data) and len(data) % _BLOCK != 0


def last_flush_time(database: Path) -> int:
    """When rows last reached the disk since it was opened, in nanoseconds; 0 if none did.

    The newest table does not tell, as a compaction can end after the application has written its checkpoint.
    """
    times = [0]
    for number, created_at in filter(None, map(_flushed_table, _edits(_read(database)))):
        time = written_at(database / f"{number:06}.sst")
        times.append(created_at * 10**9 if time is None else time)
    return max(times)


def _read(database: Path) -> bytes:
    return (database / (database / "CURRENT").read_text().strip()).read_bytes()


def _records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The type, start and end of each. It is written in blocks, and a header has a checksum, a length and a type."""
    position = 0
    while position + _RECORD_HEADER <= len(data):
        start = position + _RECORD_HEADER
        position = start + int.from_bytes(data[start - 3 : start - 1], "little")
        yield data[start - 1], start, position
        if -position % _BLOCK < _RECORD_HEADER:
            position += -position % _BLOCK


def _edits(data: bytes) -> Iterator[bytes]:
    parts = []
    for kind, start, end in _records(data):
        parts.append(data[start:end])
        if kind in (_WHOLE, _LAST):
            yield b"".join(parts)
            parts = []


def _flushed_table(edit: bytes) -> tuple[int, int] | None:
    """Its number and creation time in seconds. A compaction deletes tables, and the opening list has no next number."""
    cursor, seen = Cursor(edit), set()
    try:
        while (tag := _number(cursor)) in _NUMBERS:
            seen.add(tag)
            _number(cursor)
        if tag != _NEW_FILE or _NEXT_FILE_NUMBER not in seen:
            return None
        _, number, _ = (_number(cursor) for _ in ("level", "number", "size"))
        _, _ = (cursor.take(_number(cursor)) for _ in ("smallest key", "largest key"))
        _, _ = (_number(cursor) for _ in ("smallest sequence number", "largest sequence number"))
        fields = {}
        while (tag := _number(cursor)) != _END_OF_FILE:
            fields[tag] = cursor.take(_number(cursor))
        return number, _number(Cursor(fields.get(_CREATION_TIME, b"\x00")))
    except MalformedError:
        return None


def _number(cursor: Cursor) -> int:
    number = shift = 0
    while (byte := cursor.byte()) & 0x80 and shift < 64:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift
