"""RocksDB's MANIFEST, the log of every change to a database's list of table files."""

import re
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import google_crc32c

from streamctl.formats.binary import Cursor, MalformedError, unsigned_varint
from streamctl.state.directory import written_at
from streamctl.state.failures import damaged
from streamctl.state.tuning import BYTEWISE
from streamctl.textfile import read_or_refuse

_LARGEST = 2 << 30
"""By default RocksDB starts a new MANIFEST at half of this size."""
_LARGEST_CURRENT = 1 << 10
_BLOCK, _RECORD_HEADER = 32_768, 7
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
"""Types of a record, by the part of an edit that it holds."""
_CHECKSUM_MASK = 0xA282EAD8
COMPARATOR, LOG_NUMBER, NEXT_FILE_NUMBER, LAST_SEQUENCE, DELETED_FILE, NEW_FILE = 1, 2, 3, 4, 6, 103
FAMILY, NEW_FAMILY, LAST_FAMILY = 200, 201, 203
NUMBERS = {LOG_NUMBER: 1, NEXT_FILE_NUMBER: 1, LAST_SEQUENCE: 1, DELETED_FILE: 2, 9: 1, 10: 1, LAST_FAMILY: 1}
"""The tags that come before the new files of an edit, each with how many numbers follow it."""
_END_OF_FILE, _OLDEST_ANCESTOR_TIME, _CREATION_TIME = 1, 5, 6
_PUT = (1).to_bytes(8, "little")
"""Follows a key: its sequence number, 0, and its type."""


class ListedFile(NamedTuple):
    number: int
    level: int
    size: int
    first_key: bytes
    last_key: bytes


def encode_manifest(families: Mapping[str, Sequence[ListedFile]], next_number: int) -> bytes:
    """Of a database whose rows are all puts of sequence number 0. The default family comes first."""
    edits = []
    counters = encode_fields(LOG_NUMBER, 0, NEXT_FILE_NUMBER, next_number, LAST_SEQUENCE, 0)
    for family, (name, files) in enumerate(families.items()):
        own = encode_fields(FAMILY, family) if family else b""
        addition = encode_fields(NEW_FAMILY, name.encode()) if family else b""
        edits.append(encode_fields(COMPARATOR, BYTEWISE.encode()) + own + addition)
        listed = map(encode_file, files)
        edits.append(counters + encode_fields(LAST_FAMILY, len(families) - 1) + b"".join(listed) + own)
    return in_records(edits)


def encode_file(file: ListedFile) -> bytes:
    """The part of an edit that adds a table file, whose rows are all puts of sequence number 0."""
    now, keys = unsigned_varint(int(time.time())), (file.first_key + _PUT, file.last_key + _PUT)
    times = encode_fields(_OLDEST_ANCESTOR_TIME, now, _CREATION_TIME, now, _END_OF_FILE)
    return encode_fields(NEW_FILE, file.level, file.number, file.size, *keys, 0, 0) + times


def has_torn_manifest(database: Path) -> bool:
    """RocksDB opens a MANIFEST that ends in the middle of a record, and forgets what that record added."""
    data = read_manifest(database)
    end = max((end for _, _, end in _records(data)), default=0)
    return end != len(data) and len(data) % _BLOCK != 0


def last_flush_time(database: Path) -> int:
    """When rows last reached the disk since the database was opened, in nanoseconds; 0 if none did.

    The newest table does not tell, as a compaction can end after the application has written its checkpoint.
    """
    times = [0]
    for tags, number, created_at, _ in _new_tables(database):
        # A compaction deletes tables, and the list that an opening writes has no next number.
        if NEXT_FILE_NUMBER not in tags or DELETED_FILE in tags:
            continue
        written = written_at(database / f"{number:06}.sst")
        times.append(created_at * 10**9 if written is None else written)
    return max(times)


def last_table_creation(database: Path) -> int:
    """When the newest table was begun, in nanoseconds; 0 if that is not known. A copy keeps this time."""
    return max((created_at for _, _, created_at, _ in _new_tables(database)), default=0) * 10**9


def oldest_data_time(database: Path) -> int:
    """When the oldest rows were written, in nanoseconds; 0 if that is not known. Compactions and copies keep this."""
    return min(filter(None, (since for _, _, _, since in _new_tables(database))), default=0) * 10**9


def encode_fields(*fields: int | bytes) -> bytes:
    return b"".join(
        unsigned_varint(each) if isinstance(each, int) else unsigned_varint(len(each)) + each for each in fields
    )


def in_records(edits: Sequence[bytes]) -> bytes:
    data = bytearray()
    for edit in edits:
        rest, is_first = edit, True
        while rest or is_first:  # RocksDB writes empty edits too.
            if (room := _BLOCK - len(data) % _BLOCK - _RECORD_HEADER) < 0:
                data += bytes(room + _RECORD_HEADER)
                continue
            part, rest = rest[:room], rest[room:]
            typed = bytes([(_FIRST if rest else _WHOLE) if is_first else (_MIDDLE if rest else _LAST)]) + part
            checksum = google_crc32c.value(typed)
            data += struct.pack("<IH", ((checksum >> 15 | checksum << 17) + _CHECKSUM_MASK) % 2**32, len(part)) + typed
            is_first = False
    return bytes(data)


def read_manifest(database: Path, largest: int = _LARGEST) -> bytes:
    name = read_or_refuse(database / "CURRENT", _LARGEST_CURRENT).strip()
    if not re.fullmatch(rb"MANIFEST-[0-9]{1,20}", name):
        raise damaged(database, "its file CURRENT does not name a MANIFEST.")
    return read_or_refuse(database / name.decode(), largest)


def _records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each record's type, start and end. Records lie in blocks, each behind a checksum, a length and a type."""
    position = 0
    while position + _RECORD_HEADER <= len(data):
        start = position + _RECORD_HEADER
        position = start + int.from_bytes(data[start - 3 : start - 1], "little")
        yield data[start - 1], start, position
        if -position % _BLOCK < _RECORD_HEADER:
            position += -position % _BLOCK


def split_edits(data: bytes) -> Iterator[bytes]:
    parts = []
    for kind, start, end in _records(data):
        parts.append(data[start:end])
        if kind in (_WHOLE, _LAST):
            yield b"".join(parts)
            parts = []


def _new_tables(database: Path) -> Iterator[tuple[set[int], int, int, int]]:
    """For each new table: the tags before it in its edit, its number, and in seconds its own time and its rows'."""
    for edit in split_edits(read_manifest(database)):
        cursor, seen = Cursor(edit), set[int]()
        with suppress(MalformedError):  # Also at the edit's end.
            while (tag := cursor.unsigned_varint()) == NEW_FILE or tag in NUMBERS:
                if tag == NEW_FILE:
                    yield seen, *read_new_table(cursor)
                seen.add(tag)
                for _ in range(NUMBERS.get(tag, 0)):
                    cursor.unsigned_varint()


def read_new_table(cursor: Cursor) -> tuple[int, int, int]:
    _, number, _ = (cursor.unsigned_varint() for _ in ("level", "number", "size"))
    _, _ = (cursor.take(cursor.unsigned_varint()) for _ in ("smallest key", "largest key"))
    _, _ = (cursor.unsigned_varint() for _ in ("smallest sequence number", "largest sequence number"))
    fields = {}
    while (tag := cursor.unsigned_varint()) != _END_OF_FILE:
        fields[tag] = cursor.take(cursor.unsigned_varint())
    created_at, since = (Cursor(fields.get(tag, b"\x00")) for tag in (_CREATION_TIME, _OLDEST_ANCESTOR_TIME))
    return number, created_at.unsigned_varint(), since.unsigned_varint()
