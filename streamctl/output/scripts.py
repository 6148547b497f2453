"""JSON, JSON Lines and CSV. Rows are written as they come."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any

from streamctl.errors import StreamctlError, explain
from streamctl.output.blocks import BlockRows, Columns
from streamctl.output.report import SCHEMA_VERSION, Age, HeaderList, Offset, Report, Size, Table, Time
from streamctl.output.text import ACTIVE, inert
from streamctl.serdes.builtin import JsonText, Shown

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_ENCODE = json.JSONEncoder(ensure_ascii=False).encode
_NOT_SHOWN = (None, None, None)
_PIECE = 1 << 15
"""Lines are handed on in pieces of about this many characters, since a write for each would take long."""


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
            yield from _in_pieces(
                f"{',' if number else ''}\n    {row}" for number, row in enumerate(_objects(table, {}))
            )
        except (Exception, KeyboardInterrupt) as error:
            yield f'\n  ],\n  "error": {_error(explain(error))}\n}}\n'
            raise
        yield "\n  ]"
    yield f',\n  "error": {_error(report.failure)}\n}}\n' if report.failure else "\n}\n"


def json_lines(report: Report) -> Iterator[str]:
    for table in report.tables:
        yield from _in_pieces(_objects(table, {"schema_version": SCHEMA_VERSION, "table": table.name}, "\n"))


def json_rows(table: Table) -> Iterator[str]:
    """JSON lines with the table's columns alone."""
    return _in_pieces(_objects(table, {}, "\n"))


def json_failure(error: StreamctlError) -> str:
    return f'{{"schema_version": {SCHEMA_VERSION}, "error": {_error(error)}}}\n'


def csv_lines(report: Report) -> Iterator[str]:
    """Several tables share one header, and a first column says which each row is of."""
    marks = ["table"] if len(report.tables) > 1 else []
    names = list(dict.fromkeys([*marks, *(name for table in report.tables for name in _flat_columns(table))]))
    line: Callable[[Sequence[object]], str] = csv.writer(_Echo(), lineterminator="\n").writerow
    yield line(list(map(_csv_text, names)))
    for table in report.tables:
        own, rows = _flat_columns(table), _flat_rows(table)
        if own != names:
            named = ({"table": table.name, **dict(zip(own, cells, strict=True))} for cells in rows)
            rows = ([cells.get(name) for name in names] for cells in named)
        yield from _in_pieces(
            line([cell if cell is None else _CSV.get(type(cell), _csv_cell)(cell) for cell in cells]) for cells in rows
        )


class _Echo:
    """A file whose `write` returns the line, which csv's `writerow` then returns."""

    write = str


def _in_pieces(lines: Iterator[str]) -> Iterator[str]:
    """The lines before a failure are still handed on."""
    piece, size = [], 0
    try:
        for line in lines:
            piece.append(line)
            if (size := size + len(line)) >= _PIECE:
                whole, piece, size = "".join(piece), [], 0
                yield whole
    except (Exception, KeyboardInterrupt):
        yield "".join(piece)
        raise
    yield "".join(piece)


def _flat_columns(table: Table) -> list[str]:
    return [
        name + suffix
        for name in table.columns
        for suffix in (("", "_format", "_error") if name in table.decoded else ("",))
    ]


def _flat_rows(table: Table) -> Iterator[list[Any]]:
    """The cells of `_flat_columns`."""
    columns = table.columns
    decoded = [slice(at, at + 1) for at, name in reversed(list(enumerate(columns))) if name in table.decoded]
    for row in table.rows:
        cells: list[Any] = list(map(row.get, columns))
        for place in decoded:
            cells[place] = cell if type(cell := cells[place.start]) is Shown else _NOT_SHOWN
        yield cells


def _objects(table: Table, first: dict[str, object], end: str = "") -> Iterator[str]:
    """`first` are fields that every object starts with, unless a column has the same name."""
    names, encoder_of = _flat_columns(table), _JSON.get
    fixed = [f"{_json(name)}: {_json(cell)}".replace("%", "%%") for name, cell in first.items() if name not in names]
    template = "{" + ", ".join([*fixed, *(_json(name).replace("%", "%%") + ": %s" for name in names)]) + "}" + end
    if isinstance(table.rows, BlockRows):
        for block in table.rows.blocks:
            columns = _flat_block(table, block)
            yield from map(template.__mod__, zip(*(_json_column(columns[name]) for name in names), strict=True))
        return
    for cells in _flat_rows(table):
        yield template % tuple(["null" if cell is None else encoder_of(type(cell), _json)(cell) for cell in cells])


def _flat_block(table: Table, block: Columns) -> Columns:
    flat = dict(block)
    for name in (name for name in table.decoded if f"{name}_format" not in block):
        fields = zip(*(cell or _NOT_SHOWN for cell in block[name]), strict=True)
        flat[name], flat[f"{name}_format"], flat[f"{name}_error"] = fields
    return flat


def _json_column(cells: Sequence[Any]) -> Iterable[str]:
    first, *others = set(map(type, cells))
    if others:
        return ["null" if cell is None else _JSON.get(type(cell), _json)(cell) for cell in cells]
    if first is type(None) or (first is str and cells.count(cells[0]) == len(cells)):
        return [_json(cells[0])] * len(cells)
    if first is str and "".join(cells).isprintable():
        return map(encode_basestring, cells)
    return map(_JSON.get(first, _json), cells)


def _object(fields: dict[str, object]) -> str:
    return "{" + ", ".join(f'"{name}": {_json(cell)}' for name, cell in fields.items()) + "}"


def _json(cell: object) -> str:
    if cell is None:
        return "null"
    if isinstance(cell, float) and not math.isfinite(cell):
        return f'"{_ENCODE(cell)}"'
    if isinstance(cell, HeaderList):
        headers = (_object({"key": name, "value": each.value, "value_format": each.format}) for name, each in cell)
        return f"[{', '.join(headers)}]"
    return _escaped(cell if isinstance(cell, JsonText) else _ENCODE(cell))


def _json_text(text: str) -> str:
    return encode_basestring(text) if text.isprintable() else _escaped(encode_basestring(text))


def _escaped(encoded: str) -> str:
    return encoded if encoded.isprintable() else ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)


def _error(error: StreamctlError) -> str:
    return _object({"code": error.code, "exit_code": error.exit_code, "message": error.message, "hint": error.hint})


def _csv_cell(cell: object) -> str:
    return _csv_text(cell) if isinstance(cell, str) else _json(cell)


def _csv_text(text: str) -> str:
    # A leading apostrophe keeps spreadsheets from running the cell. Doubling a real one keeps that reversible.
    return "'" * text.startswith(_FORMULA_STARTS) + inert(text, keep="\t\n")


# The usual types of cell, each with a quicker way to the text that `_json` or `_csv_cell` gives.
_NUMBERS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((int, Time, Size, Age, Offset), int.__repr__),
    bool: ("false", "true").__getitem__,
}
_JSON: dict[type, Callable[[Any], str]] = {**_NUMBERS, str: _json_text, JsonText: _escaped}
_CSV: dict[type, Callable[[Any], str]] = {**_NUMBERS, str: _csv_text}
