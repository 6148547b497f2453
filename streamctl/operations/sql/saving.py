"""The file of --save. It appears whole, or not at all."""

import os
import shutil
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
    if path.exists() and not (overwrite and path.is_file()):
        raise UsageError(f"{path} already exists.", "Choose another name, or add --overwrite to replace a file.")
    if not os.access(directory := path.resolve().parent, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write in {directory}.", "Give --save a file in another directory.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives the name to write under. A link stays a link, and a file keeps its permissions."""
    target = path.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch()
        if target.exists():
            partial.chmod(0o600)
        yield partial
        sync(partial)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
