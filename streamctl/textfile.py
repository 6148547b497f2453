"""Reads whole files up to a limit of size, and decodes the text that users type or save."""

import json
import logging
import os
import re
from pathlib import Path

from streamctl.errors import DamagedError, UsageError

LARGEST_FILE = 64 << 20
_UNITS = ("bytes", "KiB", "MiB", "GiB")
_BEFORE_VALUE = re.compile(r"^[ \t\xa0]*+(?:-[ \xa0]++)?(?:[\w.\"'%-]++[ \xa0]*+[:=][ \xa0]*+)?", re.MULTILINE)


class TooLargeError(ValueError):
    """Its text completes "... is damaged:". docs/limits.md lists every limit."""

    def __init__(self, largest: int, size: int | None = None) -> None:
        super().__init__(largest, size)
        self.largest, self.size = largest, size

    def __str__(self) -> str:
        unit = min(max(self.largest.bit_length() - 1, 0) // 10, 3)
        return f"it is larger than {self.largest / 1024**unit:.4g} {_UNITS[unit]}, which is the limit"


def read_at_most(path: Path, largest: int) -> bytes:
    """Raises TooLargeError, and before it reads a byte unless the file is a pipe or still grows."""
    with path.open("rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > largest:
            raise TooLargeError(largest)
        if len(data := file.read(size + 1)) > size:
            data += file.read(largest - size)
    if len(data) > largest:
        raise TooLargeError(largest)
    return data


def read_or_refuse(path: Path, largest: int = LARGEST_FILE) -> bytes:
    """For a file that a program has written. One beyond the limit is damaged."""
    try:
        return read_at_most(path, largest)
    except TooLargeError as error:
        raise DamagedError(f"{path} is damaged: {error}.", "Replace the file with a whole copy.") from error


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
        return read_at_most(path, LARGEST_FILE)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except TooLargeError as error:
        raise UsageError(f"The {what} {path} is larger than 64 MiB, which is the limit.", "Check the path.") from error
