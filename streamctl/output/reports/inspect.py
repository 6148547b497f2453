"""Lists of stores, their rows, and their statistics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamctl.formats.base import Detail, StoreFormat
from streamctl.model.query import Entry, StoredRow
from streamctl.model.units import counted, show_size
from streamctl.operations.inspect.local import StoreListing, StoreSummary
from streamctl.operations.inspect.statistics import DatabaseStatistics, Statistics
from streamctl.output.report import Cell, HeaderList, Report, Row, Size, Table, as_text, as_time, offset_cells
from streamctl.serdes.builtin import AUTO, HEX, KEY_ID_HEADER, VALUE_ID_HEADER, Serde, header_named
from streamctl.stores.query import FoundEntry, StoreView, TaskStore

if TYPE_CHECKING:
    from streamctl.operations.inspect.changelog import Changelog, LoggedEntry

_COMMAND = "inspect-store"


@dataclass(frozen=True)
class Decoding:
    key: Serde
    value: Serde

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
    columns = ("application_id", "task", "store", "kind", "size", "rows", "offset", "offsets")
    applications = list(dict.fromkeys(each.application_id for each in listing.stores))
    is_one = len(applications) == 1
    table = Table(
        "stores",
        columns,
        map(_summary_row, listing.stores),
        f"Application {applications[0]}:" if is_one and applications[0] else "",
        ("offsets", *(["application_id"] if is_one else [])),
    )
    size = show_size(sum(each.size for each in listing.stores))
    stores = counted(len({(each.application_id, each.store) for each in listing.stores}), "store")
    return Report(_COMMAND, [table], closing=[f"{stores}, {size} in all."], warnings=listing.warnings)


def entries_report(view: StoreView, found: Iterable[FoundEntry], decoding: Decoding) -> Report:
    store_format = view.store_format
    rows = (_place(part) | decoding.cells(entry, store_format) for part, _, entry in found)
    return _report(
        view, [_entry_table(("task", "partition"), store_format, rows, _hidden_place(view))], kind=store_format.kind
    )


def history_report(log: "Changelog", found: Iterable["LoggedEntry"], decoding: Decoding) -> Report:
    rows = (
        {"partition": at, "offset": offset} | decoding.cells(entry, log.store_format) for at, offset, entry in found
    )
    facts = {
        "application_id": log.application_id,
        "store": log.store.name,
        "topic": log.store.changelog.value,
    }
    table = _entry_table(("partition", "offset"), log.store_format, rows, ())
    return Report(_COMMAND, [table], facts, warnings=log.warnings)


def raw_report(view: StoreView, found: Iterable[tuple[TaskStore, int | None, StoredRow]]) -> Report:
    rows = (
        _place(part)
        | {"segment": segment, "family": row.family, "key": HEX.show(row.key), "value": HEX.show(row.value)}
        for part, segment, row in found
    )
    columns = ("task", "partition", "segment", "family", "key", "value")
    return _report(view, [Table("rows", columns, rows, for_scripts=_hidden_place(view), decoded=("key", "value"))])


def count_report(count: int, store: str, warnings: Sequence[str]) -> Report:
    table = Table("counts", ("store", "count"), [{"store": store, "count": count}], for_scripts=("store", "count"))
    return Report(_COMMAND, [table], {"store": store, "count": count}, [str(count)], warnings)


def statistics_report(view: StoreView, statistics: Statistics, decoding: Decoding) -> Report:
    def largest(name: str, found: list[FoundEntry]) -> Table:
        rows: list[Row] = [
            _place(part)
            | {
                "key": decoding.key.show(entry.key, header_named(entry.headers, KEY_ID_HEADER)),
                "key_size": Size(len(entry.key)),
                "value_size": Size(len(entry.value or b"")),
            }
            for part, _, entry in found
        ]
        columns = ("task", "partition", "key", "key_size", "value_size")
        return Table(f"largest_{name}", columns, rows, f"Largest {name}:", _hidden_place(view), decoded=("key",))

    columns = ("task", "partition", "segment", "rows", "key_bytes", "value_bytes", "disk_size")
    tables = [
        Table("databases", columns, map(_database_row, statistics.databases), for_scripts=_hidden_place(view)),
        largest("keys", statistics.largest_keys),
        largest("values", statistics.largest_values),
    ]
    rows = sum(each.rows for each in statistics.databases)
    closing = f"{counted(rows, 'row')} in {counted(len(view.parts), 'partition')}."
    if statistics.row_skew:
        closing += f" Skew (fullest over average): {statistics.row_skew} in rows, {statistics.byte_skew} in bytes."
    return _report(
        view, tables, [closing], row_count=rows, row_skew=statistics.row_skew, byte_skew=statistics.byte_skew
    )


def _report(view: StoreView, tables: list[Table], closing: Sequence[str] = (), **facts: Cell) -> Report:
    named = {"application_id": view.application_id, "store": view.name}
    return Report(_COMMAND, tables, {**named, **facts}, closing, view.warnings)


def _entry_table(place: Sequence[str], store_format: StoreFormat, rows: Iterable[Row], hidden: Sequence[str]) -> Table:
    decoded = ("key", "value", *(name for name, detail in store_format.details.items() if detail is Detail.KEY))
    return Table(
        "rows",
        (*place, "key", *store_format.details, "value", "timestamp", "headers"),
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


def _summary_row(summary: StoreSummary) -> Row:
    return vars(summary) | {
        "task": as_text(summary.task),
        "size": Size(summary.size),
        **offset_cells(summary.offsets),
    }


def _database_row(each: DatabaseStatistics) -> Row:
    sizes = {name: Size(getattr(each, name)) for name in ("key_bytes", "value_bytes", "disk_size")}
    return {**_place(each.part), "segment": as_time(each.segment), "rows": each.rows, **sizes}
