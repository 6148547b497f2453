"""A MANIFEST read whole, so that it can be changed and written again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from streamctl.errors import DamagedError
from streamctl.formats.binary import Cursor, MalformedError
from streamctl.state.manifest import (
    COMPARATOR,
    DELETED_FILE,
    FAMILY,
    LAST_FAMILY,
    LAST_SEQUENCE,
    LOG_NUMBER,
    NEW_FAMILY,
    NEW_FILE,
    NEXT_FILE_NUMBER,
    NUMBERS,
    ListedFile,
    encode_fields,
    encode_file,
    in_records,
    read_manifest,
    read_new_table,
    split_edits,
)
from streamctl.state.tuning import BYTEWISE

_LARGEST = 64 << 20
_DROPPED_FAMILY, _IN_ATOMIC_GROUP, _DATABASE_ID, _KEEPS_TIMESTAMPS = 202, 300, 8193, 8201
_DELETED_LOGS = 8200
"""It needs no keeping: it cancels edits that add write-ahead logs, and a MANIFEST with those is not read."""
_SETTINGS = (COMPARATOR, _KEEPS_TIMESTAMPS)
_COUNTERS = NUMBERS.keys() - {LOG_NUMBER, DELETED_FILE}


@dataclass
class Family:
    name: bytes
    settings: dict[int, bytes] = field(default_factory=dict)
    """By their tags."""
    log_number: int = 0
    files: dict[int, bytes] = field(default_factory=dict)
    """By number, each as the edit that added it has it."""


class _Edit(NamedTuple):
    numbers: dict[int, int]
    texts: dict[int, bytes]
    """Both by their tags."""
    added: dict[int, bytes]
    deleted: list[int]


@dataclass
class Manifest:
    """What all the edits of a MANIFEST add up to."""

    families: dict[int, Family] = field(default_factory=lambda: {0: Family(b"default")})
    counters: dict[int, int] = field(default_factory=dict)
    """By their tags. None of them ever falls."""
    database_id: bytes | None = None

    @classmethod
    def read(cls, database: Path) -> Self | None:
        """None unless every record is whole, every edit is understood, and the file is not too large."""
        manifest, awaited = cls(), 0
        try:
            edits = list(split_edits(data := read_manifest(database, _LARGEST)))
            for edit in map(_parse, edits):
                manifest._apply(edit)
                awaited = edit.numbers.get(_IN_ATOMIC_GROUP, 0)
        except (DamagedError, MalformedError, KeyError):
            return None
        is_whole = not awaited and manifest.counters.keys() >= {NEXT_FILE_NUMBER, LAST_SEQUENCE}
        return manifest if is_whole and in_records(edits) == data else None

    def new_number(self, above: int = 0) -> int:
        number = max(self.counters[NEXT_FILE_NUMBER], above) + 1
        self.counters[NEXT_FILE_NUMBER] = number + 1
        return number

    def add_family(self, name: bytes, files: Sequence[ListedFile]) -> None:
        self.counters[LAST_FAMILY] = number = self.counters[LAST_FAMILY] + 1
        listed = {each.number: encode_file(each) for each in files}
        self.families[number] = Family(name, {COMPARATOR: BYTEWISE.encode()}, files=listed)

    def encode(self) -> bytes:
        """As RocksDB starts a new MANIFEST when it opens a database: the lists of files have no next number."""
        edits = [] if self.database_id is None else [encode_fields(_DATABASE_ID, self.database_id)]
        for number, family in self.families.items():
            own = encode_fields(FAMILY, number) if number else b""
            addition = encode_fields(NEW_FAMILY, family.name) if number else b""
            edits.append(_tagged(family.settings) + own + addition)
            edits.append(encode_fields(LOG_NUMBER, family.log_number) + b"".join(family.files.values()) + own)
        return in_records([*edits, _tagged(self.counters)])

    def _apply(self, edit: _Edit) -> None:
        number = edit.numbers.get(FAMILY, 0)
        for tag in _COUNTERS & edit.numbers.keys():
            self.counters[tag] = max(self.counters.get(tag, 0), edit.numbers[tag])
        self.counters[LAST_FAMILY] = max(self.counters.get(LAST_FAMILY, 0), number)
        self.database_id = edit.texts.get(_DATABASE_ID, self.database_id)
        if NEW_FAMILY in edit.texts:
            self.families[number] = Family(edit.texts[NEW_FAMILY])
        family = self.families.pop(number) if _DROPPED_FAMILY in edit.texts else self.families[number]
        for file in edit.deleted:
            del family.files[file]
        family.files |= edit.added
        family.settings |= {tag: edit.texts[tag] for tag in _SETTINGS if tag in edit.texts}
        family.log_number = max(family.log_number, edit.numbers.get(LOG_NUMBER, 0))


def _parse(data: bytes) -> _Edit:
    cursor, edit = Cursor(data), _Edit({}, {}, {}, [])
    while (start := len(data) - cursor.left) < len(data):
        if (tag := cursor.unsigned_varint()) == NEW_FILE:
            number, _, _ = read_new_table(cursor)
            edit.added[number] = data[start : len(data) - cursor.left]
        elif tag == DELETED_FILE:
            _, number = (cursor.unsigned_varint() for _ in ("level", "number"))
            edit.deleted.append(number)
        elif tag in NUMBERS or tag in (FAMILY, _IN_ATOMIC_GROUP):
            edit.numbers[tag] = cursor.unsigned_varint()
        elif tag in (*_SETTINGS, NEW_FAMILY, _DATABASE_ID, _DELETED_LOGS):
            edit.texts[tag] = cursor.take(cursor.unsigned_varint())
        elif tag == _DROPPED_FAMILY:
            edit.texts[tag] = b""
        else:
            raise MalformedError(f"an edit has the unknown tag {tag}")
    return edit


def _tagged(values: Mapping[int, int | bytes]) -> bytes:
    return b"".join(encode_fields(tag, values[tag]) for tag in sorted(values))
