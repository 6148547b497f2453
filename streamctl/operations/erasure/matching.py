"""Decides whether a stored key is one of the keys to search for, or only contains the same bytes."""

from collections.abc import Iterable, Iterator

from streamctl.errors import UndecidedError
from streamctl.fold.search import prepared
from streamctl.formats.binary import varint
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder, DecodedKey, unwindowed
from streamctl.operations.erasure.findings import Findings
from streamctl.operations.erasure.search_keys import SearchKeys, is_text, quoted
from streamctl.operations.erasure.values import Similar
from streamctl.serdes.wire import possible_bodies

_SHORTEST_DISTINCTIVE = 4
"""Shorter keys turn up in binary keys by chance."""
_CHECK_STORED_KEY = "To check the stored key, run the command again with --key-format hex and its bytes as --key."


class Matcher:
    def __init__(self, search_keys: SearchKeys, decoder: ChangelogKeyDecoder, findings: Findings) -> None:
        self._search_keys, self._decoder, self._findings = search_keys, decoder, findings
        self.patterns = prepared(search_keys.patterns)

    def keys_in(self, *stored: bytes) -> frozenset[bytes]:
        """The search keys in a stored key, given in each of its forms. Near misses are added to the findings."""
        inner = _inner_keys(decoded for each in stored for decoded in self._decoder.possible_decodings(each))
        found = self._search_keys.keys_for(inner)
        for variant in (key for key in inner if key in self._search_keys.variants):
            self._note_variant(variant)
        if not found and self._search_keys.serialized is None:
            self._note_near_misses(stored[0])
        if not found:
            self._note_other_schema_ids(inner)
        return found

    def mentioned_in(self, data: bytes) -> frozenset[bytes]:
        """The search keys that occur anywhere in the bytes, though not as the start of a longer word."""
        found = [each for start, each in self.patterns.find(data) if _ends_word(data, start + len(each), each)]
        return self._search_keys.keys_for(found).union(*(self._search_keys.bodies.get(each, ()) for each in found))

    def _note_other_schema_ids(self, inner: list[bytes]) -> None:
        """The same body under an id that no subject or sample had, or with its id in a header."""
        for stored in inner:
            for key in (key for body in possible_bodies(stored) for key in self._search_keys.bodies.get(body, ())):
                message = (
                    f"{self._findings.place} has the key {quoted(stored)}, which may be {quoted(key)} with a "
                    "different schema id."
                )
                self._findings.add_doubt(UndecidedError(message, _CHECK_STORED_KEY), key)

    def _note_variant(self, variant: bytes) -> None:
        for key in self._search_keys.variants[variant] - self._findings.doubts.keys():
            typed = quoted(key, self._search_keys.serde)
            message = (
                f"{self._findings.place} has the key {quoted(variant)!r}, which may be another spelling of {typed!r}."
            )
            hint = (
                "If both are the same key, give --key as it is stored. If they are different keys, add --key-format "
                "bytes to search for your spelling only."
            )
            self._findings.add_doubt(UndecidedError(message, hint), key)

    def _note_near_misses(self, stored: bytes) -> None:
        inner = _inner_keys(self._decoder.likely_decodings(stored))
        place, texts = self._findings.place, [key for key in inner if key and is_text(key)]
        for text in texts[:1]:
            for key in self._search_keys.keys_for(self._words_of(text)):
                self._findings.similar.setdefault(key, Similar(key, place, text))
        for text in texts:
            for start, key in self.patterns.find(text):
                if text.strip() == key or text[:start].endswith(_length_prefixes(key)):
                    self._note_inside(key, stored)
        decoded = self._decoder.decode(stored)
        for start, key in () if texts else self.patterns.find(stored):
            is_outside_key = decoded is not None and not any(key in each for each in decoded.keys)
            straddles = start < len(key) and any(len(each) == len(key) for each in inner)
            if len(key) >= _SHORTEST_DISTINCTIVE and not (is_outside_key or straddles):
                self._note_inside(key, stored)

    def _note_inside(self, key: bytes, stored: bytes) -> None:
        for typed in self._search_keys.keys_for([key]):
            place = self._findings.place
            message = (
                f"{quoted(typed)} lies inside the key {quoted(stored)} of {place}. The structure of that longer key "
                "is not known, so it may stand for the same key."
            )
            self._findings.add_doubt(UndecidedError(message, _CHECK_STORED_KEY), typed)

    def _words_of(self, text: bytes) -> Iterator[bytes]:
        for start, key in self.patterns.find(text):
            stands_alone = not text[start - 1 : start].isalnum() and _ends_word(text, start + len(key), key)
            if stands_alone and key in self._search_keys.stored_forms:
                yield key


def _inner_keys(decodings: Iterable[DecodedKey]) -> list[bytes]:
    return [bare for decoded in decodings for key in decoded.keys for bare in unwindowed(key)]


def _length_prefixes(key: bytes) -> tuple[bytes, bytes]:
    """The key's length as Avro and as Protobuf write it. It is often printable, so the whole passes for text."""
    size = len(key)
    return varint(size), varint((size >> 1) ^ -(size & 1))


def _ends_word(data: bytes, end: int, key: bytes) -> bool:
    """In binary data, a letter after a key may be the length of the next field."""
    return not (key[-1:].isalnum() and data[end : end + 1].isalnum() and is_text(data))
