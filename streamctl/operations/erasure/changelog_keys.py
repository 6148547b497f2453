"""What Streams puts around an application's key, and how to take it off when the kind of store is not sure."""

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
_NAMED = {store_format.shape: store_format for store_format in FORMATS.values() if store_format.name_pattern}
_PLAIN_SHAPES = ("key-value", "versioned", "suppress-buffer")
_FAR_FUTURE = 2**48
_LARGEST_SEQUENCE = 2**27  # Any four bytes of text are more.
_HAS_NO_HASH = 0x80


class Reading(NamedTuple):
    shape: str
    entry: Entry

    @property
    def keys(self) -> list[bytes]:
        """A subscription has two."""
        return [self.entry.key, *(each for each in self.entry.details.values() if isinstance(each, bytes))]


@dataclass(frozen=True)
class ChangelogKeyDecoder:
    """Reads the changelog keys of one store, or the keys of any topic."""

    shape: str | None
    """That of the store, if the evidence or a name of the DSL's settles it."""

    @classmethod
    def of(cls, name: str, kinds: tuple[str, ...]) -> Self:
        shapes = {FORMATS[kind].shape for kind in kinds if kind in FORMATS}
        if len(shapes) != 1:
            shapes = {
                shape for shape, store_format in _NAMED.items() if re.search(f"({store_format.name_pattern})$", name)
            }
        return cls(shapes.pop() if len(shapes) == 1 else None)

    @classmethod
    def of_topic(cls, topic: str, store: StoreLayout | None) -> Self:
        return cls.of(topic.removesuffix("-changelog"), store.possible_kinds if store else ())

    def settled(self, key: bytes) -> Reading | None:
        return self._read(key, self.shape) if self.shape else None

    def likely(self, key: bytes) -> Iterator[Reading]:
        """The readings by which to judge the format of the keys. Binary keys can pass for the DSL's own by chance."""
        if reading := self.settled(key):
            yield reading
        if reading is None or reading.shape not in _NAMED:
            yield from self._plausible(key, [shape for shape in _SHAPES if shape != self.shape])

    def possible(self, key: bytes) -> Iterator[Reading]:
        """A wrong kind must not hide a key, so these include the readings of every other kind."""
        if reading := self.settled(key):
            yield reading
        yield from self._plausible(key, [shape for shape in (*_SHAPES, *_NAMED) if shape != self.shape])

    def _plausible(self, key: bytes, shapes: list[str]) -> Iterator[Reading]:
        readings = filter(None, (self._read(key, shape) for shape in shapes))
        return (each for each in readings if _is_plausible(each.entry))

    @staticmethod
    def _read(key: bytes, shape: str) -> Reading | None:
        if shape in _PLAIN_SHAPES:
            return Reading(shape, Entry(key, None))
        try:
            return Reading(shape, (_SHAPES | _NAMED)[shape].logged_entries((key, None, 0, None, 0))[0])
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
