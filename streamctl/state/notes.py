"""The small versioned JSON files in which streamctl remembers what Streams' own files cannot say."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.retention import Retention
from streamctl.model.task import Shard, TaskId
from streamctl.model.topics import NO_TOPIC_ID, TopicPartition
from streamctl.state import files
from streamctl.state.directory import OWN_DIRECTORY, StoreDir, identities
from streamctl.textfile import TooLargeError, read_at_most

_VERSION = 1
_LARGEST = 16 << 20
_DELETE = "Delete the file. It holds only streamctl's own notes."

S = TypeVar("S", bound=msgspec.Struct)


@dataclass(frozen=True)
class StoreNote:
    """Where a restored store came from, and how far it was restored."""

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
    """All the application's in-memory stores. A restore may be partial, so a missing directory proves nothing."""
    unbuilt: tuple[str, ...] = ()
    """The task's persistent stores with a changelog that the restore left out."""


@dataclass(frozen=True)
class ResetNotes:
    """What a rerun of reset needs, as cleared state no longer shows which topics are the application's."""

    stores: list[str] = field(default_factory=list)
    topics_read: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    """The tokens of --once for which the state has been cleared."""


# These structs are the format of the files: never rename a field. All other code uses the classes above.


class _RetentionJson(msgspec.Struct, forbid_unknown_fields=True):
    period: int
    segment_interval: int


class _StoreJson(msgspec.Struct, forbid_unknown_fields=True):
    cluster_id: str | None
    topic: str
    topic_id: str | None
    offsets: dict[str, int]
    current_at: int
    stream_time: int | None
    retention: _RetentionJson | None
    identities: dict[str, str]
    written_at: int
    assumed: bool
    portable: bool


class _TaskJson(msgspec.Struct):
    stores: dict[str, _StoreJson]
    in_memory: tuple[str, ...]
    unbuilt: tuple[str, ...] = ()


class _ResetJson(msgspec.Struct):
    stores: list[str]
    topics_read: list[str]
    tokens: list[str]


class _ShardJson(msgspec.Struct):
    shard: str


class _RelocationJson(msgspec.Struct):
    id: str


def notes_path(application_dir: Path, task: TaskId) -> Path:
    return application_dir / OWN_DIRECTORY / "notes" / f"{task}.json"


def read_notes(application_dir: Path, task: TaskId) -> TaskNotes | None:
    if (saved := _read(notes_path(application_dir, task), _TaskJson)) is None:
        return None
    return TaskNotes({name: _from_json(each) for name, each in saved.stores.items()}, saved.in_memory, saved.unbuilt)


def write_notes(application_dir: Path, task: TaskId, notes: TaskNotes) -> None:
    write_notes_together(application_dir, {task: notes})


def write_notes_together(application_dir: Path, tasks: Mapping[TaskId, TaskNotes]) -> None:
    contents = {}
    for task, notes in tasks.items():
        files.make_directory((path := notes_path(application_dir, task)).parent)
        contents[path] = notes_text(notes)
    files.write_each_atomically(contents)


def notes_text(notes: TaskNotes) -> str:
    stores = {name: _to_json(note) for name, note in notes.stores.items()}
    return _text(_TaskJson(stores, notes.in_memory, notes.unbuilt))


def read_reset_notes(application_dir: Path) -> ResetNotes:
    saved = _read(_reset_notes_path(application_dir), _ResetJson)
    return ResetNotes(saved.stores, saved.topics_read, saved.tokens) if saved else ResetNotes()


def write_reset_notes(application_dir: Path, notes: ResetNotes) -> None:
    _write(_reset_notes_path(application_dir), _ResetJson(notes.stores, notes.topics_read, notes.tokens))


def unfinished_shard(application_dir: Path) -> str | None:
    saved = _read(_shard_marker_path(application_dir), _ShardJson)
    return saved.shard if saved else None


def mark_unfinished(application_dir: Path, shard: Shard) -> None:
    _write(_shard_marker_path(application_dir), _ShardJson(str(shard)))


def mark_finished(application_dir: Path) -> None:
    path = _shard_marker_path(application_dir)
    if path.exists():
        path.unlink()
        files.sync(path.parent)


def last_relocation(application_dir: Path) -> str | None:
    """The id of the repair that last moved this directory's stores to other names or tasks."""
    saved = _read(_relocation_path(application_dir), _RelocationJson)
    return saved.id if saved else None


def note_relocation(application_dir: Path, relocation_id: str) -> None:
    _write(_relocation_path(application_dir), _RelocationJson(relocation_id))


def _relocation_path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "relocation.json"


def _reset_notes_path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "reset.json"


def _shard_marker_path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "unfinished-shard.json"


def _from_json(saved: _StoreJson) -> StoreNote:
    return StoreNote(
        cluster_id=saved.cluster_id,
        topic=saved.topic,
        topic_id=None if saved.topic_id == NO_TOPIC_ID else saved.topic_id,
        offsets=saved.offsets,
        current_at=saved.current_at,
        stream_time=saved.stream_time,
        retention=Retention(saved.retention.period, saved.retention.segment_interval) if saved.retention else None,
        identities=saved.identities,
        written_at=saved.written_at,
        assumed=saved.assumed,
        portable=saved.portable,
    )


def _to_json(note: StoreNote) -> _StoreJson:
    return _StoreJson(
        cluster_id=note.cluster_id,
        topic=note.topic,
        topic_id=note.topic_id,
        offsets=note.offsets,
        current_at=note.current_at,
        stream_time=note.stream_time,
        retention=_RetentionJson(note.retention.period, note.retention.segment_interval) if note.retention else None,
        identities=note.identities,
        written_at=note.written_at,
        assumed=note.assumed,
        portable=note.portable,
    )


def _read(path: Path, struct: type[S]) -> S | None:
    """None if there is no such file."""
    try:
        # Not msgspec's parser, which refuses a byte order mark, and the surrogates of names that are not UTF-8.
        document = json.loads(read_at_most(path, _LARGEST))
        if document["version"] != _VERSION:
            raise UnsupportedError(f"{path} was written by a newer streamctl.", "Upgrade streamctl.")
        return msgspec.convert(document, struct)
    except FileNotFoundError:
        return None
    except TooLargeError as error:
        raise DamagedError(f"{path} is damaged: {error}.", _DELETE) from error
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise DamagedError(f"{path} is damaged.", _DELETE) from error


def _write(path: Path, saved: msgspec.Struct) -> None:
    files.make_directory(path.parent)
    files.write_atomically(path, _text(saved))


def _text(saved: msgspec.Struct) -> str:
    return json.dumps({"version": _VERSION, **msgspec.to_builtins(saved)}, indent=2) + "\n"
