"""An Avro schema, and every way in which it can write a typed key."""

import base64
import json
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from decimal import Decimal
from itertools import islice, permutations, product
from typing import Any

from streamctl.formats.binary import Cursor, varint
from streamctl.serdes import avro_reader
from streamctl.serdes.avro_reader import AvroReader
from streamctl.serdes.avro_shape import avro_shape
from streamctl.serdes.builtin import Decoded
from streamctl.serdes.schemas import AVRO, Schema, as_decoded, require
from streamctl.serdes.shapes import Shape

_MOST_ENCODINGS = 1000
_LARGEST_FIXED = 16 << 20
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BITS = {"int": 31, "long": 63}
_FLOATS = {"float": "<f", "double": "<d"}


class AvroCodec:
    kind = AVRO
    _most_ways: int | None = None
    """How many orders of a map, and branches of a union, are written. None for all."""

    def __init__(self, schema: Schema, *, is_framed: bool = True) -> None:
        """`is_framed` is whether records carry a schema id, and so come from a serializer like Confluent's."""
        require(AVRO, "fastavro")
        from fastavro import parse_schema
        from fastavro.schema import UnknownType

        self._named: dict[str, Any] = {}
        try:
            for text in dict.fromkeys([*(text for _, text in schema.references), schema.text]):
                self._root: Any = parse_schema(parsed_schema(text), self._named, _ignore_default_error=True)
        except UnknownType as error:
            name = error.name.get("type") if isinstance(error.name, dict) else error.name
            raise ValueError(f"the schema uses the type {name!r}, which it does not define") from error
        except json.JSONDecodeError as error:
            raise ValueError(f"the schema is not JSON ({error})") from error
        except Exception as error:  # What it raises depends on which part is malformed.
            raise ValueError(f"the schema is not valid Avro ({type(error).__name__}: {error})") from error
        for each in self._named.values():
            _check_named(each)
        root = self._resolved(self._root)
        self.omits_length = is_framed and isinstance(root, dict) and root["type"] == "bytes"
        """Those serializers write a schema that is just bytes with no length in front."""

    def decode(self, body: bytes) -> Decoded:
        return as_decoded(AvroReader(self._named, _sized(body) if self.omits_length else body).whole(self._root))

    def shape(self) -> Shape:
        return avro_shape(self._root, self._named)

    def encodings(self, value: Any) -> list[bytes]:
        written = self._written(self._root, value)
        return list(map(_without_length, written)) if self.omits_length else written

    def encoding(self, value: Any) -> bytes:
        first_way = copy(self)
        first_way._most_ways = 1
        return first_way.encodings(value)[0]

    def without_defaults(self, value: Any) -> Any:
        return self._reduced(self._root, value)

    def _resolved(self, schema: Any) -> Any:
        return self._named.get(schema) or {"type": schema} if isinstance(schema, str) else schema

    def _reduced(self, schema: Any, value: Any) -> Any:
        if not (isinstance(value, dict) and "fields" in (schema := self._resolved(schema))):
            return value
        return {
            field["name"]: self._reduced(field["type"], value[field["name"]])
            for field in schema["fields"]
            if field["name"] in value and not ("default" in field and field["default"] == value[field["name"]])
        }

    def _written(self, schema: Any, value: Any) -> list[bytes]:
        if isinstance(schema := self._resolved(schema), list):
            return self._union(schema, value)
        match schema["type"], avro_reader.underlying(schema, value):
            case (("record" | "error"), dict()):
                return self._record(schema, value)
            case "array", list():
                return _block(len(value), _joined([self._written(schema["items"], each) for each in value]))
            case "map", dict():
                pairs = [_joined([[_sized(k.encode())], self._written(schema["values"], v)]) for k, v in value.items()]
                orders = islice(permutations(pairs), self._most_ways)
                return _block(len(value), _limited(each for order in orders for each in _joined(order)))
            case "enum", str() if value in schema["symbols"]:
                return [varint(schema["symbols"].index(value))]
            case _, plain:
                return [_primitive(schema, plain)]

    def _union(self, branches: list[Any], value: Any) -> list[bytes]:
        found: list[bytes] = []
        for index, branch in enumerate(branches):
            with suppress(ValueError):
                found += [varint(index) + each for each in self._written(branch, value)]
        if not found:
            raise ValueError(f"{value!r} fits no type of its union")
        return found[: self._most_ways]

    def _record(self, schema: dict[str, Any], value: dict[str, Any]) -> list[bytes]:
        fields = schema["fields"]
        if unknown := value.keys() - {field["name"] for field in fields}:
            raise ValueError(f"{schema['name']} has no field {min(unknown)}")
        if missing := [field["name"] for field in fields if field["name"] not in value and "default" not in field]:
            raise ValueError(f"the field {missing[0]} is missing")
        return _joined([self._field(field, value) for field in fields])

    def _field(self, field: dict[str, Any], record: dict[str, Any]) -> list[bytes]:
        if field["name"] in record:
            return self._written(field["type"], record[field["name"]])
        schema, default = self._resolved(field["type"]), field["default"]
        if isinstance(schema, dict) and schema["type"] in ("bytes", "fixed"):
            return [_primitive(schema, str(default).encode("latin-1"))]  # A schema spells bytes as characters.
        return self._written(schema, default)


def parsed_schema(text: str) -> Any:
    """Java's parser allows comments, and files often start with a licence. The lines keep their numbers."""
    return json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text))


def _check_named(schema: dict[str, Any]) -> None:
    """What fastavro lets through."""
    if schema["type"] == "fixed" and not (type(schema["size"]) is int and 0 <= schema["size"] <= _LARGEST_FIXED):
        raise ValueError(f"the size of {schema['name']} is not a whole number of at most 16 MiB")
    if schema["type"] == "enum" and not isinstance(schema["symbols"], list):
        raise ValueError(f"the symbols of {schema['name']} are not a list")
    if not all(isinstance(field["name"], str) for field in schema.get("fields", ())):
        raise ValueError(f"a field of {schema['name']} has a name that is not text")


def _primitive(schema: dict[str, Any], value: Any) -> bytes:
    name = schema["type"]
    if (name == "null" and value is None) or (name == "boolean" and isinstance(value, bool)):
        return b"" if value is None else bytes([value])
    if name in _BITS and type(value) is int and -(1 << _BITS[name]) <= value < 1 << _BITS[name]:
        return varint(value)
    if name in _FLOATS and (type(value) in (int, float, Decimal) or value in ("NaN", "Infinity", "-Infinity")):
        with suppress(OverflowError):
            return struct.pack(_FLOATS[name], float(value))
    if name == "string" and isinstance(value, str):
        return _sized(value.encode())
    if name in ("bytes", "fixed") and isinstance(value, str | bytes):
        data = base64.b64decode(value, validate=True) if isinstance(value, str) else value
        if name == "bytes" or len(data) == schema["size"]:
            return _sized(data) if name == "bytes" else data
    raise ValueError(f"{value!r} is not a valid {schema.get('name', name)}")


def _sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def _without_length(data: bytes) -> bytes:
    cursor = Cursor(data)
    return cursor.take(cursor.varlong())


def _block(count: int, contents: list[bytes]) -> list[bytes]:
    return [varint(count) + each + b"\x00" for each in contents] if count else [b"\x00"]


def _joined(parts: Iterable[list[bytes]]) -> list[bytes]:
    return _limited(map(b"".join, product(*parts)))


def _limited(encodings: Iterable[bytes]) -> list[bytes]:
    if len(found := list(islice(encodings, _MOST_ENCODINGS + 1))) > _MOST_ENCODINGS:
        raise ValueError("it can be written in too many ways")
    return found
