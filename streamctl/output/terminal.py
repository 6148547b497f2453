"""Fits a table to a terminal. Words and numbers stay whole: where columns cannot, each row becomes a paragraph."""

from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

_GAP = 2
_LONGEST_WORD = 40
"""A longer one may be cut, as a large value in hex must be."""


def draw(headers: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[str]], *, with_header: bool) -> str:
    screen = Console()
    columns = list(zip(headers, *rows, strict=True))
    widths = _widths(columns, numeric, screen.width - _GAP * (len(headers) - 1))
    with screen.capture() as captured:
        screen.print(_side_by_side(headers, numeric, rows, widths, with_header) if widths else _stacked(headers, rows))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _widths(columns: Sequence[Sequence[str]], numeric: Sequence[bool], room: int) -> list[int] | None:
    """Each starts as narrow as it can be, and the room that is left goes to those that need least."""
    full = [max(map(cell_len, column)) for column in columns]
    widths = [
        min(max(map(cell_len, [*header.split(), *(cells if is_number else " ".join(cells).split())])), _LONGEST_WORD)
        for (header, *cells), is_number in zip(columns, numeric, strict=True)
    ]
    if sum(widths) > room:
        return None
    for index in sorted(range(len(widths)), key=lambda each: full[each] - widths[each]):
        widths[index] = min(full[index], widths[index] + room - sum(widths))
    return widths


def _side_by_side(
    headers: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[str]], widths: list[int], with_header: bool
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False, show_header=with_header)
    for header, is_number, width in zip(headers, numeric, widths, strict=True):
        table.add_column(header, justify="right" if is_number else "left", overflow="fold", width=width)
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _stacked(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table.grid(padding=(0, _GAP))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for number, row in enumerate(rows):
        if number:
            table.add_row()
        for header, cell in zip(headers, row, strict=True):
            table.add_row(header, Text(cell))
    return table
