"""The result of a query, and the list of tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

from streamctl.model.units import counted
from streamctl.operations.inspect.local import warnings_of
from streamctl.operations.sql import saving
from streamctl.operations.sql.values import LoadedStore, SqlResult, SqlTables
from streamctl.output import scripts
from streamctl.output.report import Report, Row, Table
from streamctl.output.reports.store_notes import guess_notes, tail_notes
from streamctl.serdes.builtin import AUTO

_COMMAND = "sql"
_LONGEST_EXAMPLE = 160


class ColumnRow(NamedTuple):
    store: str
    column: str
    type: str


def tables_report(listing: SqlTables) -> Report:
    rows = [ColumnRow(each.store.view.name, *column) for each in listing.tables for column in each.columns.items()]
    notes = _format_notes([each.store for each in listing.tables])
    closing = f"{counted(len(listing.tables), 'table')}. The types are those of a sample of the rows."
    return Report(
        _COMMAND, [Table.of("columns", ColumnRow, rows)], closing=[closing], warnings=[*listing.warnings, *notes]
    )


def result_report(result: SqlResult) -> Report:
    table = _table(result)
    return Report(_COMMAND, [table], _facts(result), [] if table.rows else ["No rows."], result_warnings(result))


def saved_report(result: SqlResult, path: Path) -> Report:
    """Writes the file. CSV and JSON lines have the cells that --output gives."""
    if (file_format := saving.format_of(path)) == saving.PARQUET:
        rows = result.save_parquet(path)
    else:
        table, counter = _table(result), count()
        table = Table(table.name, table.columns, (row for row, _ in zip(table.rows, counter, strict=False)))
        lines = scripts.csv_lines(Report(_COMMAND, [table])) if file_format == saving.CSV else scripts.json_rows(table)
        with saving.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(lines)
        rows = next(counter)
    facts = {"saved": str(path), "count": rows, **_facts(result)}
    return Report(_COMMAND, [], facts, [f"Saved {counted(rows, 'row')} to {path}."], result_warnings(result))


def result_warnings(result: SqlResult) -> list[str]:
    return [
        *warnings_of([each.view for each in result.stores]),
        *tail_notes({each.view.name: each.view.current_to for each in result.stores}),
        *_format_notes(result.stores),
        *(note for each in result.stores for note in _undecoded_notes(each)),
    ]


def _table(result: SqlResult) -> Table:
    columns, rows = result.read()
    first = list(islice(rows, 1))  # Most queries that fail do so by now, before anything is printed.
    named = (dict(zip(columns, row, strict=True)) for row in chain(first, rows))
    return Table("rows", columns, named if first else [])


def _facts(result: SqlResult) -> Row:
    return {
        "rows_read": {each.view.name: each.rows for each in result.stores},
        "undecoded": {each.view.name: sum(found.count for found in each.undecoded.values()) for each in result.stores},
    }


def _format_notes(stores: Sequence[LoadedStore]) -> Iterator[str]:
    """Of the keys and values that were read."""
    guessed = {
        each.view.name: replace(each.serdes, guessed=[part for part in each.serdes.guessed if part in each.undecoded])
        for each in stores
    }
    yield from guess_notes(guessed, flags_name_stores=True)
    for store in stores:
        for part in (part for part in store.undecoded if store.serdes.of(part).name == AUTO.name):
            yield (
                f"The format of the {part}s of store {store.view.name} is not known, so the column has their bytes. "
                f"To decode them, pass --{part}-format {store.view.name}=FORMAT, or --schema-registry."
            )


def _undecoded_notes(store: LoadedStore) -> Iterator[str]:
    for part, found in store.undecoded.items():
        if found.count:
            example = found.example[:_LONGEST_EXAMPLE] + "..." * (len(found.example) > _LONGEST_EXAMPLE)
            yield (
                f"Store {store.view.name}: {counted(found.count, part)} of {store.rows:,} did not decode, and the "
                f"query saw null there. The first is {example}. To list them, query: "
                f'from "{store.view.name}" where {part}_error is not null'
            )
