"""Fits a table to a terminal. Words and numbers stay whole, and the first of these ways that fits is taken:

as it is; with the first columns as headings over their rows; with times on two lines too; each row as a paragraph.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_GAP = 2
_LONGEST_WORD = 40
"""A longer one may be cut, as a large value in hex must be."""
_KEY = "key"
"""This column is never cut or wrapped, so that a key can be copied."""
_MOST_HEADINGS = 2
_TIME = re.compile(r"^(\d{4}-\d\d-\d\d)(T[\d:.]+Z)$")

Rows = Sequence[Sequence[str]]


def draw(headers: Sequence[str], numeric: Sequence[bool], rows: Rows, *, with_header: bool) -> str:
    screen = Console()
    with screen.capture() as captured:
        for part in _fitted(headers, numeric, rows, screen.width, with_header):
            screen.print(part, soft_wrap=isinstance(part, Text) and part.no_wrap is True)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _fitted(
    headers: Sequence[str], numeric: Sequence[bool], rows: Rows, width: int, with_header: bool
) -> Iterator[RenderableType]:
    for lifted, shown in _arrangements(headers, rows):
        names, kinds = headers[lifted:], numeric[lifted:]
        columns = list(zip(headers, *shown, strict=True))[lifted:]
        if widths := _widths(columns, kinds, width - _GAP * (len(names) - 1)):
            for number, (heading, group) in enumerate(groupby(shown, itemgetter(slice(lifted)))):
                cells = [row[lifted:] for row in group]
                has_header = with_header and not number
                if lifted:
                    yield from [_side_by_side(names, kinds, [], widths, True)] if has_header else []
                    yield _heading(headers, heading)
                yield _side_by_side(names, kinds, cells, widths, has_header and not lifted)
            return
    yield from _stacked(headers, rows, width)


def _arrangements(headers: Sequence[str], rows: Rows) -> Iterator[tuple[int, Rows]]:
    """How many columns become headings, and the cells. A single row reads best as a paragraph."""
    yield 0, rows
    if len(rows) > 1:
        folded = [[_TIME.sub(r"\1\n\2", cell) for cell in row] for row in rows]
        for lifted in range(1, min(_MOST_HEADINGS + 1, len(headers) - 1)):
            yield from ((lifted, rows), (lifted, folded))


def _heading(headers: Sequence[str], cells: Sequence[str]) -> Text:
    """A name speaks for itself, and a number does not."""
    parts = [f"{header} {cell}" if cell[:1].isdigit() else cell for header, cell in zip(headers, cells, strict=False)]
    return Text(f"{', '.join(parts)}:", style="bold", no_wrap=_KEY in headers[: len(cells)])


def _widths(columns: Sequence[Sequence[str]], numeric: Sequence[bool], room: int) -> list[int] | None:
    """Each starts as narrow as it can be, and the room that is left goes to those that need least."""
    full = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    widths = [
        _least_width(header, cells, is_number=is_number)
        for (header, *cells), is_number in zip(columns, numeric, strict=True)
    ]
    if sum(widths) > room:
        return None
    for index in sorted(range(len(widths)), key=lambda each: full[each] - widths[each]):
        widths[index] = min(full[index], widths[index] + room - sum(widths))
    return widths


def _least_width(header: str, cells: Sequence[str], *, is_number: bool) -> int:
    if header == _KEY:
        return max(map(cell_len, [header, *cells]))
    return min(max(map(cell_len, [*header.split(), *(cells if is_number else " ".join(cells).split())])), _LONGEST_WORD)


def _side_by_side(
    headers: Sequence[str], numeric: Sequence[bool], rows: Rows, widths: list[int], with_header: bool
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False, show_header=with_header)
    for header, is_number, width in zip(headers, numeric, widths, strict=True):
        table.add_column(Text(header), justify="right" if is_number else "left", overflow="fold", width=width)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _stacked(headers: Sequence[str], rows: Rows, width: int) -> Iterator[RenderableType]:
    indent = max(map(cell_len, headers))
    for number, row in enumerate(rows):
        if number:
            yield Text()
        for header, cell in zip(headers, row, strict=True):
            if header == _KEY and indent + _GAP + cell_len(cell) > width:  # The terminal wraps it, and copies it whole.
                yield Text.assemble((header.ljust(indent + _GAP), "bold"), cell, no_wrap=True)
                continue
            line = Table.grid(padding=(0, _GAP))
            line.add_column(style="bold", no_wrap=True)
            line.add_column(overflow="fold")
            line.add_row(Text(header + " " * (indent - cell_len(header))), Text(cell))
            yield line
