"""Avro's logical types as text, and back, without losing a digit."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from typing import Any
from uuid import UUID

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}
_CLOCK = re.compile(r"(time|timestamp|local-timestamp)-(millis|micros|nanos)")
_EXACT = Context(prec=4000)
_LONGEST_DECIMAL = 1000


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
        raise ValueError(f"{scale!r} is no scale for a decimal")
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
        raise ValueError(f"{text} is finer than its type")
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
