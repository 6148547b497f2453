"""What `snapshot create` is asked, what it plans, and what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from streamctl.application.evidence import Clues
from streamctl.application.questions import Question
from streamctl.model.folding import Omitted
from streamctl.model.layout import StoreLayout
from streamctl.model.topics import Span, TopicPartition
from streamctl.snapshots.manifest import Layer, Manifest, SavedPartition, SavedRule
from streamctl.snapshots.repository import Repository, Snapshot
from streamctl.workers.resources import is_small_job


@dataclass(frozen=True, kw_only=True)
class SnapshotRequest:
    """The fields mean what the flags of the same names do."""

    repository: Repository
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    full: bool = False
    merge: bool = False
    allow_unknown: bool = False
    scratch_dir: Path | None = None


class StoreChange(StrEnum):
    """What has become of a store since the previous snapshot."""

    GAINED = "gained"
    LOST = "lost"
    RECREATED = "recreated"


class NotCovered(NamedTuple):
    store: str
    reason: str


@dataclass(frozen=True)
class PartitionPlan:
    span: Span
    """The offsets to read."""
    kept: SavedPartition
    """The partition as it will be saved, before the new layer is added."""
    merged: tuple[Layer, ...]
    """The previous snapshot's layers that go into the new layer."""
    omitted: Omitted | None
    """Set if the new layer will be the only one, so that nothing older needs to be hidden by it."""
    size: int | None
    """About how many bytes of records are read, from the log and the merged layers."""

    @property
    def writes(self) -> bool:
        return bool(self.span.length or self.merged)


@dataclass(frozen=True)
class ChangelogPlan:
    layout: StoreLayout
    rule: SavedRule = field(default_factory=SavedRule)
    partitions: tuple[PartitionPlan, ...] = ()


@dataclass(frozen=True)
class SnapshotPlan:
    repository: Repository
    previous: Snapshot | None
    outline: Manifest
    """The new manifest, with no store yet."""
    stores: tuple[ChangelogPlan, ...]
    not_covered: tuple[NotCovered, ...]
    questions: tuple[Question, ...]
    """What a restore from this snapshot will still need to be told."""
    changes: Mapping[str, StoreChange]
    unprocessed: tuple[Span, ...]
    """Of a stopped application's repartition topics."""
    ends: Mapping[TopicPartition, int]
    """Of a stopped application's internal topics. They must not move while the snapshot is taken."""
    warnings: tuple[str, ...]
    scratch_dir: Path | None

    @property
    def is_small(self) -> bool:
        """Whether starting workers would take longer than they save."""
        return is_small_job([each.size for store in self.stores for each in store.partitions if each.writes])


@dataclass(frozen=True)
class SnapshotResult:
    plan: SnapshotPlan
    snapshot: Snapshot
    records: Mapping[str, int]
    """How many were read from each store's changelog."""
    seconds: float
