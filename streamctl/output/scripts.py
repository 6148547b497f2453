"""JSON, JSON Lines and CSV. Rows are written as they come."""

import csv
import io
import json
import math
from collections.abc import Iterator

from streamctl.errors import StreamctlError, explain
from streamctl.output.report import SCHEMA_VERSION, Cell, HeaderList, Report, Row, Table
from streamctl.output.text import ACTIVE, inert
from streamctl.serdes.builtin import JsonText, Shown

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode


def json_document(report: Report) -> Iterator[str]:
    """If the rows fail part of the way, the document still ends well, with an `error` field."""
    head = {
        "schema_version": SCHEMA_VERSION,
        "command": report.command,
        **report.facts,
        "warnings": report.warnings,
    }
    yield "{\n" + ",\n".join(f"  {_json(name)}: {_json(value)}" for name, value in head.items())
    for table in report.tables:
        yield f",\n  {_json(table.name)}: ["
        try:
            for number, row in enumerate(table.rows):
                yield f"{',' if number else ''}\n    {_object(_flat(table, row))}"
        except (Exception, KeyboardInterrupt) as error:
            yield f'\n  ],\n  "error": {_error(explain(error))}\n}}\n'
            raise
        yield "\n  ]"
    yield f',\n  "error": {_error(report.failure)}\n}}\n' if report.failure else "\n}\n"


def json_lines(report: Report) -> Iterator[str]:
    for table in report.tables:
        for row in table.rows:
            yield _object({"schema_version": SCHEMA_VERSION, "table": table.name, **_flat(table, row)}) + "\n"


def json_failure(error: StreamctlError) -> str:
    return f'{{"schema_version": {SCHEMA_VERSION}, "error": {_error(error)}}}\n'


def csv_lines(report: Report) -> Iterator[str]:
    """Several tables share one header, and a first column says which each row is of."""
    marks = ["table"] if len(report.tables) > 1 else []
    names = list(dict.fromkeys([*marks, *(name for table in report.tables for name in _flat_columns(table))]))
    yield _csv_line(names)
    for table in report.tables:
        for row in table.rows:
            cells = {"table": table.name, **_flat(table, row)}
            yield _csv_line([_csv_cell(cells.get(name)) for name in names])


def _flat_columns(table: Table) -> Iterator[str]:
    for name in table.columns:
        yield name
        if name in table.decoded:
            yield from (f"{name}_format", f"{name}_error")


def _flat(table: Table, row: Row) -> Row:
    cells: dict[str, Cell] = {}
    for name in table.columns:
        cell = row.get(name)
        if name in table.decoded:
            cells[name], cells[f"{name}_format"], cells[f"{name}_error"] = (
                cell if isinstance(cell, Shown) else [None] * 3
            )
        else:
            cells[name] = cell
    return cells


def _object(row: Row) -> str:
    return "{" + ", ".join(f'"{name}": {_json(cell)}' for name, cell in row.items()) + "}"


def _json(cell: object) -> str:
    if cell is None:
        return "null"
    if isinstance(cell, float) and not math.isfinite(cell):
        return f'"{_ENCODE(cell)}"'
    if isinstance(cell, HeaderList):
        headers = (_object({"key": name, "value": each.value, "value_format": each.format}) for name, each in cell)
        return f"[{', '.join(headers)}]"
    encoded = cell if isinstance(cell, JsonText) else _ENCODE(cell)
    return ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)


def _error(error: StreamctlError) -> str:
    return _object({"code": error.code, "exit_code": error.exit_code, "message": error.message, "hint": error.hint})


def _csv_cell(cell: Cell) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, str):
        return _json(cell)
    # A leading apostrophe keeps spreadsheets from running the cell. Doubling a real one keeps that reversible.
    return "'" * cell.startswith(_FORMULA_STARTS) + inert(cell, keep="\t\n")


def _csv_line(cells: list[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()
