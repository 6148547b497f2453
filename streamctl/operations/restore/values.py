"""What a restore is asked, what it plans, and what it did."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from uuid import UUID

from streamctl.application.evidence import Clues
from streamctl.model.offsets import OffsetStorage
from streamctl.model.retention import Retention
from streamctl.model.task import Shard, TaskId
from streamctl.model.topics import Span, TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.stores.end_offsets import Until


@dataclass(frozen=True, kw_only=True)
class RestoreRequest:
    """The fields mean what the flags of the same names do."""

    state_dir: Path
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    kafka_version: KafkaVersion | None = None
    tasks: Collection[TaskId] = ()
    stores: Collection[str] = ()
    partitions: Collection[int] = ()
    shard: Shard | None = None
    until: Until = field(default_factory=Until)
    assume_defaults: bool = False
    skip_unknown: bool = False
    rebuild: bool = False
    allow_rebuild: bool = False
    purge: bool = False
    missing_ok: bool = False
    check_space: bool = True
    at_least_once: bool = False
    """The application is known not to use exactly-once."""
    scratch_dir: Path | None = None

    def wants_task(self, task: TaskId) -> bool:
        """Every instance needs the global stores, whichever partitions it runs."""
        in_partitions = not self.partitions or task.is_global or task.partition in self.partitions
        return in_partitions and (not self.tasks or task in self.tasks)

    def wants_store(self, store: str) -> bool:
        return not self.stores or store in self.stores


class RestoreAction(StrEnum):
    BUILD = "build"
    REBUILD = "rebuild"
    CATCH_UP = "catch-up"
    NONE = "up-to-date"


@dataclass(frozen=True)
class StorePlan:
    task: TaskId
    store: str
    kind: str
    action: RestoreAction
    reason: str
    """Why the state that is there is not caught up."""
    spans: tuple[Span, ...]
    offsets: Mapping[TopicPartition, int]
    """As they will be saved."""
    size: int | None
    """About how many bytes of the log are to be read."""
    retention: Retention | None
    stream_time: int | None
    topic_id: str | None
    current_at: int
    assumed: bool
    unconfirmed: bool = False
    """The store is kept, though nothing could show that it was made from this very topic."""
    levels: int | None = None
    """Those of the application's RocksDB, if they are known."""

    @property
    def topic(self) -> str:
        return self.spans[0].partition.topic

    @property
    def length(self) -> int:
        return sum(span.length for span in self.spans)


@dataclass(frozen=True)
class TaskPlan:
    task: TaskId
    stores: tuple[StorePlan, ...]
    fingerprint: str
    """Of the task's directory when the plan was made."""
    unbuilt: tuple[str, ...] = ()
    """The task's other stores that are persistent and have a changelog."""


@dataclass(frozen=True)
class SkippedStore:
    """A store that is left to Streams."""

    store: str
    kind: str | None
    reason: str


@dataclass(frozen=True)
class ShardAssignment:
    """What falls to a shard, before any filter."""

    shard: Shard
    tasks: tuple[TaskId, ...]
    is_dealt: bool
    """If not, the tasks are those that the directory already holds."""
    owed: frozenset[TaskId]
    """The dealt tasks that have something on disk. The directory is half filled until it holds them all."""
    process_id: UUID | None
    """The one that the directory already has."""
    warnings: tuple[str, ...]

    def includes(self, task: TaskId) -> bool:
        return task.is_global or task in self.tasks


@dataclass(frozen=True)
class RestorePlan:
    application_id: str
    application_dir: Path
    cluster_id: str | None
    home: OffsetStorage
    tasks: tuple[TaskPlan, ...]
    left: tuple[SkippedStore, ...]
    in_memory: tuple[str, ...]
    purge: bool
    warnings: tuple[str, ...]
    share: ShardAssignment | None = None

    @property
    def stores(self) -> list[StorePlan]:
        return [store for task in self.tasks for store in task.stores]

    @property
    def is_small(self) -> bool:
        """Whether starting workers would take longer than they save."""
        sizes = [store.size for store in self.stores if store.action is not RestoreAction.NONE]
        return len(sizes) <= 16 and None not in sizes and sum(filter(None, sizes)) < 32 << 20


@dataclass
class RestoreResult:
    plan: RestorePlan
    records: dict[tuple[TaskId, str], int] = field(default_factory=dict)
    """How many were applied to each store."""
    backups: dict[Path, int] = field(default_factory=dict)
    """Where replaced state went, and its size."""
    finished: list[TaskId] = field(default_factory=list)
    seconds: float = 0.0
    process_id: UUID | None = None
    """That of a shard's directory."""
