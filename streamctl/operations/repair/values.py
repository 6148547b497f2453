"""The plan of a repair: all that the writer will do, as one plain value.

The structs are also the format of --save-plan and of the journal: never rename a field, and give a new field a default.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from streamctl.application.evidence import Clues
from streamctl.model.topics import NewTopic, TopicPartition
from streamctl.operations.repair.reversal import Reversal
from streamctl.operations.repair.sources import Source
from streamctl.registry.subjects import Subject
from streamctl.snapshots.manifest import SavedRetention
from streamctl.workers.resources import is_small_job


@dataclass(frozen=True, kw_only=True)
class RepairRequest:
    """What all repairs are asked. The fields mean what the flags of the same names do."""

    application_id: str | None = None
    state_dirs: Sequence[Path] = ()
    clues: Clues = field(default_factory=Clues)
    backup_dir: Path | None = None
    wait: float | None = None
    """Seconds to wait for the application to stop, before RunningError. With None, the plan only warns."""
    scratch_dir: Path | None = None


class WriteMethod(StrEnum):
    """How a partition comes to hold its source's records. Each can be repeated, from wherever a kill has left it."""

    APPEND = "append"
    """Appends every record."""
    MATCH = "match"
    """Appends the records that differ from the log's, and a tombstone for each key that only the log has."""
    FILL = "fill"
    """Appends the records whose keys the log has no record of."""
    REPLACE = "replace"
    """Deletes the log's records, and then appends every record. The offsets keep rising."""
    REQUEUE = "requeue"
    """For a repartition topic: appends every record, and the group's offset moves to the first of them."""


class Stage(StrEnum):
    PLANNED = "planned"
    BEGUN = "begun"
    """What will be overwritten is saved, and the cluster may have been changed."""
    WRITTEN = "written"
    """Only the state directories are left to do."""
    SET_ASIDE = "set-aside"
    """The tasks whose stores move are in their backups, from which the new tasks are put together."""


class Write(Struct, frozen=True):
    topic: str
    number: int
    method: WriteMethod
    source: Source
    store: str | None = None
    records: int | None = None
    """How many will be written, where planning has counted them."""
    size: int | None = None
    """About how many bytes are read."""
    outdates_disks: bool = False
    """Whether a disk's saved offset in this partition no longer leads to the right rows."""

    @property
    def partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


class Move(Struct, frozen=True):
    """A change of one of the group's commits. None stands for no commit."""

    topic: str
    number: int
    current: int | None
    target: int | None
    metadata: str = ""

    @property
    def partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


class StoreUpdate(Struct, frozen=True):
    store: str
    topic: str
    kind: str
    keeps_rows: bool
    """The rows are those that were written, so only the offset changes. Otherwise the store is rebuilt."""
    retention: SavedRetention | None = None
    levels: int | None = None


class CarriedStore(Struct, frozen=True):
    """A store whose files come from a task that was set aside."""

    store: str
    from_task: str
    from_store: str
    is_logged: bool
    keeps_position: bool


class TaskUpdate(Struct, frozen=True):
    """What happens to one task directory once the changelogs are written."""

    application_dir: str
    task: str
    stores: tuple[StoreUpdate, ...]
    offsets_in_stores: bool = False
    why_cleared: str | None = None
    """Set if the task cannot be rebuilt here. It is then moved aside, and Streams restores it."""
    carried: tuple[CarriedStore, ...] | None = None
    """If set, the task is made anew, of these stores and those that are rebuilt."""


class Renamed(Struct, frozen=True):
    """For people, and for the history: a changelog or repartition topic, a store or a sub-topology."""

    what: str
    old: str
    new: str
    reason: str = ""


class PartitionSize(Struct, frozen=True):
    """What one partition of a store holds after a rescale."""

    store: str
    number: int
    records: int
    size: int
    partitioner: str


class Undo(Struct, frozen=True):
    directory: str
    arguments: tuple[str, ...]
    """Of the streamctl command that undoes the repair, less the connection's flags and --execute."""
    files: dict[str, str] = {}
    """The text files to save, by name. With none, the commits and the topics below are saved."""
    topics: tuple[str, ...] = ()
    """The internal topics that are known to be the application's, whether or not they exist."""
    reversal: Reversal | None = None


class Seen(Struct, frozen=True):
    """The cluster and the disks as the plan found them. The plan holds only while they stay so."""

    topic_ids: dict[str, str | None]
    """None for a topic that did not exist."""
    ends: tuple[tuple[str, int, int], ...]
    commits: tuple[tuple[str, int, int], ...]
    """This and the above have a topic, a partition and an offset in each entry."""
    fingerprints: dict[str, str] = {}
    """By task directory."""
    partitions: dict[str, int] = {}
    """Of the topics whose number of partitions the plan rests on."""
    source_commits: tuple[tuple[str, int, int], ...] = ()
    """Those of the plan's `source_id`."""


def noun_for(command: str) -> str:
    """What a sentence calls one run of a command."""
    return {"rename-store": "rename", "republish": "republishing"}.get(command, command)


class RepairPlan(Struct, frozen=True, kw_only=True):
    """What a repair will do. `plan_edit`, `plan_rescale` and the like return it, for `apply_repair`."""

    id: str
    command: str
    token: str
    """The same for every run of one command line."""
    application_id: str
    cluster_id: str | None
    summary: str
    """Follows the command's name, as in "rollback to snapshot X"."""
    seen: Seen
    stage: Stage = Stage.PLANNED
    supersedes: str | None = None
    """The id of the unfinished repair that this one takes the place of."""
    application_dirs: tuple[str, ...] = ()
    undo: Undo | None = None
    """None if nothing is overwritten."""
    source_id: str | None = None
    """Another application whose topics are read, and which must be stopped too."""
    removed_topics: tuple[str, ...] = ()
    """They are deleted first. Those that are also new topics are created again."""
    new_topics: tuple[NewTopic, ...] = ()
    grown_topics: dict[str, int] = {}
    new_settings: dict[str, dict[str, str | None]] = {}
    """Of existing topics. None takes a setting back to the broker's default."""
    subjects: tuple[Subject, ...] = ()
    writes: tuple[Write, ...] = ()
    lasting_settings: dict[str, dict[str, str | None]] = {}
    """The settings that topics get back, after a cleanup.policy that lets their records be deleted."""
    delete_group: bool = False
    moves: tuple[Move, ...] = ()
    tasks: tuple[TaskUpdate, ...] = ()
    tasks_set_aside: tuple[tuple[str, str], ...] = ()
    """An application directory and a task in each entry."""
    renames: tuple[Renamed, ...] = ()
    sizes: tuple[PartitionSize, ...] = ()
    is_preview: bool = False
    """It is for partition counts that the inputs do not have, and cannot be carried out."""
    outdated_tables: tuple[str, ...] = ()
    """The stores that are restored from an input whose commit goes back, or that have changed their kind."""
    outdated_tasks: tuple[str, ...] = ()
    """If set, only these tasks are to be cleared on other disks, whose other tasks may be the only copy."""
    in_memory: tuple[str, ...] = ()
    left_out: tuple[tuple[str, int | None, str], ...] = ()
    """What the repair cannot cover: a store, its partition unless all are meant, and the reason."""
    limits: tuple[str, ...] = ()
    """What no write to a changelog can do, in sentences."""
    warnings: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        of_topics = self.new_topics or self.removed_topics or self.grown_topics or self.new_settings or self.subjects
        of_disks = self.tasks or self.tasks_set_aside
        return not (of_topics or of_disks or self.writes or self.moves or self.delete_group or self.supersedes)

    @property
    def reads_backup(self) -> bool:
        """Whether the records to write are taken from the repair's own backup."""
        directories = {Path(getattr(each.source, "directory", "")) for each in self.writes}
        return self.undo is not None and any(each.is_relative_to(self.undo.directory) for each in directories)

    @property
    def is_small(self) -> bool:
        """Whether starting workers would take longer than they save."""
        sizes = [each.size for each in self.writes]
        return is_small_job([None if None in sizes else sum(filter(None, sizes))])

    @property
    def outdated_stores(self) -> list[str]:
        """Those that other disks must not resume."""
        return sorted({*(e.store for e in self.writes if e.outdates_disks and e.store), *self.outdated_tables})


@dataclass(frozen=True)
class RepairResult:
    plan: RepairPlan
    records: Mapping[TopicPartition, int]
    """How many this run wrote to each partition."""
    seconds: float
