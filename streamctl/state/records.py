"""The small versioned JSON files that streamctl keeps in an application's directory."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.state import files

T = TypeVar("T")


def read_record(path: Path, version: int, parse: Callable[[dict[str, Any]], T]) -> T | None:
    """None if there is no such file."""
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != version:
            raise UnsupportedError(f"{path} was written by a newer streamctl.", "Upgrade streamctl.")
        return parse(document)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged.", "Delete it. It holds only streamctl's own notes.") from error


def write_record(path: Path, version: int, fields: Mapping[str, object]) -> None:
    files.make_directory(path.parent)
    files.write_atomically(path, json.dumps({"version": version, **fields}, indent=2) + "\n")
