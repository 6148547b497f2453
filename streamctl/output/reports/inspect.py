"""Lists of stores, their rows, and their statistics."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from streamctl.formats.base import Detail, StoreFormat
from streamctl.model.query import Entry, StoredRow
from streamctl.model.topics import TopicPartition
from streamctl.model.units import counted, show_size
from streamctl.operations.inspect.local import StoreListing, StoreSummary
from streamctl.operations.inspect.statistics import DatabaseStatistics, Statistics
from streamctl.output.blocks import BlockRows
from streamctl.output.report import (
    Cell,
    HeaderList,
    Offset,
    Report,
    Row,
    Size,
    Table,
    Time,
    as_text,
    as_time,
    offsets_by_partition,
    only_offset,
)
from streamctl.output.reports.entry_blocks import entry_blocks
from streamctl.output.reports.store_notes import guess_notes, tail_notes, view_warnings
from streamctl.serdes.builtin import AUTO, HEX, KEY_ID_HEADER, VALUE_ID_HEADER, Shown, header_named
from streamctl.serdes.guess import StoreSerdes
from streamctl.stores.query import FoundEntry, StoreView, TaskStore

if TYPE_CHECKING:
    from streamctl.operations.inspect.changelog import Changelog, LoggedEntry

_COMMAND = "inspect-store"


class StoreRow(NamedTuple):
    application_id: str | None
    task: str | None
    store: str
    kind: str | None
    size: Size
    rows: int | None
    offset: Offset | None
    offsets: Mapping[str, int]
    current_to: Mapping[str, int] | None


class RawRow(NamedTuple):
    task: str | None
    partition: int | None
    segment: int | None
    family: str
    key: Shown
    value: Shown


class DatabaseRow(NamedTuple):
    task: str | None
    partition: int | None
    segment: Time | None
    rows: int
    key_bytes: Size
    value_bytes: Size
    disk_size: Size


class LargestRow(NamedTuple):
    task: str | None
    partition: int | None
    key: Shown
    key_size: Size
    value_size: Size


class CountRow(NamedTuple):
    store: str
    count: int  # type: ignore[assignment]  # It hides tuple.count.


@dataclass(frozen=True)
class Decoding(StoreSerdes):
    """The formats in which keys and values are shown."""

    def cells(self, entry: Entry, store_format: StoreFormat) -> dict[str, Cell]:
        cells: dict[str, Cell] = {
            "key": self.key.show(entry.key, header_named(entry.headers, KEY_ID_HEADER)),
            "value": self.value.show(entry.value, header_named(entry.headers, VALUE_ID_HEADER)),
            "timestamp": as_time(entry.timestamp),
        }
        if entry.headers is not None:
            cells["headers"] = HeaderList((name, AUTO.show(value)) for name, value in entry.headers)
        for name, detail in entry.details.items():
            if isinstance(detail, bytes):
                cells[name] = AUTO.show(detail)
            else:
                cells[name] = (
                    as_time(detail) if isinstance(detail, int) and store_format.details[name] is Detail.TIME else detail
                )
        return cells


def listing_report(listing: StoreListing) -> Report:
    applications = list(dict.fromkeys(each.application_id for each in listing.stores))
    is_one = len(applications) == 1
    table = Table.of(
        "stores",
        StoreRow,
        map(_summary_row, listing.stores),
        f"Application {applications[0]}:" if is_one and applications[0] else "",
        for_scripts=("offsets", "current_to", *(["application_id"] if is_one else [])),
    )
    if not any(each.current_to for each in listing.stores):
        table = replace(table, columns=table.columns[:-1])
    size = show_size(sum(each.size for each in listing.stores))
    stores = counted(len({(each.application_id, each.store) for each in listing.stores}), "store")
    tails: dict[str, dict[TopicPartition, int]] = {}
    for each in listing.stores:
        tails.setdefault(each.store, {}).update(each.current_to or {})
    warnings = [*listing.warnings, *tail_notes(tails)]
    return Report(_COMMAND, [table], closing=[f"{stores}, {size} in all."], warnings=warnings)


def entries_report(
    view: StoreView, found: Iterable[FoundEntry], decoding: Decoding, *, is_whole: bool = False
) -> Report:
    """`is_whole` if the entries are all of the store's, in its order."""
    store_format = view.store_format
    rows: Iterable[Row] = (_place(part) | decoding.cells(entry, store_format) for part, _, entry in found)
    rows = BlockRows(rows, entry_blocks(view, decoding)) if is_whole else rows
    table = entry_table(("task", "partition"), store_format.details, rows, _hidden_place(view))
    return _report(view, [table], notes=guess_notes({view.name: decoding}), kind=store_format.kind)


def history_report(log: "Changelog", found: Iterable["LoggedEntry"], decoding: Decoding) -> Report:
    rows = (
        {"partition": at, "offset": offset} | decoding.cells(entry, log.store_format) for at, offset, entry in found
    )
    facts = {
        "application_id": log.application_id,
        "store": log.store.name,
        "topic": log.store.changelog.value,
    }
    table = entry_table(("partition", "offset"), log.store_format.details, rows, ())
    return Report(_COMMAND, [table], facts, warnings=[*log.warnings, *guess_notes({log.store.name: decoding})])


def raw_report(view: StoreView, found: Iterable[tuple[TaskStore, int | None, StoredRow]]) -> Report:
    rows = (
        RawRow(as_text(part.task), part.partition, segment, row.family, HEX.show(row.key), HEX.show(row.value))
        for part, segment, row in found
    )
    return _report(view, [Table.of("rows", RawRow, rows, for_scripts=_hidden_place(view), decoded=("key", "value"))])


def count_report(count: int, store: str, warnings: Sequence[str]) -> Report:
    table = Table.of("counts", CountRow, [CountRow(store, count)], for_scripts=CountRow._fields)
    return Report(_COMMAND, [table], {"store": store, "count": count}, [str(count)], warnings)


def statistics_report(view: StoreView, statistics: Statistics, decoding: Decoding) -> Report:
    def largest(name: str, found: list[FoundEntry]) -> Table:
        rows = [
            LargestRow(
                as_text(part.task),
                part.partition,
                decoding.key.show(entry.key, header_named(entry.headers, KEY_ID_HEADER)),
                Size(len(entry.key)),
                Size(len(entry.value or b"")),
            )
            for part, _, entry in found
        ]
        return Table.of(f"largest_{name}", LargestRow, rows, f"Largest {name}:", for_scripts=hidden, decoded=("key",))

    hidden = _hidden_place(view)
    tables = [
        Table.of("databases", DatabaseRow, map(_database_row, statistics.databases), for_scripts=hidden),
        largest("keys", statistics.largest_keys),
        largest("values", statistics.largest_values),
    ]
    rows = sum(each.rows for each in statistics.databases)
    closing = f"{counted(rows, 'row')} in {counted(len(view.parts), 'partition')}."
    if statistics.row_skew:
        closing += (
            f" Skew (the fullest partition divided by the average): "
            f"{statistics.row_skew} in rows, {statistics.byte_skew} in bytes."
        )
    return _report(
        view,
        tables,
        [closing],
        guess_notes({view.name: decoding}),
        row_count=rows,
        row_skew=statistics.row_skew,
        byte_skew=statistics.byte_skew,
    )


def _report(
    view: StoreView, tables: list[Table], closing: Sequence[str] = (), notes: Sequence[str] = (), **facts: Cell
) -> Report:
    named = {"application_id": view.application_id, "store": view.name}
    tail = {"current_to": offsets_by_partition(view.current_to)} if view.current_to else {}
    return Report(_COMMAND, tables, {**named, **facts, **tail}, closing, [*view_warnings(view), *notes])


def entry_table(
    place: Sequence[str], details: Mapping[str, Detail], rows: Iterable[Row], hidden: Sequence[str]
) -> Table:
    decoded = ("key", "value", *(name for name, detail in details.items() if detail is Detail.KEY))
    return Table(
        "rows",
        (*place, "key", *details, "value", "timestamp", "headers"),
        rows,
        for_scripts=hidden,
        optional=("sequence", "valid_to", "timestamp", "headers"),
        decoded=decoded,
    )


def _place(part: TaskStore) -> dict[str, Cell]:
    return {"task": as_text(part.task), "partition": part.partition}


def _hidden_place(view: StoreView) -> list[str]:
    has_segments = any(segment is not None for part in view.parts for segment, _ in part.databases)
    return [
        "partition" if all(part.task for part in view.parts) else "task",
        *([] if has_segments else ["segment"]),
    ]


def _summary_row(summary: StoreSummary) -> StoreRow:
    return StoreRow(
        application_id=summary.application_id,
        task=as_text(summary.task),
        store=summary.store,
        kind=summary.kind,
        size=Size(summary.size),
        rows=summary.rows,
        offset=only_offset(summary.offsets),
        offsets=offsets_by_partition(summary.offsets),
        current_to=offsets_by_partition(summary.current_to) if summary.current_to else None,
    )


def _database_row(each: DatabaseStatistics) -> DatabaseRow:
    sizes = Size(each.key_bytes), Size(each.value_bytes), Size(each.disk_size)
    return DatabaseRow(as_text(each.part.task), each.part.partition, as_time(each.segment), each.rows, *sizes)
