"""What a reset is asked, and what it plans."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamctl.application.ownership import Fate
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition


@dataclass(frozen=True, kw_only=True)
class ResetRequest:
    """The fields mean what the flags of the same names do."""

    application_id: str
    input_topics: Collection[str] = ()
    state_dirs: Sequence[Path] = ()
    delete_topics: Collection[str] = ()
    keep_topics: Collection[str] = ()
    purge: bool = False
    missing_ok: bool = False


@dataclass(frozen=True)
class Seek:
    partition: TopicPartition
    current: int | None
    target: int
    end: int


@dataclass(frozen=True)
class TopicPlan:
    topic: str
    fate: Fate
    reason: str
    size: int | None
    topic_id: str | None


@dataclass(frozen=True)
class LocalTask:
    application_dir: Path
    task: TaskId
    size: int
    backup: Path | None
    """Where it will be moved to; None if it will be deleted."""


@dataclass(frozen=True)
class ResetPlan:
    application_id: str
    seeks: tuple[Seek, ...]
    topics: tuple[TopicPlan, ...]
    application_dirs: tuple[Path, ...]
    local: tuple[LocalTask, ...]
    purge: bool
    warnings: tuple[str, ...]

    @property
    def doomed(self) -> list[TopicPlan]:
        return [topic for topic in self.topics if topic.fate is Fate.DELETE]
