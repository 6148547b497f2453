"""Turns the keys that the user gives, as flags or in a file, into the bytes to search for."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from streamctl.errors import UsageError
from streamctl.serdes.builtin import AUTO, SERDES, Serde, serde_named
from streamctl.serdes.pasted import compact_json, readings, spaced_like
from streamctl.serdes.wire import possible_bodies
from streamctl.textfile import read_text

_EXACT_BYTES = ("hex", "base64", "bytes")
_SAME_WIDTH = {"long": "double", "double": "long", "integer": "float", "float": "integer"}
"""Formats whose keys cannot be told apart."""


@dataclass(frozen=True)
class SearchKeys:
    key_format: str
    keys: tuple[bytes, ...]
    variants: Mapping[bytes, frozenset[bytes]]
    """Other spellings that the user may have meant, each with the keys that were typed for it."""
    serialized: Mapping[bytes, frozenset[bytes]] | None = None
    """With a schema, `keys` are the texts that were typed, and this maps each serialized form to its texts."""
    bodies: Mapping[bytes, frozenset[bytes]] = field(default_factory=dict)
    """The same for serialized keys without their schema ids."""
    aliases: Mapping[bytes, frozenset[bytes]] = field(default_factory=dict)
    """Other bytes that streamctl prints as one of the keys, each with those keys. They count as the key itself."""

    @classmethod
    def parse(cls, texts: Sequence[str], key_format: str) -> Self:
        serde = serde_named(key_format)
        forms = {text: readings(text, serde) for text in texts}
        typed = [(text, each[0]) for text, each in forms.items()]
        if not typed or not all(key for _, key in typed):
            raise UsageError(
                "The key to look for is empty.", "If --key comes from a shell variable, check that it is set."
            )
        keys = dict.fromkeys(key for _, key in typed)
        variants: dict[bytes, frozenset[bytes]] = {}
        for text, key in typed:
            for variant in filter(None, _variants(text, key, serde)):
                if variant not in keys:
                    variants[variant] = variants.get(variant, frozenset()) | {key}
        bodies: dict[bytes, frozenset[bytes]] = {}
        aliases = [(alias, key) for key, *others in forms.values() for alias in others]
        exact = [(key, key) for key in keys if serde.name in _EXACT_BYTES]
        for data, key in exact + [each for each in aliases if not is_text(each[0])]:
            # Eight bytes that start with a zero are far more often a long than a schema id and a body.
            for body in [data] if len(data) == 8 else filter(None, possible_bodies(data)):
                bodies[body] = bodies.get(body, frozenset()) | {key}
        return cls(serde.name, tuple(keys), variants, bodies=bodies).with_aliases(aliases)

    def with_aliases(self, pairs: Iterable[tuple[bytes, bytes]]) -> Self:
        """Each pair is an alias and its key."""
        aliases, variants = dict(self.aliases), dict(self.variants)
        for alias, key in pairs:
            if alias != key:
                aliases[alias] = aliases.get(alias, frozenset()) | {key}
                # JSON in the alias's spacing may have other escapes, or another Unicode form, too.
                for spelling in _spellings(alias.decode()) if compact_json(alias) else ():
                    if (spaced := spaced_like(AUTO.parse(spelling), alias)) and spaced not in self._typed:
                        variants[spaced] = variants.get(spaced, frozenset()) | {key}
        variants = {each: left for each, keys in variants.items() if (left := keys - aliases.get(each, frozenset()))}
        return replace(self, aliases=aliases, variants=variants)

    @property
    def serde(self) -> Serde:
        """Looked up by name, as a Serde cannot be sent to a worker."""
        return serde_named(self.key_format) if self.serialized is None else AUTO

    @property
    def is_exact(self) -> bool:
        """Whether the bytes themselves were typed."""
        return self.key_format in _EXACT_BYTES

    @cached_property
    def stored_forms(self) -> frozenset[bytes]:
        """The bytes that are one of the keys beyond doubt."""
        return frozenset([*self.keys, *self.aliases] if self.serialized is None else self.serialized)

    @cached_property
    def patterns(self) -> frozenset[bytes]:
        """All bytes that make a record or a row worth a closer look."""
        return self.stored_forms | frozenset(self.variants) | frozenset(self.bodies)

    def keys_for(self, found: Iterable[bytes]) -> frozenset[bytes]:
        """The keys for which any of these bytes stand."""
        hits = self.stored_forms.intersection(found)
        if self.serialized is not None:
            return frozenset(key for each in hits for key in self.serialized[each])
        return (hits & self._typed).union(*(self.aliases.get(each, ()) for each in hits))

    @cached_property
    def _typed(self) -> frozenset[bytes]:
        return frozenset(self.keys)

    @cached_property
    def forms(self) -> Mapping[bytes, list[bytes]]:
        """For each key, itself and its aliases."""
        forms = {key: [key] for key in self.keys}
        for alias, keys in self.aliases.items():
            for key in keys:
                forms[key].append(alias)
        return forms


def is_text(data: bytes) -> bool:
    return AUTO.show(data).format != "hex"


def quoted(key: bytes, serde: Serde = AUTO) -> str:
    """A key as a message shows it, in at most 80 characters."""
    value, shown_as, _ = serde.show(key)
    text = f"0x{value}" if shown_as == "hex" else str(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _variants(text: str, key: bytes, serde: Serde) -> Iterator[bytes]:
    if other := _SAME_WIDTH.get(serde.name):
        with suppress(UsageError):
            yield SERDES[other].parse(text)
    elif serde.name not in _EXACT_BYTES and is_text(key):
        yield from (AUTO.parse(each) for each in _spellings(key.decode()))


def _spellings(text: str) -> Iterator[str]:
    yield from (text.strip(), unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
    with suppress(UsageError):
        lower = SERDES["uuid"].parse(text).decode()
        yield from (lower, lower.upper(), lower.replace("-", ""))
    if text.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(text)
            for separators in ((",", ":"), (", ", ": ")):
                yield json.dumps(parsed, separators=separators)
                yield json.dumps(parsed, separators=separators, ensure_ascii=False).encode(errors="replace").decode()
    else:
        yield re.split(r"[,;\t]", text)[0]  # A row of a table, whose first column is the key.


def read_keys(path: Path) -> list[str]:
    """Spaces around a key may be part of the key or a mistake, so such a line gives the key both ways."""
    # Files that were joined have a byte order mark at the start of each part.
    lines = [line.removeprefix("\ufeff") for line in read_text(path, "keys file").split("\n")]
    keys = [key for line in lines if line.strip() for key in (line.strip(), line)]
    if not keys:
        raise UsageError(f"The keys file {path} holds no key.", "Write one key on each line.")
    return list(dict.fromkeys(keys))
