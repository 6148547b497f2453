"""The small versioned JSON files in which streamctl remembers what Streams' own files cannot say."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.retention import Retention
from streamctl.model.task import Shard, TaskId
from streamctl.model.topics import TopicPartition
from streamctl.state import files
from streamctl.state.directory import OWN_DIRECTORY, StoreDir, identities

_VERSION = 1
_NO_TOPIC_ID = "A" * 22
"""What brokers before 2.8 give as the id of every topic. Release 0.1 noted it like a real one."""

T = TypeVar("T")

_RESET_NOTES_VERSION = 1

_SHARD_MARKER_VERSION = 1


@dataclass(frozen=True)
class StoreNote:
    cluster_id: str | None
    topic: str
    topic_id: str | None
    offsets: dict[str, int]
    """By partition number. The fields below hold only while the store is still at these offsets."""
    current_at: int
    """When the store was last known to lack nothing, in epoch milliseconds. 0 if it never was."""
    stream_time: int | None
    retention: Retention | None
    identities: dict[str, str]
    """RocksDB's id of each database, by its directory's name."""
    written_at: int
    """The time of the newest table file, in nanoseconds."""
    assumed: bool
    """Its kind or retention was a default, so the store is no evidence of either."""
    portable: bool
    """It was written for no particular version, so it is no evidence of one."""

    def is_about(self, store: StoreDir) -> bool:
        """Notes outlive a cleanUp(), after which Streams makes databases of the same names."""
        same = [self.identities[name] == found for name, found in identities(store).items() if name in self.identities]
        return any(same) or not same

    def describes(self, saved: Mapping[TopicPartition, int]) -> bool:
        return self.offsets == {str(number): at for (topic, number), at in saved.items() if topic == self.topic}


@dataclass(frozen=True)
class TaskNotes:
    stores: Mapping[str, StoreNote] = field(default_factory=dict)
    in_memory: tuple[str, ...] = ()
    """Of the whole application. A restore may be partial, so a missing directory proves nothing."""
    unbuilt: tuple[str, ...] = ()
    """The task's persistent stores with a changelog that the restore left out."""


def notes_path(application_dir: Path, task: TaskId) -> Path:
    return application_dir / OWN_DIRECTORY / "notes" / f"{task}.json"


def read_notes(application_dir: Path, task: TaskId) -> TaskNotes | None:
    return read_record(notes_path(application_dir, task), _VERSION, _task_notes)


def write_notes(application_dir: Path, task: TaskId, notes: TaskNotes) -> None:
    write_record(notes_path(application_dir, task), _VERSION, asdict(notes))


def _task_notes(document: dict[str, Any]) -> TaskNotes:
    stores = {name: _store_note(**fields) for name, fields in document["stores"].items()}
    return TaskNotes(stores, tuple(document["in_memory"]), tuple(document.get("unbuilt", ())))


def _store_note(retention: dict[str, int] | None, topic_id: str | None, **fields: Any) -> StoreNote:
    topic_id = None if topic_id == _NO_TOPIC_ID else topic_id
    return StoreNote(retention=Retention(**retention) if retention else None, topic_id=topic_id, **fields)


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


@dataclass(frozen=True)
class ResetNotes:
    """Cleared state can no longer tell whose a topic is, and a rerun must judge as the first run did."""

    stores: list[str] = field(default_factory=list)
    topics_read: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    """Those for which --once has cleared."""


def read_reset_notes(application_dir: Path) -> ResetNotes:
    def parse(document: dict[str, list[str]]) -> ResetNotes:
        return ResetNotes(*(list(document[name]) for name in ("stores", "topics_read", "tokens")))

    return read_record(_reset_notes_path(application_dir), _RESET_NOTES_VERSION, parse) or ResetNotes()


def write_reset_notes(application_dir: Path, notes: ResetNotes) -> None:
    write_record(_reset_notes_path(application_dir), _RESET_NOTES_VERSION, asdict(notes))


def _reset_notes_path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "reset.json"


def unfinished_shard(application_dir: Path) -> str | None:
    return read_record(
        _shard_marker_path(application_dir), _SHARD_MARKER_VERSION, lambda document: str(document["shard"])
    )


def mark_unfinished(application_dir: Path, shard: Shard) -> None:
    write_record(_shard_marker_path(application_dir), _SHARD_MARKER_VERSION, {"shard": str(shard)})


def mark_finished(application_dir: Path) -> None:
    path = _shard_marker_path(application_dir)
    if path.exists():
        path.unlink()
        files.sync(path.parent)


def _shard_marker_path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "unfinished-shard.json"
