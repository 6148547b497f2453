"""A query's result as plain values, which tables, JSON and CSV can show."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from streamctl.operations.sql.engine import Engine, explaining_errors
from streamctl.operations.sql.values import Value
from streamctl.serdes.builtin import JsonText

_FETCHED_ROWS = 256
_AS_THEY_ARE = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|boolean|double|varchar")
_NESTED = ("struct", "list", "array", "map", "union", "variant", "tuple")
_STRING_OR_CONSTANT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')


def unique_names(names: list[str]) -> list[str]:
    """A second column named value becomes value_1."""
    taken, unique = {name.lower() for name in names}, []
    for position, name in enumerate(names):
        if name.lower() in map(str.lower, names[:position]):
            name = next(each for n in range(1, len(names) + 1) if (each := f"{name}_{n}").lower() not in taken)
            taken.add(name.lower())
        unique.append(name)
    return unique


def rows_of(engine: Engine, query: str, types: Sequence[DuckDBPyType]) -> Iterator[tuple[Value, ...]]:
    """DuckDB computes the rows as they are fetched."""
    plans = [_plan(f"#{number}", each.id, str(each)) for number, each in enumerate(types, 1)]
    finishers = [(index, finish) for index, (_, finish) in enumerate(plans) if finish]
    with explaining_errors():
        engine.execute(f"select {', '.join(each for each, _ in plans)} from query(?)", [query])
        while rows := engine.fetchmany(_FETCHED_ROWS):
            for row in rows:
                cells = list(row)
                for index, finish in finishers:
                    cells[index] = None if row[index] is None else finish(row[index])
                yield tuple(cells)


def _plan(column: str, kind: str, name: str) -> tuple[str, Callable[[Any], Value] | None]:
    """What DuckDB makes of a column, and what Python then does."""
    if kind in _NESTED or name == "JSON":
        return f"json(to_json({column}))::varchar", _document
    if kind == "decimal":
        return column, _number
    if kind == "float":
        return f"{column}::varchar::double", None  # With the digits that it has as a float.
    if kind == "blob":
        return f"'0x' || lower(hex({column}))", None
    if kind.startswith("timestamp"):
        return f"{column}{'::timestamp' * ('zone' in kind)}::varchar", _moment
    return column if _AS_THEY_ARE.fullmatch(kind) else f"{column}::varchar", None


def _document(text: str) -> JsonText:
    """DuckDB writes NaN without the quotes that JSON needs."""
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_CONSTANT.sub(lambda found: found[1] or f'"{found[0]}"', text)
    return JsonText(text)


def _number(number: Decimal) -> Value:
    """A decimal that a float would round stays text."""
    if number.as_tuple().exponent == 0:
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else f"{number:f}"


def _moment(text: str) -> str:
    """ISO 8601 in UTC, with at least milliseconds."""
    day, space, clock = text.rpartition(" ")
    seconds, _, fraction = clock.partition(".")
    return f"{day}T{seconds}.{fraction:0<3}Z" if space else text
