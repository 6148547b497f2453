"""RocksDB's MANIFEST, the log of every change to a database's list of table files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from streamctl.formats.binary import Cursor, MalformedError
from streamctl.state.directory import written_at

_BLOCK, _RECORD_HEADER = 32_768, 7
_WHOLE, _LAST = 1, 4
"""Types of a record: it is all of an edit, or ends one."""
_NEXT_FILE_NUMBER, _DELETED_FILE, _NEW_FILE = 3, 6, 103
_NUMBERS = {2: 1, _NEXT_FILE_NUMBER: 1, 4: 1, _DELETED_FILE: 2, 9: 1, 10: 1, 203: 1}
"""The tags that come before the new files of an edit, each with how many numbers follow it."""
_END_OF_FILE, _OLDEST_ANCESTOR_TIME, _CREATION_TIME = 1, 5, 6


def has_torn_manifest(database: Path) -> bool:
    """RocksDB opens a MANIFEST that ends in the middle of a record, and forgets what that record added."""
    data = _read(database)
    end = max((end for _, _, end in _records(data)), default=0)
    return end != len(data) and len(data) % _BLOCK != 0


def last_flush_time(database: Path) -> int:
    """When rows last reached the disk since the database was opened, in nanoseconds; 0 if none did.

    The newest table does not tell, as a compaction can end after the application has written its checkpoint.
    """
    times = [0]
    for tags, number, created_at, _ in _new_tables(database):
        # A compaction deletes tables, and the list that an opening writes has no next number.
        if _NEXT_FILE_NUMBER not in tags or _DELETED_FILE in tags:
            continue
        time = written_at(database / f"{number:06}.sst")
        times.append(created_at * 10**9 if time is None else time)
    return max(times)


def last_table_creation(database: Path) -> int:
    """When the newest table was begun, in nanoseconds; 0 if that is not known. A copy keeps this time."""
    return max((created_at for _, _, created_at, _ in _new_tables(database)), default=0) * 10**9


def oldest_data_time(database: Path) -> int:
    """When the oldest rows were written, in nanoseconds; 0 if that is not known. Compactions and copies keep this."""
    return min(filter(None, (since for _, _, _, since in _new_tables(database))), default=0) * 10**9


def _read(database: Path) -> bytes:
    return (database / (database / "CURRENT").read_text().strip()).read_bytes()


def _records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each record's type, start and end. Records lie in blocks, each behind a checksum, a length and a type."""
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


def _new_tables(database: Path) -> Iterator[tuple[set[int], int, int, int]]:
    """For each new table: the tags before it in its edit, its number, and in seconds its own time and its rows'."""
    for edit in _edits(_read(database)):
        cursor, seen = Cursor(edit), set[int]()
        with suppress(MalformedError):  # Also at the edit's end.
            while (tag := cursor.unsigned_varint()) == _NEW_FILE or tag in _NUMBERS:
                if tag == _NEW_FILE:
                    yield seen, *_new_table(cursor)
                seen.add(tag)
                for _ in range(_NUMBERS.get(tag, 0)):
                    cursor.unsigned_varint()


def _new_table(cursor: Cursor) -> tuple[int, int, int]:
    _, number, _ = (cursor.unsigned_varint() for _ in ("level", "number", "size"))
    _, _ = (cursor.take(cursor.unsigned_varint()) for _ in ("smallest key", "largest key"))
    _, _ = (cursor.unsigned_varint() for _ in ("smallest sequence number", "largest sequence number"))
    fields = {}
    while (tag := cursor.unsigned_varint()) != _END_OF_FILE:
        fields[tag] = cursor.take(cursor.unsigned_varint())
    created_at, since = (Cursor(fields.get(tag, b"\x00")) for tag in (_CREATION_TIME, _OLDEST_ANCESTOR_TIME))
    return number, created_at.unsigned_varint(), since.unsigned_varint()
