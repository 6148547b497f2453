"""Reads the text files that users type or save."""

import codecs
from pathlib import Path

from streamctl.errors import UsageError

_LARGEST = 64 << 20


def read_text(path: Path, what: str) -> str:
    """Accepts UTF-8 and UTF-16 with or without their marks, Latin-1, and any line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is larger than 64 MiB, and so is no {what}.")
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    if "\x00" in text:
        raise UsageError(f"The {what} {path} is not a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[:4:2] == b"\x00\x00":
        return "utf-16-be"
    return "utf-16-le" if data[1:4:2] == b"\x00\x00" else "utf-8-sig"
