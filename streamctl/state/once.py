"""The tokens for which `reset --once` has already cleared an application's directory."""

import json
from pathlib import Path

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.state import files
from streamctl.state.directory import OWN_DIRECTORY

_VERSION = 1


def used_tokens(application_dir: Path) -> list[str]:
    path = _path(application_dir)
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != _VERSION:
            raise UnsupportedError(f"{path} was written by a newer streamctl.", "Upgrade streamctl.")
        return list(document["tokens"])
    except FileNotFoundError:
        return []
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged.", "Delete it, and the next --once clears the state.") from error


def use_token(application_dir: Path, token: str) -> None:
    document = {"version": _VERSION, "tokens": [*used_tokens(application_dir), token]}
    files.write_atomically(_path(application_dir), json.dumps(document) + "\n")


def _path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "once.json"
