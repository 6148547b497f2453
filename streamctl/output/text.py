"""Cells as text. Whatever a record, a topic or a file holds stays text, and never acts on its reader."""

import re
from collections.abc import Mapping

from streamctl.model.offsets import UNKNOWN_OFFSET
from streamctl.model.units import show_age, show_size, show_time
from streamctl.output.report import Age, Cell, HeaderList, Offset, Size, Time
from streamctl.serdes.builtin import Shown

# Terminal controls, line separators, the marks that reorder text, and what UTF-8 cannot encode.
ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>&~|$]|(?<![^\W_])_|_(?![^\W_])")


def inert(text: str, keep: str = "") -> str:
    """With every active character, but those in `keep`, spelled as an escape."""
    if text.isprintable():  # No active character is, and this is far quicker to test.
        return text
    return ACTIVE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def for_people(cell: Cell) -> str:
    match cell:
        case None:
            return "-"
        case str():  # The commonest cells come first.
            return inert(cell)
        case int() | float():
            return _number(cell)
        case Shown(value=None):
            return "(null)"
        case Shown(value=value, format="hex", problem=problem):
            return f"0x{value}" + (f" ({inert(problem)})" if problem else "")
        case Shown(value=value):
            return for_people(value)
        case HeaderList():
            return ", ".join(f"{inert(name)}={for_people(value)}" for name, value in cell) or "-"
        case Mapping():
            return ", ".join(f"{inert(name)}: {value}" for name, value in cell.items()) or "-"
        case _:
            return ", ".join(map(for_people, cell)) or "-"


def is_number(cell: Cell) -> bool:
    value = cell.value if isinstance(cell, Shown) else cell
    return isinstance(value, int | float) and not isinstance(value, bool | Time)


def _number(number: float) -> str:
    if type(number) is int:
        return str(number)
    if isinstance(number, Offset) and number == UNKNOWN_OFFSET:
        return "none"
    if isinstance(number, Size):
        return show_size(number)
    if isinstance(number, Age):
        return show_age(number)
    return show_time(number) if isinstance(number, Time) else str(number).lower()
