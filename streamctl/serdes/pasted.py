"""From a key as streamctl has printed it back to its bytes.

Printing is not one to one: 0x01 may be one byte or four characters, and 42 a long or two digits. So a typed key has
several readings, and the stored keys decide among them.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from streamctl.errors import UsageError
from streamctl.serdes.builtin import AUTO, JSON_STRING_OR_SPACE, SERDES, Serde
from streamctl.serdes.guess import NUMBER_FORMATS

_HEX = re.compile(r"(0x)?((?:[0-9a-fA-F]{2})+)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?")
_ESCAPE = re.compile(r"\\(?:[tnr]|x[0-9a-f]{2}|u[0-9a-f]{4})")
_GUARDED_CELL = re.compile(r"'[-=+@\t\r\n']")
_STRING_OR_SEPARATOR = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|[:,]')
_TEXT_FORMATS = (AUTO.name, "string", "json")
_LONG_IN_HEX = 16
"""Fewer digits with no letter among them are a decimal number, and not hex too."""
_JSON = SERDES["json"]
_SPACES = b" \t\r\n"


def readings(text: str, serde: Serde) -> list[bytes]:
    """The bytes for which a key may stand in this format, the literal reading first. Raises UsageError for none."""
    printed = [] if (data := printed_bytes(text, serde)) is None else [data]
    try:
        literal = serde.parse(text)
    except UsageError:
        if not printed:
            raise
        return printed
    if serde.name in _TEXT_FORMATS:
        printed += [each.encode(errors="surrogatepass") for each in _unescaped(text)]
    if serde.name in (AUTO.name, _JSON.name) and (compact := compact_json(literal)):
        spaced = _STRING_OR_SEPARATOR.sub(lambda found: found[1] or f"{found[0]} ", compact.decode())
        printed += [compact, spaced.encode()]
    return list(dict.fromkeys([literal, *printed]))


def printed_bytes(text: str, serde: Serde) -> bytes | None:
    """The bytes that the format prints as this hex. Tables put 0x in front, and JSON and CSV do not."""
    found = _HEX.fullmatch(text)
    if not found or (_NUMBER.fullmatch(text) and len(text) < _LONG_IN_HEX):
        return None
    data = bytes.fromhex(found[2])
    # Any format's key can be given in hex, but 0x41 is text where the bytes would have been printed as A.
    is_exact = found[1] and serde.name not in (*_TEXT_FORMATS, "bytes", "base64")
    return data if is_exact or serde.show(data).format == "hex" else None


def is_misfit(key: bytes, serde: Serde) -> bool:
    """Whether a named format cannot have written these bytes. They can match a stored key, and prove nothing else."""
    return serde.show(key).problem is not None


def as_numbers(text: str) -> dict[str, bytes]:
    """The key in each of the formats that a table may have guessed."""
    found = {}
    for name in NUMBER_FORMATS if _NUMBER.fullmatch(text) else ():
        with suppress(UsageError):
            found[name] = SERDES[name].parse(text)
    return found


def compact_json(key: bytes) -> bytes | None:
    """A JSON object or array without the spaces between its tokens. None for any other key."""
    if key.lstrip()[:1] not in (b"{", b"["):
        return None
    value, shown_as, _ = _JSON.show(key)
    return str(value).encode() if shown_as == _JSON.name else None


def spacings_among(keys: Iterable[bytes], wanted: Collection[bytes]) -> set[bytes]:
    """The keys that are one of the wanted, which are compact JSON, in any spacing."""
    bare = {each.translate(None, _SPACES) for each in wanted}
    return {key for key in keys if key.translate(None, _SPACES) in bare and compact_json(key) in wanted}


def spaced_like(key: bytes, example: bytes) -> bytes | None:
    """A JSON key with the spacing of a stored one, if both have the same structure."""
    compact = compact_json(key)
    if compact is None or compact_json(example) is None:
        return None
    token = re.compile(rf"{JSON_STRING_OR_SPACE.pattern}|([-+.\w]+|.)")
    own = iter([found[0] for found in token.finditer(compact.decode())])
    respaced = token.sub(lambda found: next(own, "") if found[1] or found[2] else found[0], example.decode()).encode()
    return respaced if compact_json(respaced) == compact else None


def _unescaped(text: str) -> list[str]:
    """Without the escapes that a table gives to control characters, or the apostrophe that CSV puts in front."""
    cells = [text, text[1:]] if _GUARDED_CELL.match(text) else [text]
    return [*cells, *(_ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), each) for each in cells)]
