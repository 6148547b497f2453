"""Whether keys as they were typed could be among the stored ones at all."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from streamctl.errors import UndecidedError, UsageError
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder, unwindowed
from streamctl.operations.erasure.search_keys import SearchKeys, is_text, quoted
from streamctl.operations.erasure.values import Doubt
from streamctl.serdes.builtin import Serde

_TEXT, _BINARY, _FRAMED = "text", "binary", "framed"
_FRAMED_NUMBER = re.compile(rb"\0\0(?!\0\0\0)...[\x80-\xff]{2}[\x01-\x7f]", re.DOTALL)
"""A schema id and an Avro number of three bytes, which together pass for a long."""
_FIXED_WIDTHS = (2, 4, 8, 16)
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*"\s*:)|("(?:[^"\\]|\\.)*")|[-+.\w]+')
_NARROW = "Where the stores' keys differ in format, check each sort apart, with --store or --topic."
_HINT = f"Name the format with --key-format, or give the key's exact bytes with --key-format hex. {_NARROW}"


@dataclass
class KeyFormatCheck:
    """What a sample says of the keys in a topic or a store."""

    stranger: bytes | None = None
    """A key that the format cannot have written."""
    outlines: dict[str, bytes] = field(default_factory=dict)
    """Each with an example."""
    widths: set[int] = field(default_factory=set)
    """Those that the keys may have, without their frames. 0 stands for text."""
    samples: list[list[bytes]] = field(default_factory=list)
    """The readings of each key, where it takes a schema to judge them."""

    def merge(self, other: "KeyFormatCheck") -> None:
        self.stranger = self.stranger or other.stranger
        self.outlines = other.outlines | self.outlines
        self.widths |= other.widths
        self.samples += other.samples


def fit_of(sample: Iterable[bytes], frames: ChangelogKeyDecoder, sought: SearchKeys) -> KeyFormatCheck:
    fit, serde = KeyFormatCheck(), sought.serde
    for stored in sample:
        readings = [[key for key in reading.keys if key] for reading in frames.likely(stored)]
        if sought.store_formats is not None:
            fit.samples.append([bare for keys in readings for key in keys for bare in unwindowed(key)] or [stored])
        elif sought.is_exact:
            fit.widths |= _widths([bare for keys in readings for key in keys for bare in unwindowed(key)])
        elif (fitting := _first_fitting(readings, serde)) is None:
            fit.stranger = fit.stranger or next((key for key in readings[0] if not _bare(key, serde)), stored)
        else:
            fit.outlines = {_outline(key): key for key in fitting} | fit.outlines
    return fit


def misfits(fits: Mapping[str, KeyFormatCheck], sought: SearchKeys) -> Iterator[Doubt]:
    if sought.is_exact:
        yield from _of_other_width({width for fit in fits.values() for width in fit.widths}, sought)
        return
    typed: dict[str, list[bytes]] = defaultdict(list)
    for key in sought.keys:
        typed[_outline(key) if isinstance(sought.serde.show(key).value, str) else _BINARY].append(key)
    for where, fit in fits.items():
        if fit.stranger is not None:
            message = f"The format {sought.key_format} does not fit the keys of {where}, such as {quoted(fit.stranger)}"
            yield Doubt(UndecidedError(f"{message}.", _hint(fit.stranger)))
            continue
        for outline, keys in typed.items():
            if (example := _unlike(outline, fit.outlines)) is not None:
                message = f"{quoted(keys[0], sought.serde)} is not written like the keys of {where}"
                hint = f"Write it just as they are. {_HINT}"
                yield Doubt(UndecidedError(f"{message}, such as {quoted(example)}.", hint), frozenset(keys))


def is_written_like(spellings: Iterable[bytes], stored: bytes) -> bool:
    return _outline(stored) in map(_outline, spellings)


def _first_fitting(readings: list[list[bytes]], serde: Serde) -> list[bytes] | None:
    for keys in readings:
        if len(bare := list(filter(None, (_bare(key, serde) for key in keys)))) == len(keys):
            return bare
    return None


def _bare(key: bytes, serde: Serde) -> bytes | None:
    return next((each for each in unwindowed(key) if _could_write(serde, each)), None)


def _could_write(serde: Serde, key: bytes) -> bool:
    value, store_format, _ = serde.show(key)
    if store_format == "hex":
        return False
    if isinstance(value, str) and is_text(key):
        return True
    try:
        # A small long is valid UTF-8 too.
        return serde.parse(str(value)) == key and str(value).encode() != key
    except UsageError:
        return False


@lru_cache(maxsize=1024)
def _outline(key: bytes) -> str:
    """Of JSON, all that two keys of one serializer share: the fields, their order and types, and the spaces."""
    if not is_text(key):
        return _FRAMED if _FRAMED_NUMBER.fullmatch(key) else _BINARY
    try:
        is_json = key.lstrip()[:1] in (b"{", b"[", b'"') and json.loads(key, parse_int=str) is not None
    except (ValueError, RecursionError):
        is_json = False
    return _JSON_TOKEN.sub(lambda token: token[1] or ('""' if token[2] else "0"), key.decode()) if is_json else _TEXT


def _unlike(outline: str, stored: Mapping[str, bytes]) -> bytes | None:
    """A stored key which shows that the one sought may be stored in other bytes."""
    if outline not in stored:
        return next(iter(stored.values()), None)
    if outline == _BINARY:
        return None  # Some numbers are text by chance.
    others = [each for each in stored if each != outline]
    return next((stored[each] for each in others if outline == _TEXT or _fields(each) in ([], _fields(outline))), None)


def _fields(outline: str) -> list[str]:
    return sorted(re.findall(r'"([^"]+)"', outline))


def _widths(keys: list[bytes]) -> set[int]:
    """Of the readings of one key, the barest counts, unless another has the width of a number."""
    if any(map(is_text, keys)):
        return {0}
    return {len(key) for key in keys if len(key) in _FIXED_WIDTHS} or {min(map(len, keys), default=0)}


def _of_other_width(widths: set[int], sought: SearchKeys) -> Iterator[Doubt]:
    if widths and widths <= set(_FIXED_WIDTHS) and (odd := [key for key in sought.keys if len(key) not in widths]):
        message = f"The stored keys have {min(widths)} bytes, and 0x{odd[0].hex()} has {len(odd[0])}."
        yield Doubt(UndecidedError(message, "Give all of its bytes, or name its format."), frozenset(odd))


def _hint(stranger: bytes) -> str:
    if guess := {4: "integer", 8: "long"}.get(len(stranger)) if not is_text(stranger) else "string":
        return f"It may be {guess}. {_HINT}"
    is_framed = len(stranger) > 5 and stranger.startswith(b"\x00")
    return f"It starts as a schema registry's serializer would start it. {_HINT}" if is_framed else _HINT
