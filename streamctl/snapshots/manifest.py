"""The file that makes a snapshot exist and says all about it. docs/snapshot-format.md describes the format.

These structs are that format: never rename a field, and give a new field a default.
"""

import hashlib
import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from streamctl.model.folding import FoldRule, Keep
from streamctl.model.retention import KEEP_EVERYTHING, Retention
from streamctl.model.topics import TopicInfo
from streamctl.model.units import EPOCH

VERSION: Final = 1
SNAPSHOT_ID: Final = r"[12][0-9]{7}T[0-9]{6}\.[0-9]{3}Z-[0-9a-f]{6}"
NAME: Final = r"(?!\.\.?(?:/|\Z))[A-Za-z0-9._-]{1,249}"
"""Of a store or a topic."""

_SnapshotId = Annotated[str, Meta(pattern=rf"\A{SNAPSHOT_ID}\Z")]
_Name = Annotated[str, Meta(pattern=rf"\A{NAME}\Z")]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
_Partition = Annotated[int, Meta(ge=0, lt=1_000_000)]


class DataFile(Struct, frozen=True):
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    size: _Count


class Layer(Struct, frozen=True):
    """The fold of one stretch of a changelog partition, sorted by key."""

    written_by: _SnapshotId
    records: _Count
    plain_size: _Count
    """Before compression."""
    files: tuple[DataFile, ...]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.files)


class LastRecord(Struct, frozen=True):
    """A log may lose the record at an offset, but has another there only if it was cut or created again."""

    offset: _Count
    sha256: str


class SavedPartition(Struct, frozen=True):
    partition: _Partition
    offset: _Count
    """The next to read."""
    layers: tuple[Layer, ...] = ()
    """The oldest first."""
    current_at: _Count = 0
    """When the log was known to have no committed record beyond the offset, in epoch milliseconds. 0 if never."""
    stream_time: Annotated[int, Meta(ge=-1, le=2**63 - 1)] = -1
    last_record: LastRecord | None = None

    @property
    def records(self) -> int:
        return sum(layer.records for layer in self.layers)


class SavedRetention(Struct, frozen=True):
    period: _Count
    segment_interval: _Positive

    @classmethod
    def of(cls, retention: Retention | None) -> "SavedRetention | None":
        return cls(retention.period, retention.segment_interval) if retention else None

    def value(self) -> Retention:
        return Retention(self.period, self.segment_interval)


class SavedRule(Struct, frozen=True):
    """How a store's records were folded."""

    history: bool = False
    key_time_at: Annotated[int, Meta(ge=8, le=1024)] | None = None
    grace: _Count | None = None
    retention: SavedRetention | None = None
    """Records that had expired under this retention may be left out."""

    @property
    def fold_rule(self) -> FoldRule:
        return FoldRule(Keep.HISTORY if self.history else Keep.LATEST, self.key_time_at, self.grace, headers=True)

    def expired_before(self, stream_time: int) -> int:
        retention = self.retention.value() if self.retention else KEEP_EVERYTHING
        return retention.oldest_live_segment(stream_time) * retention.segment_interval


class SavedStore(Struct, frozen=True):
    """A store's layout, in which None is a fact that was not known, and what the snapshot has of its changelog."""

    name: _Name
    subtopology: Annotated[int, Meta(ge=-1, lt=10**9)] | None = None
    possible_kinds: tuple[str, ...] = ()
    presumed_in_memory: bool = False
    changelog: Annotated[str, Meta(pattern=rf"\A({NAME})?\Z")] | None = None
    """Empty for a store that has none."""
    retention: SavedRetention | None = None
    verbatim: bool | None = None
    levels: Annotated[int, Meta(ge=1, le=1024)] | None = None
    key_format: str | None = None
    value_format: str | None = None
    rule: SavedRule = SavedRule()
    recreated_at: _Count = 0
    """When a snapshot last found that the changelog was no longer the one that earlier snapshots have."""
    partitions: tuple[SavedPartition, ...] = ()

    def partition(self, number: int) -> SavedPartition | None:
        if number < len(self.partitions) and self.partitions[number].partition == number:
            return self.partitions[number]
        return next((each for each in self.partitions if each.partition == number), None)


class SavedTopic(Struct, frozen=True):
    id: str | None
    partitions: Annotated[int, Meta(ge=1, le=1_000_000)]
    settings: dict[str, str]
    overrides: tuple[str, ...]

    @property
    def info(self) -> TopicInfo:
        return TopicInfo(self.id, self.settings, self.overrides)


class SavedCommit(Struct, frozen=True):
    topic: _Name
    partition: _Partition
    offset: _Count
    metadata: str


class Unprocessed(Struct, frozen=True):
    """The records of a repartition topic that lay beyond the commit. Its layer is in the order of the log."""

    topic: _Name
    partition: _Partition
    layer: Layer


class Manifest(Struct, frozen=True):
    id: _SnapshotId
    application_id: _Name
    taken_at: _Count
    cluster_id: str | None
    stores: tuple[SavedStore, ...]
    ignored: tuple[_Name, ...]
    """Names that have a changelog, but are no stores of the application."""
    topics: dict[_Name, SavedTopic]
    commits: tuple[SavedCommit, ...]
    why_no_rollback: str | None
    """None for a rollback point: a snapshot during which the application was stopped."""
    unprocessed: tuple[Unprocessed, ...] = ()

    def __post_init__(self) -> None:
        for snapshot_id in {self.id, *(layer.written_by for _, _, layer in self.layers())}:
            time_of_id(snapshot_id)
        for store in self.stores:
            if (store.changelog or store.partitions) and store.changelog not in self.topics:
                raise ValueError(f"the changelog of store {store.name} is not among its topics")

    def store(self, name: str) -> SavedStore | None:
        return next((each for each in self.stores if each.name == name), None)

    def layers(self) -> Iterator[tuple[str, int, Layer]]:
        """Each with the name of its store or repartition topic, and its partition."""
        for store in self.stores:
            yield from ((store.name, each.partition, layer) for each in store.partitions for layer in each.layers)
        yield from ((each.topic, each.partition, each.layer) for each in self.unprocessed)


class NewerFormatError(Exception):
    """The manifest is of a version that a later release writes."""


class _Version(Struct):
    version: int


class _Envelope(_Version):
    sha256: str
    """Of the bytes of the next field."""
    snapshot: msgspec.Raw


def encode_manifest(manifest: Manifest) -> bytes:
    body = msgspec.json.encode(manifest)
    return msgspec.json.encode(_Envelope(VERSION, hashlib.sha256(body).hexdigest(), msgspec.Raw(body)))


def decode_manifest(data: bytes) -> Manifest:
    """Raises NewerFormatError, or ValueError with the cause."""
    try:
        if (version := msgspec.json.decode(data, type=_Version).version) > VERSION:
            raise NewerFormatError
        envelope = msgspec.json.decode(data, type=_Envelope)
        if version != VERSION or hashlib.sha256(envelope.snapshot).hexdigest() != envelope.sha256:
            raise ValueError("its checksum does not match")
        return msgspec.json.decode(envelope.snapshot, type=Manifest)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"it does not parse ({error})") from error


def new_id(time: int, after: str | None) -> str:
    """Ids sort by time. A new id sorts after the newest, even if this machine's clock is behind."""
    moment = EPOCH + timedelta(milliseconds=max(time, time_of_id(after) + 1 if after else 0))
    return f"{moment:%Y%m%dT%H%M%S}.{moment.microsecond // 1000:03}Z-{secrets.token_hex(3)}"


def time_of_id(snapshot_id: str) -> int:
    moment = datetime.fromisoformat(snapshot_id.partition("-")[0])
    return (moment - EPOCH) // timedelta(milliseconds=1)
