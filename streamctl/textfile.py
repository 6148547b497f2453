"""Reads the text files that users type or save."""

import codecs
import re
from pathlib import Path

from streamctl.errors import UsageError

_LARGEST = 64 << 20
_BEFORE_VALUE = re.compile(r"^[ \t\xa0]*+(?:-[ \xa0]++)?(?:[\w.\"'%-]++[ \xa0]*+[:=][ \xa0]*+)?", re.MULTILINE)


def read_text(path: Path, what: str) -> str:
    """Accepts UTF-8 and UTF-16 with or without their marks, Latin-1, and any line endings."""
    data = read_bytes(path, what)
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    if "\x00" in text:
        raise UsageError(f"The {what} {path} is not a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def with_plain_spaces(text: str) -> str:
    """Text from a web page has no-break spaces, which YAML would take for a part of a name. Values keep theirs."""
    return _BEFORE_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text) if "\xa0" in text else text


def read_bytes(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is larger than 64 MiB, and so is no {what}.")
    return data


def _encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[:4:2] == b"\x00\x00":
        return "utf-16-be"
    return "utf-16-le" if data[1:4:2] == b"\x00\x00" else "utf-8-sig"
