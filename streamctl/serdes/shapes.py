"""The types of the fields of decoded keys and values: those that a schema declares, and those that the values show."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, Final, TypeAlias


@dataclass(frozen=True)
class ListOf:
    item: "Shape"


@dataclass(frozen=True)
class MapOf:
    item: "Shape"


Shape: TypeAlias = "str | dict[str, Shape] | ListOf | MapOf"
"""A string is the name of an SQL type."""

UNKNOWN: Final = "NULL"
MIXED: Final = "JSON"
BIGINT, DOUBLE, TEXT, BOOLEAN, TIMESTAMP, DATE = "BIGINT", "DOUBLE", "VARCHAR", "BOOLEAN", "TIMESTAMP", "DATE"
HUGE: Final = "DECIMAL(38,0)"

_LARGE: Final = "INT8"
"""SQL's other name for BIGINT. Here it marks whole numbers that a DOUBLE would round."""
_WIDENINGS = ((BIGINT, _LARGE, HUGE), (BIGINT, DOUBLE))
_MOST_FIELDS = 200
"""An object with more has data for names, and becomes a map."""
_DEEPEST = 12
_DAY = r"\d{4}-\d\d-\d\d"
_SPELLINGS = {
    BIGINT: r"-?\d{1,19}",
    HUGE: r"-?\d{1,38}",
    DOUBLE: r"NaN|-?Infinity",
    DATE: _DAY,
    TIMESTAMP: rf"{_DAY}T\d\d:\d\d:\d\d(\.\d+)?Z?",
}
"""How the formats with schemas write these types as JSON strings."""


def decimal(scale: int) -> str:
    return f"DECIMAL(38,{scale})" if 0 <= scale < 38 else TEXT


def shape_of(values: Sequence[Any], declared: Shape = UNKNOWN, depth: int = 0) -> Shape:
    """A type that holds every one of the parsed JSON values. It works a field at a time, which is quick."""
    types = set(map(type, values))
    if type(None) in types:
        types.remove(type(None))
        values = [each for each in values if each is not None]
    if not types:
        return declared
    if depth > _DEEPEST:
        return MIXED
    if types == {dict}:
        return _object_shape(values, declared, depth)
    if types == {list}:
        item = declared.item if isinstance(declared, ListOf) else UNKNOWN
        return ListOf(shape_of(list(chain.from_iterable(values)), item, depth + 1))
    return merged_all(_scalar_shape(kind, values, declared, is_alone=len(types) == 1) for kind in types)


def merged(first: Shape, second: Shape) -> Shape:
    """A type that holds the values of both."""
    if UNKNOWN in (first, second) or first == second:
        return second if first == UNKNOWN else first
    if isinstance(first, dict) and isinstance(second, dict):
        names = dict.fromkeys([*first, *second])
        fields = {name: merged(first.get(name, UNKNOWN), second.get(name, UNKNOWN)) for name in names}
        return fields if _can_be_fields(names) else MapOf(merged_all(fields.values()))
    if isinstance(first, dict | MapOf) and isinstance(second, dict | MapOf):
        items = (each.values() if isinstance(each, dict) else [each.item] for each in (first, second))
        return MapOf(merged_all(chain.from_iterable(items)))
    if isinstance(first, ListOf) and isinstance(second, ListOf):
        return ListOf(merged(first.item, second.item))
    for widening in _WIDENINGS:
        if first in widening and second in widening:
            return max(first, second, key=widening.index)
    return MIXED


def merged_all(shapes: Iterable[Shape]) -> Shape:
    start: Shape = UNKNOWN
    return reduce(merged, shapes, start)


def _object_shape(values: Sequence[dict[str, Any]], declared: Shape, depth: int) -> Shape:
    fields = declared if isinstance(declared, dict) else {}
    names = dict.fromkeys(chain(fields, chain.from_iterable(values)))
    if isinstance(declared, MapOf) or not _can_be_fields(names):
        item = declared.item if isinstance(declared, MapOf) else UNKNOWN
        return MapOf(shape_of(list(chain.from_iterable(map(dict.values, values))), item, depth + 1))
    return {name: shape_of([each.get(name) for each in values], fields.get(name, UNKNOWN), depth + 1) for name in names}


def _can_be_fields(names: Mapping[str, None]) -> bool:
    """SQL does not tell names apart by their case."""
    return len({name.lower() for name in names if name and name.isprintable()}) == len(names) <= _MOST_FIELDS


def _scalar_shape(kind: type, values: Sequence[Any], declared: Shape, *, is_alone: bool) -> str:
    own: Sequence[Any] = values if is_alone else [each for each in values if type(each) is kind]
    if kind is int:
        least, most = min(own), max(own)
        size = max(~least, most)
        return BIGINT if size < 2**53 else _LARGE if size < 2**63 else HUGE if size < 10**38 - 1 else MIXED
    if kind is str and isinstance(declared, str) and (spelling := _spelling(declared)):
        return declared if all(map(re.compile(spelling, re.ASCII).fullmatch, own)) else TEXT
    return {str: TEXT, float: DOUBLE, bool: BOOLEAN}.get(kind, MIXED)


def _spelling(declared: str) -> str | None:
    if declared not in _SPELLINGS and (found := re.fullmatch(r"DECIMAL\(38,(\d+)\)", declared)):
        return rf"-?\d{{1,{38 - int(found[1])}}}\.\d{{{found[1]}}}"
    return _SPELLINGS.get(declared)
