"""What a check can find, and what that means for the next start."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple, TypeAlias

from streamctl.errors import UsageError
from streamctl.model.names import suggestion
from streamctl.model.task import TaskId


class Check(StrEnum):
    """Scripts rely on these names."""

    OFFSET_MISSING = "offset-missing"
    OFFSET_MALFORMED = "offset-malformed"
    OFFSET_UNKNOWN = "offset-unknown"
    BEHIND_LOG_START = "behind-log-start"
    NEAR_LOG_START = "near-log-start"
    AHEAD_OF_LOG_END = "ahead-of-log-end"
    AHEAD_OF_COMMIT = "ahead-of-commit"
    OTHER_LOG = "other-log"
    UNCLEAN_CLOSE = "unclean-close"
    SEGMENTS_DISAGREE = "segments-disagree"
    STORE_FORMAT = "store-format"
    STORE_DAMAGED = "store-damaged"
    STORE_MISSING = "store-missing"
    UNCONFIRMED_GUESS = "unconfirmed-guess"
    CHANGELOG_UNUSED = "changelog-unused"
    STALE_STATE = "stale-state"
    CHANGELOG_MISSING = "changelog-missing"
    CHANGELOG_POLICY = "changelog-policy"
    CHANGELOG_RETENTION = "changelog-retention"
    CHANGELOG_PARTITIONS = "changelog-partitions"
    REPARTITION_PARTITIONS = "repartition-partitions"
    CO_PARTITIONING = "co-partitioning"
    MISPLACED_KEYS = "misplaced-keys"
    INPUT_MISSING = "input-missing"
    OPEN_TRANSACTION = "open-transaction"
    ORPHANED_STORE = "orphaned-store"
    ORPHANED_TOPIC = "orphaned-topic"
    ORPHANED_TASK = "orphaned-task"
    STATE_LOST = "state-lost"
    STATE_INHERITED = "state-inherited"
    STORE_MOVED = "store-moved"
    UNPROCESSED_RECORDS = "unprocessed-records"
    APPLICATION_ID_CHANGED = "application-id-changed"
    CHANGELOG_SWITCHED = "changelog-switched"
    COMMITS_MISSING = "commits-missing"
    STATE_CLEANUP = "state-cleanup"
    SETTINGS = "settings"
    NOTES_DAMAGED = "notes-damaged"
    GENERATED_NAMES = "generated-names"
    TEMPORARY_DIRECTORY = "temporary-directory"
    UNWRITABLE = "unwritable"
    DISK_SPACE = "disk-space"
    MAX_REPLAY = "max-replay"
    UNFINISHED_REPAIR = "unfinished-repair"

    @classmethod
    def named(cls, name: str) -> "Check":
        try:
            return cls(name)
        except ValueError:
            raise UsageError(f"There is no check {name!r}.", suggestion(name, cls)) from None


class Effect(StrEnum):
    """All but a warning fail the check."""

    WARNING = auto()
    SLOW = auto()
    RISK = auto()
    """Streams starts, on data that may be wrong."""
    UNSAFE = auto()
    """Streams may go on, or it may wipe or fail."""
    WIPE = auto()
    FAIL = auto()


class Outcome(StrEnum):
    RESUME = auto()
    REPLAY = auto()
    WIPE = auto()
    FAIL = auto()
    UNSAFE = auto()


@dataclass(frozen=True)
class Finding:
    check: Check
    effect: Effect
    reason: str
    fix: str
    task: TaskId | None = None
    """None for what concerns the whole instance."""
    store: str | None = None


Problem: TypeAlias = tuple[Check, Effect, str, str]
"""The first four fields of a finding, to which the caller adds the task and the store."""


class SkippedCheck(NamedTuple):
    check: Check
    needs: str
    """Follows the words "Not checked without"."""


def outcome_of(findings: Iterable[Finding], *, replays: bool) -> Outcome:
    findings = list(findings)
    of_task = {each.effect for each in findings if each.task}
    of_instance = {each.effect for each in findings if not each.task}
    if Effect.FAIL in of_task | of_instance:
        return Outcome.FAIL
    # A wipe settles any doubt about the task's state, but none about the application.
    if Effect.WIPE in of_task and Effect.UNSAFE not in of_instance:
        return Outcome.WIPE
    if Effect.UNSAFE in of_task | of_instance:
        return Outcome.UNSAFE
    return Outcome.REPLAY if replays else Outcome.RESUME
