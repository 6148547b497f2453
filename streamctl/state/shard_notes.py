"""Marks a directory that has only part of its shard, as its tasks alone would pass for all that it should hold."""

from pathlib import Path

from streamctl.model.shard import Shard
from streamctl.state import files
from streamctl.state.directory import OWN_DIRECTORY
from streamctl.state.records import read_record, write_record

_VERSION = 1


def unfinished_shard(application_dir: Path) -> str | None:
    return read_record(_path(application_dir), _VERSION, lambda document: str(document["shard"]))


def mark_unfinished(application_dir: Path, shard: Shard) -> None:
    write_record(_path(application_dir), _VERSION, {"shard": str(shard)})


def mark_finished(application_dir: Path) -> None:
    path = _path(application_dir)
    if path.exists():
        path.unlink()
        files.sync(path.parent)


def _path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "unfinished-shard.json"
