"""What a verification is asked, and what it finds."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Final, NamedTuple

from streamctl.application.evidence import Clues
from streamctl.application.placement.values import Placement
from streamctl.errors import UsageError
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition


@dataclass(frozen=True, kw_only=True)
class VerifyRequest:
    """Which state `verify_state` is to check, and how."""

    state_dir: Path
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    stores: Collection[str] = ()
    tasks: Collection[TaskId] = ()
    against: Path | None = None
    """Another copy of the state, which takes the changelog's place."""
    checksums: bool = False
    examples: int = 3
    """Rows to keep of each sort of difference, for each store and task."""
    scratch_dir: Path | None = None

    def __post_init__(self) -> None:
        if self.examples < 0:
            raise UsageError("--examples cannot be negative.")


class RowOutcome(StrEnum):
    """What it means that a row's bytes are not those expected."""

    MISSING = "missing"
    EXTRA = "extra"
    DIFFERING = "differing"
    NOT_CHECKABLE = "not_checkable"
    """Compaction or retention has removed the records that would tell."""
    AHEAD = "ahead"
    """The row matches a record beyond the store's saved offset."""
    EXPIRED = "expired"
    EQUIVALENT = "equivalent"


FAULTS: Final = (RowOutcome.MISSING, RowOutcome.EXTRA, RowOutcome.DIFFERING)


class StoreVerdict(StrEnum):
    """The result for one store in one task."""

    MATCHES = "matches"
    DIFFERS = "differs"
    MISPLACED = "misplaced"
    """The store matches its changelog, but its keys are not in the tasks that get their records."""
    DAMAGED = "damaged"
    INTACT = "intact"
    """The checksums are right. The rows were not compared."""
    UNCHECKED = "unchecked"
    """The store should have been compared, and could not be."""
    SKIPPED = "skipped"
    """There is nothing to compare the store with."""


class Difference(NamedTuple):
    """One key's value on either side, in the form of the store's newest column family."""

    segment: int | None
    key: bytes
    expected: bytes | None
    found: bytes | None

    @property
    def fault(self) -> RowOutcome:
        if self.found is None:
            return RowOutcome.MISSING
        return RowOutcome.EXTRA if self.expected is None else RowOutcome.DIFFERING

    def reversed(self) -> "Difference":
        return self._replace(expected=self.found, found=self.expected)


@dataclass(frozen=True)
class StoreCheck:
    """One store in one task."""

    task: TaskId
    store: str
    verdict: StoreVerdict
    kind: str | None = None
    offsets: Mapping[TopicPartition, int] = field(default_factory=dict)
    """As Streams saves them."""
    rows: int | None = None
    counts: Counter[RowOutcome] = field(default_factory=Counter)
    examples: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    """Why the store was not compared, or what may explain a difference."""
    placement: Placement | None = None
    """Of the store in all its tasks. None for a global store, and for one that was not compared."""
    misplaced: int | None = None
    """Rows whose keys now go to another task. They are counted only if the placement is wrong."""


class MisplacedKey(NamedTuple):
    """A key whose row is in `task`, although its records now go to `belongs_in`."""

    task: TaskId
    store: str
    key: bytes
    belongs_in: TaskId


class DatabaseCheck(NamedTuple):
    """The checksums of one RocksDB database: a store, or one of its segments."""

    task: TaskId
    store: str
    path: Path
    rows: int | None
    damage: str | None


@dataclass(frozen=True)
class Verification:
    """What `verify_state` found. `ok` says whether the state passed."""

    application_id: str
    stores: tuple[StoreCheck, ...]
    databases: tuple[DatabaseCheck, ...]
    """The databases whose checksums were read."""
    against: Path | None = None
    warnings: tuple[str, ...] = ()
    misplaced_keys: tuple[MisplacedKey, ...] = ()
    """Some examples for each store, not every key."""
    absent_tasks: tuple[TaskId, ...] = ()
    absent_stores: tuple[str, ...] = ()
    """What the application has and this directory does not, so that the result says nothing of it."""
    named: tuple[TaskId | str, ...] = ()
    """The tasks and stores that the request names."""

    def having(self, verdict: StoreVerdict) -> list[StoreCheck]:
        return [each for each in self.stores if each.verdict is verdict]

    @property
    def named_but_skipped(self) -> list[StoreCheck]:
        """The checks of each task or store that was asked for by name, and of which nothing was checked."""
        checked = {
            name for each in self.stores if each.verdict is not StoreVerdict.SKIPPED for name in (each.task, each.store)
        }
        unmet = set(self.named) - checked
        return [each for each in self.stores if unmet & {each.task, each.store}]

    @property
    def ok(self) -> bool:
        """Something was checked, as was all that was named, and all that could be checked passed."""
        verdicts = {each.verdict for each in self.stores} - {StoreVerdict.SKIPPED}
        return verdicts in ({StoreVerdict.MATCHES}, {StoreVerdict.INTACT}) and not self.named_but_skipped
