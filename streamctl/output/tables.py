"""Tables for people. Long ones are drawn a page at a time, so that memory does not grow with them."""

import re
import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from streamctl.output.report import Report, Table
from streamctl.output.text import for_people, inert, is_number, markdown

_PAGE_ROWS = 500
_USERS_COLUMNS = ("sql",)
"""The commands whose columns the user names. Such a name is shown as it must be typed."""
_COMMAND = re.compile(r"(streamctl|kafka-[a-z]+|chown) ([a-z]+ )*-")


class Page(NamedTuple):
    headers: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    is_first: bool
    """Of those with these columns."""


def plain_text(report: Report) -> Iterator[str]:
    return _sections(report, _plain_page, inert)


def terminal_text(report: Report) -> Iterator[str]:
    return _sections(report, _terminal_page, wrapped)


def markdown_text(report: Report) -> Iterator[str]:
    return _sections(report, _markdown_page, lambda line: markdown(inert(line)) + "\n")


def _sections(report: Report, draw: Callable[[Page], str], as_line: Callable[[str], str]) -> Iterator[str]:
    gap = ""
    for table in report.tables:
        for page in _pages(table, keeps_names=report.command in _USERS_COLUMNS):
            if page.is_first:
                yield gap + (f"{as_line(table.title)}\n" if table.title else "")
                gap = "\n"
            yield draw(page)
    if report.closing:
        yield gap + "".join(f"{as_line(line)}\n" for line in report.closing)


def _pages(table: Table, *, keeps_names: bool) -> Iterator[Page]:
    hidden, unused = set(table.for_scripts), set(table.optional)
    rows = iter(table.rows)
    names: list[str] = []
    while hidden != set(table.columns) and (page := list(islice(rows, _PAGE_ROWS))):
        unused = {name for name in unused if not any(row.get(name) for row in page)}
        before, names = names, [name for name in table.columns if name not in hidden | unused]
        numeric = [any(is_number(row.get(name)) for row in page) for name in names]
        cells = [[for_people(row.get(name)) for name in names] for row in page]
        yield Page(
            [inert(name) if keeps_names else name.replace("_", " ") for name in names], numeric, cells, names != before
        )


def _tabulated(page: Page, style: str) -> list[str]:
    from tabulate import tabulate  # It and rich are slow to import, and a run needs one of them at most.

    alignment = ["right" if numeric else "left" for numeric in page.numeric]
    drawn = tabulate(
        page.rows, page.headers, style, disable_numparse=True, colalign=alignment, preserve_whitespace=True
    )
    return [f"{line}\n" for line in drawn.split("\n")]


def _plain_page(page: Page) -> str:
    text = "".join(chain(page.headers, *page.rows))
    lines = _padded(page) if text and text.isascii() and text.isprintable() else _tabulated(page, "simple")
    return "".join(lines[0 if page.is_first else 2 :])


def _padded(page: Page) -> list[str]:
    """What tabulate draws where every character takes one cell, many times faster."""
    columns = zip(page.headers, *page.rows, strict=True)
    widths = [max(len(header) + 2, *map(len, cells)) for header, *cells in columns]
    line = "  ".join(f"%{'' if numeric else '-'}{width}s" for numeric, width in zip(page.numeric, widths, strict=True))
    rows = (page.headers, ["-" * width for width in widths], *page.rows)
    return [(line % tuple(row)).rstrip() + "\n" for row in rows]


def _markdown_page(page: Page) -> str:
    escaped = page._replace(
        headers=list(map(markdown, page.headers)), rows=[[markdown(cell) for cell in row] for row in page.rows]
    )
    return "".join(_tabulated(escaped, "pipe")[0 if page.is_first else 2 :])


def _terminal_page(page: Page) -> str:
    from streamctl.output.terminal import draw

    return draw(page.headers, page.numeric, page.rows, with_header=page.is_first)


def wrapped(line: str) -> str:
    """A command stays on one line, so that it can be copied."""
    text = inert(line)
    if _COMMAND.search(text):
        return text
    indent = " " * (len(text) - len(text.lstrip())) * 2
    width = shutil.get_terminal_size().columns
    return textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def continued(command: str) -> list[str]:
    """A shell command on as many lines as the terminal needs. Each flag keeps its value beside it."""
    lines, room = [""], shutil.get_terminal_size().columns - len(" \\")
    for part in re.split("(?= --)", command):
        if lines[-1] and len(lines[-1] + part) > room:
            lines[-1:] = [f"{lines[-1]} \\", "   "]
        lines[-1] += part
    return lines
