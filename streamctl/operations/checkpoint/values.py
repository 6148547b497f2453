"""The request for a migration, and its plan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.application.evidence import Clues
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.model.version import KafkaVersion
from streamctl.state.offsets_family import StoredOffsets


@dataclass(frozen=True, kw_only=True)
class MigrationRequest:
    state_dir: Path
    kafka_version: KafkaVersion
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    tasks: Collection[TaskId] = ()
    at_least_once: bool = False
    """The application is known not to use exactly-once, so a store that was left open is still good."""
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class DatabaseChange:
    path: Path
    """Where the database is, or for a store with no segment, will be."""
    save: StoredOffsets | None = None
    drop_offsets: bool = False
    rewrite_size: int = 0
    """How many bytes of table files have to be written anew."""


@dataclass(frozen=True)
class StoreMigration:
    store: str
    offsets: Mapping[TopicPartition, int]
    """The offsets from which the store will resume."""
    saved_at: int
    """New files get this time, in nanoseconds, so that old state does not pass for fresh."""
    databases: tuple[DatabaseChange, ...] = ()
    files: Mapping[Path, Mapping[TopicPartition, int]] = field(default_factory=dict)
    """The store's own checkpoint and position files. One with no entries is removed."""
    note: str = ""

    @property
    def rewrite_size(self) -> int:
        return sum(each.rewrite_size for each in self.databases)

    @property
    def changes(self) -> bool:
        return bool(self.databases or self.files)


@dataclass(frozen=True)
class TaskMigration:
    task: TaskId
    stores: tuple[StoreMigration, ...]
    checkpoint: Mapping[TopicPartition, int] | None
    """The new entries of .checkpoint; None if it stays as it is."""
    warnings: tuple[str, ...] = ()
    """Each has {tasks} where the tasks that share it are to be named."""
    fingerprint: str = ""

    @property
    def changes(self) -> bool:
        return self.checkpoint is not None or any(store.changes for store in self.stores)


@dataclass(frozen=True)
class MigrationPlan:
    application_id: str
    application_dir: Path
    version: KafkaVersion
    tasks: tuple[TaskMigration, ...]
    space_needed: int
    warnings: tuple[str, ...]

    @property
    def changing(self) -> list[TaskMigration]:
        return [task for task in self.tasks if task.changes]
