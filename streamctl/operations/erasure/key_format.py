"""Checks the key format against a sample of the stored keys. In a wrong format, every key would seem to be gone."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import tee

from streamctl.errors import UndecidedError, UsageError
from streamctl.operations.erasure.changelog_keys import ChangelogKeyDecoder, unwindowed
from streamctl.operations.erasure.search_keys import SearchKeys, is_text, quoted
from streamctl.operations.erasure.values import Doubt
from streamctl.serdes.builtin import AUTO, HEX, Serde
from streamctl.serdes.guess import number_format
from streamctl.serdes.pasted import as_numbers, is_misfit, printed_bytes, spaced_like

_TEXT, _BINARY, _FRAMED = "text", "binary", "framed"
_FRAMED_NUMBER = re.compile(rb"\0\0(?!\0\0\0)...[\x80-\xff]{2}[\x01-\x7f]", re.DOTALL)
"""A schema id and an Avro number of three bytes, which together pass for a long."""
_FIXED_WIDTHS = (2, 4, 8, 16)
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*"\s*:)|("(?:[^"\\]|\\.)*")|[-+.\w]+')
_NARROW = "If the stores have different key formats, run one check for each format, with --store or --topic."
_HINT = f"Name the format with --key-format, or give the key's exact bytes with --key-format hex. {_NARROW}"


@dataclass
class KeyFormatCheck:
    """What a sample says of the keys in a topic or a store."""

    mismatched_key: bytes | None = None
    """A key that the format cannot have written."""
    outlines: dict[str, bytes] = field(default_factory=dict)
    """The outlines of the stored keys (see `_outline`), each with an example."""
    widths: set[int] = field(default_factory=set)
    """The sizes that the keys may have, without what Streams adds to them. 0 stands for text."""
    samples: list[list[bytes]] = field(default_factory=list)
    """The decodings of each sampled key, where only a schema can check them."""
    unfit: list[list[bytes]] = field(default_factory=list)
    """The decodings of each sampled key that the format cannot have written."""

    def merge(self, other: "KeyFormatCheck") -> None:
        self.mismatched_key = self.mismatched_key or other.mismatched_key
        self.outlines = other.outlines | self.outlines
        self.widths |= other.widths
        self.samples += other.samples
        self.unfit += other.unfit

    @property
    def number_formats(self) -> list[str]:
        """Those in which a table would show the keys."""
        of_widths = ([next((key for key in keys if len(key) == width), b"") for keys in self.unfit] for width in (8, 4))
        return [] if self.outlines else [serde.name for serde in map(number_format, of_widths) if serde]


def check_sample(sample: Iterable[bytes], decoder: ChangelogKeyDecoder, search_keys: SearchKeys) -> KeyFormatCheck:
    check, serde = KeyFormatCheck(), search_keys.serde
    for stored in sample:
        # Lazily, since the first decoding is nearly always in the format.
        decodings, tried = tee([key for key in decoded.keys if key] for decoded in decoder.likely_decodings(stored))
        if search_keys.serialized is not None:
            check.samples.append([bare for keys in decodings for key in keys for bare in unwindowed(key)] or [stored])
        elif search_keys.is_exact:
            check.widths |= _widths([bare for keys in decodings for key in keys for bare in unwindowed(key)])
        elif (in_format := _first_in_format(tried, serde)) is None:
            every = list(decodings)
            check.unfit.append([bare for keys in every for key in keys for bare in unwindowed(key)])
            check.mismatched_key = check.mismatched_key or next(
                (key for key in every[0] if not _key_in_format(key, serde)), stored
            )
        else:
            check.outlines = {_outline(key): key for key in in_format} | check.outlines
    return check


def guessed_formats(checks: Mapping[str, KeyFormatCheck], search_keys: SearchKeys) -> tuple[str, ...]:
    typed = {name for key in search_keys.keys for name in _as_numbers(key, search_keys)}
    return tuple(sorted(typed.intersection(name for check in checks.values() for name in check.number_formats)))


def sampled_aliases(checks: Mapping[str, KeyFormatCheck], search_keys: SearchKeys) -> Iterator[tuple[bytes, bytes]]:
    """Each key as the sampled keys show that it would be stored: as a number, or with their spacing of JSON."""
    numbers = guessed_formats(checks, search_keys)
    examples = {each for check in checks.values() for each in check.outlines.values()}
    for key in search_keys.keys if search_keys.key_format in (AUTO.name, "json") else ():
        yield from ((data, key) for name, data in _as_numbers(key, search_keys).items() if name in numbers)
        yield from ((spaced, key) for example in examples if (spaced := spaced_like(key, example)))


def format_doubts(checks: Mapping[str, KeyFormatCheck], search_keys: SearchKeys) -> Iterator[Doubt]:
    if search_keys.is_exact:
        yield from _of_other_width({width for check in checks.values() for width in check.widths}, search_keys)
        return
    if unwritten := [key for key in search_keys.keys if is_misfit(key, search_keys.serde)]:
        message = f"{quoted(unwritten[0], HEX)} is not a key in the format {search_keys.key_format}."
        yield Doubt(UndecidedError(message, _HINT), frozenset(unwritten))
    typed: dict[frozenset[str], list[bytes]] = defaultdict(list)
    for key, forms in search_keys.forms.items():
        is_number = not isinstance(search_keys.serde.show(key).value, str)
        outlines = [_BINARY] if is_number else [_outline(key), *map(_outline, filter(is_text, forms))]
        typed[frozenset(outlines)].append(key)
    for where, check in checks.items():
        if check.mismatched_key is not None:
            yield from _of_binary_keys(where, check, search_keys)
            continue
        for typed_outlines, keys in typed.items():
            if (example := _counterexample(typed_outlines, check.outlines)) is not None:
                message = f"{quoted(keys[0], search_keys.serde)} is not written like the keys of {where}"
                hint = f"Write the key exactly as the stored keys are written. {_HINT}"
                yield Doubt(UndecidedError(f"{message}, such as {quoted(example)}.", hint), frozenset(keys))


def format_mismatch(key_format: str, where: str, example: bytes) -> str:
    return f"The key format {key_format} does not fit the keys of {where}, such as {quoted(example)}."


def is_written_like(spellings: Iterable[bytes], stored: bytes) -> bool:
    return _outline(stored) in map(_outline, spellings)


def _as_numbers(key: bytes, search_keys: SearchKeys) -> dict[str, bytes]:
    return as_numbers(key.decode(errors="replace")) if search_keys.key_format == AUTO.name else {}


def _of_binary_keys(where: str, check: KeyFormatCheck, search_keys: SearchKeys) -> Iterator[Doubt]:
    """Only a key's bytes, typed after 0x, can be gone from these. A guessed format may find a key, and no more."""
    widths, example = {width for keys in check.unfit for width in _widths(keys)}, check.mismatched_key or b""

    def is_exact(key: bytes) -> bool:
        text = key.decode(errors="replace")
        data = printed_bytes(text, AUTO) if search_keys.key_format == AUTO.name and text.startswith("0x") else None
        return data is not None and (len(data) in widths or not widths <= set(_FIXED_WIDTHS))

    message, hint = format_mismatch(search_keys.key_format, where, example), _hint(example)
    for name in guessed_formats({where: check}, search_keys)[:1]:
        message = f"The keys of {where} seem to be in the format {name}, but a guess cannot show that a key is gone."
        hint = f"If the application writes its keys as {name}, add --key-format {name}. {_NARROW}"
    if doubted := frozenset(key for key in search_keys.keys if not is_exact(key)):
        yield Doubt(UndecidedError(message, hint), None if len(doubted) == len(search_keys.keys) else doubted)


def _first_in_format(decodings: Iterable[list[bytes]], serde: Serde) -> list[bytes] | None:
    for keys in decodings:
        if len(bare := list(filter(None, (_key_in_format(key, serde) for key in keys)))) == len(keys):
            return bare
    return None


def _key_in_format(key: bytes, serde: Serde) -> bytes | None:
    return next((each for each in unwindowed(key) if _could_write(serde, each)), None)


def _could_write(serde: Serde, key: bytes) -> bool:
    value, shown_as, _ = serde.show(key)
    if shown_as == "hex":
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
    """What keys from one serializer share: text, binary, or for JSON the fields, their order, types and spaces."""
    if not is_text(key):
        return _FRAMED if _FRAMED_NUMBER.fullmatch(key) else _BINARY
    try:
        is_json = key.lstrip()[:1] in (b"{", b"[", b'"') and json.loads(key, parse_int=str) is not None
    except (ValueError, RecursionError):
        is_json = False
    return _JSON_TOKEN.sub(lambda token: token[1] or ('""' if token[2] else "0"), key.decode()) if is_json else _TEXT


def _counterexample(outlines: frozenset[str], stored: Mapping[str, bytes]) -> bytes | None:
    """A stored key which shows that a typed key, whose forms have these outlines, may be stored as other bytes."""
    if (outline := min(outlines & stored.keys(), default=None)) is None:
        return next(iter(stored.values()), None)
    if outline == _BINARY:
        return None  # Some numbers are text by chance.
    others = [each for each in stored if each not in outlines]
    return next((stored[each] for each in others if outline == _TEXT or _fields(each) in ([], _fields(outline))), None)


def _fields(outline: str) -> list[str]:
    return sorted(re.findall(r'"([^"]+)"', outline))


def _widths(keys: list[bytes]) -> set[int]:
    """Of the decodings of one key the shortest counts, unless another has the width of a number."""
    if any(map(is_text, keys)):
        return {0}
    return {len(key) for key in keys if len(key) in _FIXED_WIDTHS} or {min(map(len, keys), default=0)}


def _of_other_width(widths: set[int], search_keys: SearchKeys) -> Iterator[Doubt]:
    if (
        widths
        and widths <= set(_FIXED_WIDTHS)
        and (others := [key for key in search_keys.keys if len(key) not in widths])
    ):
        message = f"The stored keys have {min(widths)} bytes, but 0x{others[0].hex()} has {len(others[0])}."
        yield Doubt(
            UndecidedError(message, "Give all of the key's bytes, or name its format, as in --key-format long."),
            frozenset(others),
        )


def _hint(mismatched_key: bytes) -> str:
    if guess := {4: "integer", 8: "long"}.get(len(mismatched_key)) if not is_text(mismatched_key) else "string":
        return f"The stored keys may have the format {guess}. {_HINT}"
    is_framed = len(mismatched_key) > 5 and mismatched_key.startswith(b"\x00")
    return f"The stored key seems to start with a schema registry's id. {_HINT}" if is_framed else _HINT
