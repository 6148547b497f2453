"""Finds the application's key inside a changelog key, to which Streams may have added times and sequence numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.query import Entry

_SHAPES = {
    store_format.shape: store_format for store_format in (FORMATS[kind] for kind in ("key-value", "window", "session"))
}
_DSL_SHAPES = {store_format.shape: store_format for store_format in FORMATS.values() if store_format.name_pattern}
_PLAIN_SHAPES = ("key-value", "versioned", "suppress-buffer")
_FAR_FUTURE = 2**48
_LARGEST_SEQUENCE = 2**27  # Any four bytes of text make a larger number.
_HAS_NO_HASH = 0x80


class DecodedKey(NamedTuple):
    """A changelog key, read as the stores of one shape write it."""

    shape: str
    entry: Entry

    @property
    def keys(self) -> list[bytes]:
        """The application's keys. A foreign-key subscription has two."""
        return [self.entry.key, *(each for each in self.entry.details.values() if isinstance(each, bytes))]


@dataclass(frozen=True)
class ChangelogKeyDecoder:
    """Reads the changelog keys of one store, or the keys of any topic."""

    shape: str | None
    """The store's shape, if its kind is known or the name that the DSL gave it tells."""

    @classmethod
    def of(cls, name: str, kinds: tuple[str, ...]) -> Self:
        shapes = {FORMATS[kind].shape for kind in kinds if kind in FORMATS}
        if len(shapes) != 1:
            shapes = {
                shape
                for shape, store_format in _DSL_SHAPES.items()
                if re.search(f"({store_format.name_pattern})$", name)
            }
        return cls(shapes.pop() if len(shapes) == 1 else None)

    @classmethod
    def of_topic(cls, topic: str, store: StoreLayout | None) -> Self:
        return cls.of(topic.removesuffix("-changelog"), store.possible_kinds if store else ())

    def decode(self, key: bytes) -> DecodedKey | None:
        """None if the store's shape is not known, or the key does not have that shape."""
        return self._read(key, self.shape) if self.shape else None

    def likely_decodings(self, key: bytes) -> Iterator[DecodedKey]:
        """The decodings for checking the key format. They leave out the DSL's shapes, which can match by chance."""
        if decoded := self.decode(key):
            yield decoded
        if decoded is None or decoded.shape not in _DSL_SHAPES:
            yield from self._plausible(key, [shape for shape in _SHAPES if shape != self.shape])

    def possible_decodings(self, key: bytes) -> Iterator[DecodedKey]:
        """A wrong kind must not hide a key, so these include the decodings of every other kind."""
        if decoded := self.decode(key):
            yield decoded
        yield from self._plausible(key, [shape for shape in (*_SHAPES, *_DSL_SHAPES) if shape != self.shape])

    def _plausible(self, key: bytes, shapes: list[str]) -> Iterator[DecodedKey]:
        decodings = filter(None, (self._read(key, shape) for shape in shapes))
        return (each for each in decodings if _is_plausible(each.entry))

    @staticmethod
    def _read(key: bytes, shape: str) -> DecodedKey | None:
        if shape in _PLAIN_SHAPES:
            return DecodedKey(shape, Entry(key, None))
        try:
            return DecodedKey(shape, (_SHAPES | _DSL_SHAPES)[shape].logged_entries((key, None, 0, None, 0))[0])
        except MalformedError:
            return None


def unwindowed(key: bytes) -> Iterator[bytes]:
    """The key, and what it is without the times of a windowed serde, as after toStream() or in suppress()."""
    yield key
    for size in (8, 16):
        if len(key) <= size or int.from_bytes(key[-size:][:8]) >= _FAR_FUTURE:
            return
        yield key[:-size]


def carries_primary_keys(topic: str) -> bool:
    """A foreign-key join sends each subscription under the foreign key, with the primary key in the value."""
    return re.search(r"(-subscription-registration|SUBSCRIPTION-REGISTRATION-[0-9]+)-topic$", topic) is not None


def primary_key_in(subscription: bytes) -> bytes:
    version = subscription[0] if subscription else 0
    rest = subscription[2 if version & _HAS_NO_HASH else 18 :]
    return rest[:-4] if version & ~_HAS_NO_HASH else rest


def _is_plausible(entry: Entry) -> bool:
    numbers = {"timestamp": entry.timestamp, **entry.details}
    return bool(entry.key) and all(
        0 <= number < (_LARGEST_SEQUENCE if name == "sequence" else _FAR_FUTURE)
        for name, number in numbers.items()
        if isinstance(number, int)
    )
