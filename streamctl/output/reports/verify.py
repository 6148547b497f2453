"""Each store's verdict, and examples of the rows that differ."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from streamctl.application.placement.values import REMEDY, Placement
from streamctl.errors import CheckFailedError, DamagedError, StreamctlError, UndecidedError
from streamctl.formats.base import Detail, StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed, listed_tasks
from streamctl.model.query import Entry, StoredRow
from streamctl.model.task import TaskId
from streamctl.model.units import counted
from streamctl.operations.verify.values import Difference, RowOutcome, StoreCheck, StoreVerdict, Verification
from streamctl.output.report import Cell, Offset, Report, Row, Table, as_text, offsets_by_partition, only_offset
from streamctl.output.reports.inspect import Decoding
from streamctl.output.reports.metrics import verify_metrics
from streamctl.serdes.builtin import HEX, Shown

_DETAILS = {
    name: detail
    for store_format in FORMATS.values()
    if not store_format.in_memory
    for name, detail in store_format.details.items()
}
_SIDES = ("expected", "found")
_METADATA = tuple(f"{side}_{field}" for field in ("timestamp", "headers") for side in _SIDES)
_STORED = ("segment", "stored_key", "stored_expected", "stored_found")


class StoreRow(NamedTuple):
    task: str
    store: str
    kind: str | None
    verdict: StoreVerdict
    offset: Offset | None
    offsets: Mapping[str, int]
    rows: int | None
    missing: int | None
    extra: int | None
    differing: int | None
    not_checkable: int | None
    ahead: int | None
    expired: int | None
    equivalent: int | None
    notes: Sequence[str]
    placement: Placement | None
    misplaced: int | None


class DatabaseRow(NamedTuple):
    task: str
    store: str
    path: str
    rows: int | None
    damage: str | None


class MisplacedKeyRow(NamedTuple):
    task: str
    store: str
    key: Shown
    belongs_in: str


def verify_report(result: Verification, decoding_of: Callable[[str], Decoding]) -> Report:
    examples = [
        _example_row(check, each, decoding_of(check.store)) for check in result.stores for each in check.examples
    ]
    databases = [
        DatabaseRow(str(each.task), each.store, str(each.path), each.rows, each.damage) for each in result.databases
    ]
    misplaced = [
        MisplacedKeyRow(str(each.task), each.store, decoding_of(each.store).key.show(each.key), str(each.belongs_in))
        for each in result.misplaced_keys
    ]
    tables = [
        Table.of(
            "stores",
            StoreRow,
            map(_store_row, result.stores),
            for_scripts=("kind", "offsets", "notes", "placement"),
            optional=(*(outcome.value for outcome in RowOutcome), "misplaced"),
        ),
        Table(
            "differences",
            ("task", "store", "difference", "key", *_DETAILS, *_SIDES, *_METADATA, "index_row", *_STORED),
            examples,
            "Examples of rows that differ:",
            for_scripts=(*_STORED, *_unneeded_columns(examples)),
            optional=(*_DETAILS, *_METADATA, "index_row"),
            decoded=("key", *_SIDES, *(name for name, detail in _DETAILS.items() if detail is Detail.KEY)),
        ),
        Table.of("databases", DatabaseRow, databases, for_scripts=DatabaseRow._fields),
        Table.of(
            "misplaced_keys",
            MisplacedKeyRow,
            misplaced,
            "Examples of keys in a task that no longer gets their records:",
            decoded=("key",),
        ),
    ]
    facts: Row = {
        "application_id": result.application_id,
        "against": as_text(result.against),
        "ok": result.ok,
        "absent_tasks": [str(task) for task in result.absent_tasks],
        "absent_stores": result.absent_stores,
    }
    closing, warnings = _closing_lines(result), list(_warnings_of(result))
    return Report("verify", tables, facts, closing, warnings, _failure_of(result), verify_metrics(result))


def _store_row(check: StoreCheck) -> StoreRow:
    was_compared = check.rows is not None and check.verdict is not StoreVerdict.INTACT
    return StoreRow(
        task=str(check.task),
        store=check.store,
        kind=check.kind,
        verdict=check.verdict,
        offset=only_offset(check.offsets),
        offsets=offsets_by_partition(check.offsets),
        rows=check.rows,
        **{outcome.value: check.counts[outcome] if was_compared else None for outcome in RowOutcome},
        notes=check.notes,
        placement=check.placement,
        misplaced=check.misplaced,
    )


def _example_row(check: StoreCheck, difference: Difference, decoding: Decoding) -> Row:
    store_format, (segment, key, *values) = FORMATS[check.kind or ""], difference
    row: dict[str, Cell] = {
        "task": str(check.task),
        "store": check.store,
        "difference": difference.fault,
        "index_row": store_format.indexed_key(key) is not None,
        "segment": segment,
        "stored_key": key.hex(),
        **{
            f"stored_{side}": None if value is None else value.hex() for side, value in zip(_SIDES, values, strict=True)
        },
    }
    for side, entry, value in zip(_SIDES, _differing_entries(store_format, difference), values, strict=True):
        if entry:
            cells = decoding.cells(entry, store_format)
            row |= {name: cells[name] for name in ("key", *entry.details)}
            row |= {side: cells["value"], **{f"{side}_{name}": cells.get(name) for name in ("timestamp", "headers")}}
        elif value is not None:
            row[side] = HEX.show(value)
    return {"key": decoding.key.show(key)} | row


def _differing_entries(store_format: StoreFormat, difference: Difference) -> list[Entry | None]:
    """For each side, an entry that the other lacks. None if the bytes are malformed, or alone show the difference."""
    expected, found = (
        _entries(store_format, difference.key, value) for value in (difference.expected, difference.found)
    )
    if expected == found:
        return [None, None]
    return [
        next((each for each in own if each not in other), own[-1] if own else None)
        for own, other in ((expected, found), (found, expected))
    ]


def _entries(store_format: StoreFormat, key: bytes, value: bytes | None) -> list[Entry]:
    try:
        entries = [] if value is None else store_format.row_entries(StoredRow(store_format.envelope.family, key, value))
    except MalformedError:
        return []
    for entry in entries:
        entry.stored = None
    return entries


def _unneeded_columns(examples: list[Row]) -> Iterator[str]:
    """The columns that show no difference in any example, and would only widen the table."""
    pairs = [row for row in examples if row["difference"] is RowOutcome.DIFFERING]
    for field in ("timestamp", "headers"):
        if all(row.get(f"expected_{field}") == row.get(f"found_{field}") for row in pairs):
            yield from (f"{side}_{field}" for side in _SIDES)


def _closing_lines(result: Verification) -> list[str]:
    return [*_notes(result), *_absences(result), _summary(result)]


def _notes(result: Verification) -> Iterator[str]:
    """A note that several tasks of a store share is printed once."""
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


def _warnings_of(result: Verification) -> Iterator[str]:
    yield from result.warnings
    if skipped := result.having(StoreVerdict.SKIPPED):
        yield f"Skipped the stores that have nothing to be checked against: {_names(skipped)}."
    if partly := [each for each in result.stores if each.counts[RowOutcome.NOT_CHECKABLE]]:
        rows = counted(sum(each.counts[RowOutcome.NOT_CHECKABLE] for each in partly), "row")
        yield (
            f"{rows} of {_names(partly)} cannot be checked: "
            "compaction or retention has removed the records from the changelog. "
            "`streamctl republish --dry-run` shows whether the changelog lacks rows that the disk has."
        )
    if undecided := [each for each in result.stores if each.placement is Placement.UNDECIDED]:
        yield f"Cannot tell whether the keys of {_names(undecided)} lie in the tasks that get their records."


def _failure_of(result: Verification) -> StreamctlError | None:
    if damaged := result.having(StoreVerdict.DAMAGED):
        return DamagedError(f"The local state of {_names(damaged)} is damaged.", _rebuild_hint(damaged))
    # Before any difference, since rebuilding the store would mend that and leave this.
    if misplaced := [each for each in result.stores if each.placement is Placement.MISPLACED]:
        return CheckFailedError(
            f"Partitions were added, so keys of {_names(misplaced)} lie in tasks that no longer get their records.",
            REMEDY,
        )
    if differing := result.having(StoreVerdict.DIFFERS):
        if result.against:
            hint = "To learn which copy is right, run `streamctl verify -b BROKER --state-dir DIR` on each copy."
            return CheckFailedError(f"The two copies differ in {_names(differing)}.", hint)
        hint = _rebuild_hint(differing)
        if any(each.counts[RowOutcome.EXTRA] for each in differing):
            hint = f"If the changelog has lost the extra rows, write them back with `streamctl republish`. {hint}"
        return CheckFailedError(f"The state differs from its changelog in {_names(differing)}.", hint)
    if unchecked := result.having(StoreVerdict.UNCHECKED):
        return UndecidedError(f"Could not check {_names(unchecked)}.", f"{unchecked[0].store}: {unchecked[0].notes[0]}")
    if result.ok:
        return None
    skipped = result.named_but_skipped or list(result.stores)
    if len(skipped) == len(result.stores):
        return UndecidedError("No store was checked.", skipped[0].notes[0])
    return UndecidedError(
        f"Could not check {_names(skipped)}, although --store or --task asked for that.", skipped[0].notes[0]
    )


def _rebuild_hint(checks: list[StoreCheck]) -> str:
    stores = " ".join(f"--store {shlex.quote(name)}" for name in dict.fromkeys(each.store for each in checks))
    return (
        f"To rebuild from the changelog, run `streamctl restore --rebuild {stores}`, "
        "with this --state-dir and with --bootstrap-server or --from-log-dir."
    )


def _names(checks: list[StoreCheck]) -> str:
    return listed(dict.fromkeys(each.store for each in checks))
