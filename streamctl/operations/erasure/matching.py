"""Tells a stored key that is the one sought from one that merely contains its bytes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from streamctl.errors import StreamctlError, UndecidedError
from streamctl.fold.search import prepared
from streamctl.formats.binary import varint
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder, Reading, unwindowed
from streamctl.operations.erasure.key_format import KeyFormatCheck
from streamctl.operations.erasure.search_keys import SearchKeys, is_text, quoted
from streamctl.operations.erasure.values import (
    Doubt,
    KeyLocation,
    OccurrenceCount,
    OccurrenceKind,
    SearchedPlace,
    Similar,
)
from streamctl.serdes.wire import possible_bodies

_TELLING = 4
"""Fewer bytes than these turn up in binary keys by chance."""


@dataclass
class Findings:
    """Of one partition, store or file."""

    searched: SearchedPlace
    tallies: dict[tuple[bytes, OccurrenceKind], OccurrenceCount] = field(default_factory=dict)
    doubts: dict[bytes | None, Doubt] = field(default_factory=dict)
    """The first for each key, and under None that for all."""
    similar: dict[bytes, Similar] = field(default_factory=dict)
    fit: KeyFormatCheck = field(default_factory=KeyFormatCheck)

    @property
    def place(self) -> KeyLocation:
        return self.searched.place

    def note(self, keys: Iterable[bytes], sort: OccurrenceKind, offset: int | None = None) -> None:
        for key in keys:
            tally = self.tallies.setdefault((key, sort), OccurrenceCount(0, offset, offset))
            tally.count += 1
            if offset is not None:
                tally.first_offset = min(offset, tally.first_offset or 0)
                tally.last_offset = max(offset, tally.last_offset or 0)

    def extend(self, later: "Findings") -> None:
        """With those of the offsets that follow, in the same partition."""
        for name, tally in later.tallies.items():
            own = self.tallies.setdefault(name, OccurrenceCount(0, tally.first_offset))
            own.count, own.last_offset = own.count + tally.count, tally.last_offset
        self.doubts, self.similar = later.doubts | self.doubts, later.similar | self.similar
        self.fit.merge(later.fit)
        before, after = self.searched, later.searched
        records, skipped = (before.records or 0) + (after.records or 0), before.skipped + after.skipped
        self.searched = before._replace(records=records, end=after.end, skipped=skipped)

    def doubt(self, error: StreamctlError, key: bytes | None = None) -> None:
        self.doubts.setdefault(key, Doubt(error, None if key is None else frozenset([key])))


class Matcher:
    def __init__(self, sought: SearchKeys, frames: ChangelogKeyDecoder, findings: Findings) -> None:
        self._sought, self._frames, self._findings = sought, frames, findings
        self.needles = prepared(sought.needles)

    def keys_in(self, *stored: bytes) -> frozenset[bytes]:
        """The sought keys that a stored key is about, in any of its forms. Near misses go to the findings."""
        inner = _inner_keys(reading for store_format in stored for reading in self._frames.possible(store_format))
        found = self._sought.among(inner)
        for variant in (key for key in inner if key in self._sought.variants):
            self._note_variant(variant)
        if not found and self._sought.store_formats is None:
            self._note_near_misses(stored[0])
        if not found:
            self._note_other_frames(inner)
        return found

    def mentioned_in(self, data: bytes) -> frozenset[bytes]:
        """The sought keys that stand anywhere in the bytes, though not as the start of a longer word."""
        found = [each for start, each in self.needles.find(data) if _ends_word(data, start + len(each), each)]
        return self._sought.among(found).union(*(self._sought.bodies.get(each, ()) for each in found))

    def _note_other_frames(self, inner: list[bytes]) -> None:
        """The same body under an id that no subject or sample had, or with its id in a header."""
        for stored in inner:
            for key in (key for body in possible_bodies(stored) for key in self._sought.bodies.get(body, ())):
                message = f"{self._findings.place} has the key {quoted(stored)}, which may be {quoted(key)}."
                self._findings.doubt(UndecidedError(message, "Check that key, with --key-format hex."), key)

    def _note_variant(self, variant: bytes) -> None:
        for key in self._sought.variants[variant] - self._findings.doubts.keys():
            typed = quoted(key, self._sought.serde)
            message = f"{self._findings.place} has the key {quoted(variant)!r}, which may be what {typed!r} means."
            hint = "Write the key as it is stored. If that is another key, give this one with --key-format bytes."
            self._findings.doubt(UndecidedError(message, hint), key)

    def _note_near_misses(self, stored: bytes) -> None:
        inner = _inner_keys(self._frames.likely(stored))
        place, texts = self._findings.place, [key for key in inner if key and is_text(key)]
        for text in texts[:1]:
            for key in self._words_of(text):
                self._findings.similar.setdefault(key, Similar(key, place, text))
        for text in texts:
            for start, key in self.needles.find(text):
                if text.strip() == key or text[:start].endswith(_length_prefixes(key)):
                    self._note_inside(key, stored)
        settled = self._frames.settled(stored)
        for start, key in () if texts else self.needles.find(stored):
            is_in_frame = settled is not None and not any(key in each for each in settled.keys)
            straddles = start < len(key) and any(len(each) == len(key) for each in inner)
            if len(key) >= _TELLING and not (is_in_frame or straddles):
                self._note_inside(key, stored)

    def _note_inside(self, key: bytes, stored: bytes) -> None:
        if key in self._sought.wanted:
            place = self._findings.place
            message = f"{quoted(key)} lies inside the key {quoted(stored)} of {place}, whose layout is not known."
            self._findings.doubt(UndecidedError(message, "Check that whole key, with --key-format hex."), key)

    def _words_of(self, text: bytes) -> Iterator[bytes]:
        for start, key in self.needles.find(text):
            stands_alone = not text[start - 1 : start].isalnum() and _ends_word(text, start + len(key), key)
            if stands_alone and key in self._sought.wanted:
                yield key


def _inner_keys(readings: Iterable[Reading]) -> list[bytes]:
    return [bare for reading in readings for key in reading.keys for bare in unwindowed(key)]


def _length_prefixes(key: bytes) -> tuple[bytes, bytes]:
    """As Avro and as Protobuf write them. Many are printable, so that the whole passes for text."""
    size = len(key)
    return varint(size), varint((size >> 1) ^ -(size & 1))


def _ends_word(data: bytes, end: int, key: bytes) -> bool:
    """In binary data, a letter after a key may be the length of the next field."""
    return not (key[-1:].isalnum() and data[end : end + 1].isalnum() and is_text(data))
