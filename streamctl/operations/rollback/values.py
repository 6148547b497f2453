"""What a rollback is asked, and the point in the past that it returns to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.repair.reversal import Reversal
from streamctl.operations.repair.sources import Source
from streamctl.operations.repair.values import RepairRequest
from streamctl.settings.registry import RegistryAddress
from streamctl.snapshots.manifest import SavedRule, SavedTopic
from streamctl.snapshots.repository import Snapshot


@dataclass(frozen=True, kw_only=True)
class RollbackRequest(RepairRequest):
    to: Snapshot | Path
    """A path is that of a backup, from `reset --backup-dir` or from a repair."""
    offsets_file: Path | None = None
    delete_group: bool = False
    discard_clone: bool = False
    replication_factor: int | None = None
    intermediate_topics: Collection[str] = ()
    registry: RegistryAddress | None = None
    """Needed only for the subjects that a rename has overwritten."""


@dataclass(frozen=True)
class SavedLog:
    """One partition of a changelog."""

    store: str
    partition: TopicPartition
    possible_kinds: Sequence[str]
    rule: SavedRule
    source: Source
    end: int | None = None
    """The offset at which the log ended."""
    size: int = 0


@dataclass(frozen=True, kw_only=True)
class RollbackPoint:
    """A snapshot or a backup, in the same terms."""

    name: str
    cluster_id: str | None
    taken_at: int | None
    topics: Mapping[str, SavedTopic]
    logs: Sequence[SavedLog]
    commits: Mapping[TopicPartition, Commit]
    unprocessed: Mapping[TopicPartition, Source]
    """The records that repartition topics held beyond the commits."""
    lists_every_topic: bool = True
    """If so, an internal topic that is not in `topics` is newer than the point."""
    absent: Collection[str] = ()
    """Internal topics that are known to be the application's, and did not exist."""
    replication_factor: int | None = None
    warnings: Sequence[str] = ()
    reversal: Reversal | None = None
