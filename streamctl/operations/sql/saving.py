"""The file of --save. It appears whole, or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from streamctl.errors import UsageError
from streamctl.state.files import sync

PARQUET, CSV, JSON_LINES = ".parquet", ".csv", ".jsonl"
_SUFFIXES: Final = {PARQUET: PARQUET, CSV: CSV, JSON_LINES: JSON_LINES, ".ndjson": JSON_LINES}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"The name {path} does not show a format.", "End the name in .parquet, .csv or .jsonl.")
    return _SUFFIXES[path.suffix.lower()]


def check_target(path: Path, *, overwrite: bool) -> None:
    format_of(path)
    if not path.parent.is_dir():
        raise UsageError(f"There is no directory {path.parent} to save in.", "--save takes a local file, not a URL.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(f"{path} already exists.", "Choose another name, or add --overwrite to replace a file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the name to write under."""
    partial = path.absolute().with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
