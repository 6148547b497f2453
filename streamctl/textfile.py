"""Reads the text files that users type or save."""

import json
import logging
import re
from pathlib import Path

from streamctl.errors import UsageError

LARGEST_FILE = 64 << 20
_BEFORE_VALUE = re.compile(r"^[ \t\xa0]*+(?:-[ \xa0]++)?(?:[\w.\"'%-]++[ \xa0]*+[:=][ \xa0]*+)?", re.MULTILINE)


def read_text(path: Path, what: str) -> str:
    """With Unix line endings. `what` names the file in errors, as in "layout file"."""
    text = decoded(read_bytes(path, what))
    if "\x00" in text:
        raise UsageError(f"The {what} {path} is not a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decoded(data: bytes) -> str:
    """From UTF-8 or UTF-16, with or without a byte order mark, or else from Latin-1."""
    from bs4 import UnicodeDammit  # It is slow to import.

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns of an empty file.
    return UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "latin-1"]).unicode_markup or ""


def with_plain_spaces(text: str) -> str:
    """Text from a web page has no-break spaces, which YAML would take for a part of a name. Values keep theirs."""
    return _BEFORE_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text) if "\xa0" in text else text


def read_bytes(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > LARGEST_FILE:
        raise UsageError(f"The {what} {path} is larger than 64 MiB, which is the limit.", "Check the path.")
    return data
