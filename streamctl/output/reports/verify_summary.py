"""What verify says under its tables: notes, what was not checked, and why it fails."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from streamctl.application.placement.values import Placement
from streamctl.application.placement.wording import REMEDY
from streamctl.errors import CheckFailedError, DamagedError, StreamctlError, UndecidedError
from streamctl.model.names import listed, listed_tasks
from streamctl.model.task import TaskId
from streamctl.model.units import counted
from streamctl.operations.verify.values import RowOutcome, StoreCheck, StoreVerdict, Verification


def closing_lines(result: Verification) -> list[str]:
    return [*_notes(result), *_absences(result), _summary(result)]


def _notes(result: Verification) -> Iterator[str]:
    """Tasks that share a note on a store are told once."""
    groups: dict[tuple[str, str], list[TaskId]] = defaultdict(list)
    for check in result.stores:
        for note in check.notes:
            groups[check.store, note].append(check.task)
    return (f"{store} in {listed_tasks(tasks)}: {note}" for (store, note), tasks in groups.items())


def _absences(result: Verification) -> Iterator[str]:
    if result.absent_tasks:
        yield f"Not in this directory, and so not checked: {listed_tasks(result.absent_tasks)}."
    if result.absent_stores:
        yield f"Kept in memory or on other instances, and so not checked: {listed(result.absent_stores)}."


def _summary(result: Verification) -> str:
    verdicts = Counter(each.verdict for each in result.stores)
    words = {StoreVerdict.MATCHES: "matching", StoreVerdict.DIFFERS: "differing"}
    parts = [f"{verdicts[each]:,} {words.get(each, each)}" for each in StoreVerdict if verdicts[each]]
    read = f" Read every block of {counted(len(result.databases), 'database')}." if result.databases else ""
    return f"{counted(len(result.stores), 'store')}: {', '.join(parts)}.{read}"


def warnings_of(result: Verification) -> Iterator[str]:
    yield from result.warnings
    if skipped := result.having(StoreVerdict.SKIPPED):
        yield f"Skipped, as there is nothing to check them against: {_names(skipped)}."
    if partly := [each for each in result.stores if each.counts[RowOutcome.NOT_CHECKABLE]]:
        rows = counted(sum(each.counts[RowOutcome.NOT_CHECKABLE] for each in partly), "row")
        yield f"{rows} of {_names(partly)} cannot be checked: compaction or retention has removed the records."
    if undecided := [each for each in result.stores if each.placement is Placement.UNDECIDED]:
        yield f"Cannot tell whether the keys of {_names(undecided)} lie in the tasks that get their records."


def failure_of(result: Verification) -> StreamctlError | None:
    rebuild = "streamctl restore --rebuild makes a store anew from its changelog."
    if damaged := result.having(StoreVerdict.DAMAGED):
        return DamagedError(f"Damaged: {_names(damaged)}.", rebuild)
    # Before any difference, since rebuilding the store would mend that and leave this.
    if misplaced := [each for each in result.stores if each.placement is Placement.MISPLACED]:
        return CheckFailedError(
            f"Keys of {_names(misplaced)} lie in tasks that no longer get their records, as partitions were added.",
            REMEDY,
        )
    if differing := result.having(StoreVerdict.DIFFERS):
        if result.against:
            hint = "Verify each copy against the changelog to learn which is right."
            return CheckFailedError(f"The two copies differ in {_names(differing)}.", hint)
        return CheckFailedError(f"The state differs from its changelog in {_names(differing)}.", rebuild)
    if unchecked := result.having(StoreVerdict.UNCHECKED):
        return UndecidedError(f"Could not check {_names(unchecked)}.", f"{unchecked[0].store}: {unchecked[0].notes[0]}")
    if result.ok:
        return None
    skipped = result.named_but_skipped or list(result.stores)
    if len(skipped) == len(result.stores):
        return UndecidedError("No store was checked.", skipped[0].notes[0])
    return UndecidedError(f"Could not check {_names(skipped)}, which the command names.", skipped[0].notes[0])


def _names(checks: list[StoreCheck]) -> str:
    return listed(dict.fromkeys(each.store for each in checks))
