"""What a restore is asked, what it plans, and what it did."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from streamctl.application.evidence import Clues
from streamctl.model.offsets import OffsetStorage
from streamctl.model.task import Shard, TaskId
from streamctl.model.version import KafkaVersion
from streamctl.snapshots.repository import Snapshot
from streamctl.stores.end_offsets import Until
from streamctl.stores.install import RestoreAction as RestoreAction
from streamctl.stores.install import StorePlan as StorePlan
from streamctl.stores.install import TaskPlan as TaskPlan
from streamctl.workers.resources import is_small_job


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
    snapshot: Snapshot | None = None
    """Stores that have to be built start from it. It also supplies the layout, where the clues leave that open."""

    def wants_task(self, task: TaskId) -> bool:
        """Every instance needs the global stores, whichever partitions it runs."""
        in_partitions = not self.partitions or task.is_global or task.partition in self.partitions
        return in_partitions and (not self.tasks or task in self.tasks)

    def wants_store(self, store: str) -> bool:
        return not self.stores or store in self.stores


@dataclass(frozen=True)
class SkippedStore:
    """A store that is left to Streams."""

    store: str
    kind: str | None
    reason: str


@dataclass(frozen=True)
class ShardAssignment:
    """The tasks of one shard, before --task, --partition and --store are applied."""

    shard: Shard
    tasks: tuple[TaskId, ...]
    is_new: bool
    """Whether this run assigned the tasks. If not, they are those that the directory already holds."""
    tasks_to_build: frozenset[TaskId]
    """The newly assigned tasks that have a store on disk. The shard is unfinished until the directory has them all."""
    process_id: UUID | None
    """The one that the directory already has."""
    warnings: tuple[str, ...]

    def includes(self, task: TaskId) -> bool:
        return task.is_global or task in self.tasks

    @property
    def is_dealt(self) -> bool:
        """The name of `is_new` in release 0.1."""
        return self.is_new

    @property
    def owed(self) -> frozenset[TaskId]:
        """The name of `tasks_to_build` in release 0.1."""
        return self.tasks_to_build


@dataclass(frozen=True)
class RestorePlan:
    application_id: str
    application_dir: Path
    cluster_id: str | None
    offset_storage: OffsetStorage
    tasks: tuple[TaskPlan, ...]
    left: tuple[SkippedStore, ...]
    """The stores that are left to Streams."""
    in_memory: tuple[str, ...]
    purge: bool
    warnings: tuple[str, ...]
    assignment: ShardAssignment | None = None
    snapshot_id: str | None = None

    @property
    def stores(self) -> list[StorePlan]:
        return [store for task in self.tasks for store in task.stores]

    @property
    def is_small(self) -> bool:
        """Whether starting workers would take longer than they save."""
        changing = [store for store in self.stores if store.action is not RestoreAction.NONE]
        return is_small_job([None if store.size is None else store.input_size for store in changing])

    @property
    def home(self) -> OffsetStorage:
        """The name of `offset_storage` in release 0.1."""
        return self.offset_storage

    @property
    def share(self) -> ShardAssignment | None:
        """The name of `assignment` in release 0.1."""
        return self.assignment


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
