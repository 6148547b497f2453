"""Reads Avro's binary encoding.

fastavro's reader believes any count, recurses on the C stack and rounds or refuses some logical values, so one
garbled record could end the whole run.
"""

import base64
import json
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamctl.serdes import avro_logical
from streamctl.serdes.builtin import SERDES
from streamctl.serdes.wire import Cursor

_FREE_VALUES = 10_000
_VALUES_PER_BYTE = 16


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
        return _for_json(avro_logical.shown(schema, value) if "logicalType" in schema else value)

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
                if not -(1 << 31) <= (number := cursor.zigzag()) < 1 << 31 and name == "int":
                    raise ValueError("it has an int of more than 32 bits")
                return number
            case "float":
                return SERDES["float"].decode(cursor.take(4)[::-1])
            case "double":
                return struct.unpack("<d", cursor.take(8))[0]
        data = cursor.take(cursor.zigzag())
        return data.decode() if name == "string" else data

    def _choice(self, among: Sequence[Any]) -> Any:
        if not 0 <= (index := self._cursor.zigzag()) < len(among):
            raise ValueError(f"it picks alternative {index} of {len(among)}")
        return among[index]

    def _items(self) -> Iterator[int]:
        while count := self._cursor.zigzag():
            if count < 0:
                self._cursor.zigzag()  # The block's size in bytes.
            yield from range(min(abs(count), self._budget + 1))


def _for_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
