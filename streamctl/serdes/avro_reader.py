"""Reads Avro's binary encoding.

fastavro's reader believes any count, recurses on the C stack and rounds or refuses some logical values, so one
garbled record could end the whole run.
"""

import base64
import json
import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any
from uuid import UUID

from streamctl.formats.binary import Cursor
from streamctl.serdes.builtin import SERDES

_FREE_VALUES = 10_000
_VALUES_PER_BYTE = 16

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}
_CLOCK = re.compile(r"(time|timestamp|local-timestamp)-(millis|micros|nanos)")
_EXACT = Context(prec=4000)
_LONGEST_DECIMAL = 1000


class AvroReader:
    def __init__(self, named: Mapping[str, Any], body: bytes) -> None:
        self._named, self._cursor = named, Cursor(body)
        # Nulls and empty records take no bytes, so the end of the data alone would not stop a loop.
        self._budget = _FREE_VALUES + _VALUES_PER_BYTE * len(body)

    def whole(self, schema: Any) -> Any:
        value = self._value(schema)
        if self._cursor.left:
            raise ValueError(f"{self._cursor.left} bytes are left over")
        return value

    def _value(self, schema: Any) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise ValueError("it claims far more values than it has bytes")
        if isinstance(schema, list):
            return self._value(self._choice(schema))
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        value = self._plain(schema)
        return _for_json(shown(schema, value) if "logicalType" in schema else value)

    def _plain(self, schema: dict[str, Any]) -> Any:
        match schema["type"]:
            case "record" | "error":
                return {field["name"]: self._value(field["type"]) for field in schema["fields"]}
            case "array":
                return [self._value(schema["items"]) for _ in self._items()]
            case "map":
                return {self._primitive("string"): self._value(schema["values"]) for _ in self._items()}
            case "enum":
                return self._choice(schema["symbols"])
            case "fixed":
                return self._cursor.take(schema["size"])
        return self._primitive(schema["type"])

    def _primitive(self, name: str) -> Any:
        cursor = self._cursor
        match name:
            case "null":
                return None
            case "boolean":
                return SERDES["boolean"].decode(cursor.take(1))
            case "int" | "long":
                if not -(1 << 31) <= (number := cursor.varlong()) < 1 << 31 and name == "int":
                    raise ValueError("it has an int of more than 32 bits")
                return number
            case "float":
                return SERDES["float"].decode(cursor.take(4)[::-1])
            case "double":
                return struct.unpack("<d", cursor.take(8))[0]
        data = cursor.take(cursor.varlong())
        return data.decode() if name == "string" else data

    def _choice(self, among: Sequence[Any]) -> Any:
        if not 0 <= (index := self._cursor.varlong()) < len(among):
            raise ValueError(f"it picks alternative {index} of {len(among)}")
        return among[index]

    def _items(self) -> Iterator[int]:
        while count := self._cursor.varlong():
            if count < 0:
                self._cursor.varlong()  # The block's size in bytes.
            yield from range(min(abs(count), self._budget + 1))


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def shown(schema: dict[str, Any], plain: Any) -> Any:
    """What the logical type cannot express, such as the year 300,000, stays as its underlying type has it."""
    name = str(schema.get("logicalType"))
    with suppress(OverflowError, ValueError):
        if isinstance(plain, bytes):
            if name == "decimal" and len(plain) <= _LONGEST_DECIMAL:
                return f"{Decimal(int.from_bytes(plain, signed=True)).scaleb(-_scale(schema), _EXACT):f}"
            if name == "uuid":
                return str(UUID(bytes=plain))
        elif isinstance(plain, int):
            if name == "date":
                return (_EPOCH + timedelta(days=plain)).date().isoformat()
            if clock := _CLOCK.fullmatch(name):
                return _show_clock(clock[1], _DIGITS[clock[2]], plain)
    return plain


def underlying(schema: dict[str, Any], typed: Any) -> Any:
    name, is_binary = str(schema.get("logicalType")), schema["type"] in ("bytes", "fixed")
    if name == "decimal" and is_binary:
        return _decimal_bytes(typed, _scale(schema), schema["size"] if schema["type"] == "fixed" else None)
    if not isinstance(typed, str):
        return typed
    if name == "uuid":
        return UUID(typed).bytes if is_binary else typed
    if name == "date":
        return (date.fromisoformat(typed) - _EPOCH.date()).days
    clock = _CLOCK.fullmatch(name)
    return _parse_clock(clock[1], _DIGITS[clock[2]], typed) if clock else typed


def _scale(schema: dict[str, Any]) -> int:
    if type(scale := schema.get("scale", 0)) is not int or not 0 <= scale <= _LONGEST_DECIMAL:
        raise ValueError(f"{scale!r} is not a valid scale for a decimal")
    return scale


def _show_clock(sort: str, digits: int, ticks: int) -> str:
    seconds, fraction = divmod(ticks, 10**digits)
    text = f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]}.{fraction:0{digits}}"
    if sort != "time":
        return text + "Z" * (sort == "timestamp")
    if not 0 <= seconds < 86_400:
        raise ValueError("no time of day")
    return text[11:]


def _parse_clock(sort: str, digits: int, text: str) -> int:
    fraction = found[1].rstrip("0") if (found := re.search(r"[.,](\d+)", text)) else ""
    if len(fraction) > digits:
        raise ValueError(f"{text} has more decimal places than its type allows")
    moment = datetime.fromisoformat(f"1970-01-01T{text}" if sort == "time" else text)
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0) - _EPOCH) // timedelta(seconds=1)
    return int(seconds * 10**digits + int(fraction.ljust(digits, "0")))


def _decimal_bytes(typed: Any, scale: int, size: int | None) -> bytes:
    try:
        scaled = Decimal(str(typed)).scaleb(scale, _EXACT)
        if scaled.adjusted() > _LONGEST_DECIMAL or scaled != (unscaled := int(scaled)):
            raise ValueError(f"{typed} does not fit a decimal of scale {scale}")
        return unscaled.to_bytes(size or max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    except ArithmeticError as error:
        raise ValueError(f"{typed!r} does not fit the decimal") from error
