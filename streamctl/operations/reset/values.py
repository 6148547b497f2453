"""What a reset is asked, what it plans, and what it did."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from streamctl.errors import UsageError
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.ownership import TopicAction


@dataclass(frozen=True)
class ToEarliest:
    pass


@dataclass(frozen=True)
class ToLatest:
    pass


@dataclass(frozen=True)
class ToOffset:
    offset: int


@dataclass(frozen=True)
class ShiftBy:
    records: int


@dataclass(frozen=True)
class ToTime:
    time: int


@dataclass(frozen=True)
class ByDuration:
    milliseconds: int


@dataclass(frozen=True)
class ToOffsets:
    offsets: Mapping[TopicPartition, int]


Target: TypeAlias = ToEarliest | ToLatest | ToOffset | ShiftBy | ToTime | ByDuration | ToOffsets


@dataclass(frozen=True, kw_only=True)
class ResetRequest:
    """The fields mean what the flags of the same names do."""

    application_id: str | None = None
    input_topics: Mapping[str, Collection[int] | None] = field(default_factory=dict)
    """Each with its partitions to move, or None for all."""
    all_input_topics: bool = False
    intermediate_topics: Collection[str] = ()
    target: Target = field(default_factory=ToEarliest)
    read_committed: bool = False
    """Whether a log ends at its last stable offset, as isolation.level tells Kafka's resetter."""
    uncommitted_at_start: bool = False
    """Whether a shift starts at the log start where there is no commit, as auto.offset.reset tells it."""
    internal_topics: Collection[str] = ()
    delete_topics: Collection[str] = ()
    keep_topics: Collection[str] = ()
    strict: bool = False
    topology: Path | None = None
    layout: Path | None = None
    state_dirs: Sequence[Path] = ()
    tasks: Collection[TaskId] = ()
    once: str | None = None
    purge: bool = False
    offsets_only: bool = False
    delete_group: bool = False
    delete_subjects: bool = False
    backup_dir: Path | None = None
    force: bool = False
    missing_ok: bool = False

    def __post_init__(self) -> None:
        deleting = (self.internal_topics, self.delete_topics, self.delete_group, self.delete_subjects, self.purge)
        if self.offsets_only and (any(deleting) or self.backup_dir):
            raise UsageError(
                "--offsets-only deletes nothing, so it cannot be combined with --internal-topics, --delete-topic, "
                "--delete-group, --delete-subjects, --purge or --backup-dir."
            )
        if self.once == "":
            raise UsageError("The token of --once is empty.", "Pass a token, such as `--once release-42`.")

    @property
    def lacks_inputs(self) -> bool:
        """Whether it asks for offsets to move, and names no topic."""
        has_inputs = self.input_topics or self.all_input_topics or isinstance(self.target, ToOffsets)
        wants_a_move = self.target != ToEarliest() or (self.offsets_only and not self.intermediate_topics)
        return wants_a_move and not has_inputs


@dataclass(frozen=True)
class Seek:
    partition: TopicPartition
    current: int | None
    target: int
    end: int
    note: str = ""
    """Says why the target is not the one asked for."""


@dataclass(frozen=True)
class TopicPlan:
    topic: str
    action: TopicAction
    reason: str
    size: int | None
    chosen: bool
    """A flag named it, so new evidence does not overrule the action."""

    @property
    def fate(self) -> TopicAction:
        """The earlier name of `action`."""
        return self.action


@dataclass(frozen=True)
class TaskToClear:
    task: TaskId
    size: int


@dataclass(frozen=True)
class LocalPlan:
    application_dir: Path
    tasks: tuple[TaskToClear, ...]
    """As they were when the plan was made. A running instance may gain or lose some before it stops."""


@dataclass(frozen=True, kw_only=True)
class ResetPlan:
    """What a reset will do. `plan_reset` and `load_plan` return it, and `apply_reset` carries it out."""

    application_id: str
    cluster_id: str | None = None
    local_only: bool = False
    token: str = ""
    """Tells this reset from others, in the commits that it leaves while it is under way."""
    seeks: tuple[Seek, ...] = ()
    rests_on_commits: bool = False
    """Whether the targets were counted from the commits, so that the plan is out of date once a commit moves."""
    inputs: Mapping[str, int] | None = None
    """The partition count of each topic that the application is known to read. None where a plan does not say."""
    knows_every_input: bool = False
    """Whether ACLs are known to have hidden no input."""
    unread: tuple[TopicPartition, ...] = ()
    """The input partitions whose first records the rebuilt state will lack."""
    is_rerun: bool = False
    """Whether an unfinished reset came before, which may have deleted topics already."""
    topics: tuple[TopicPlan, ...] = ()
    topic_ids: Mapping[str, str | None] = field(default_factory=dict)
    """The ids of the topics that the reset deletes, or moves offsets in."""
    local: tuple[LocalPlan, ...] = ()
    only_tasks: tuple[TaskId, ...] = ()
    once: str | None = None
    purge: bool = False
    offsets_only: bool = False
    delete_group: bool = False
    subjects: tuple[str, ...] = ()
    delete_subjects: bool = False
    backup_dir: Path | None = None
    force: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def topics_to_delete(self) -> list[str]:
        return [each.topic for each in self.topics if each.action is TopicAction.DELETE]

    @property
    def doomed(self) -> list[str]:
        """The earlier name of `topics_to_delete`."""
        return self.topics_to_delete

    @property
    def deletes_state(self) -> bool:
        """Whether what the cluster holds of the state goes, or may have gone in an earlier try."""
        return bool(self.topics_to_delete) or (self.is_rerun and not self.offsets_only)

    @property
    def application_dirs(self) -> list[Path]:
        return [each.application_dir for each in self.local]


@dataclass
class ResetResult:
    """What a reset did."""

    plan: ResetPlan
    saved_offsets: Path | None = None
    cleared: list[LocalPlan] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    old_offsets: dict[TopicPartition, int] = field(default_factory=dict)
    """The offsets in the file `saved_offsets`."""
    can_roll_back: bool = False
    """Whether the plan's `backup_dir` has all that `plan_rollback` needs."""
