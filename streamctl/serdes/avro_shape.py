"""The types that an Avro schema declares, for its values as avro_reader.py shows them."""

from collections.abc import Mapping
from typing import Any

from streamctl.serdes import shapes
from streamctl.serdes.shapes import ListOf, MapOf, Shape

_PLAIN = {
    "null": shapes.UNKNOWN,
    "boolean": shapes.BOOLEAN,
    "int": shapes.BIGINT,
    "long": shapes.BIGINT,
    "float": shapes.DOUBLE,
    "double": shapes.DOUBLE,
}
_DEEPEST = 4
"""Of records in records. Each use of a named type is spelled out, and a type may contain itself."""


def avro_shape(schema: Any, named: Mapping[str, Any], depth: int = 0) -> Shape:
    if isinstance(schema, list):
        return shapes.merged_all(avro_shape(branch, named, depth) for branch in schema)
    if isinstance(schema, str):
        schema = named.get(schema) or {"type": schema}
    kind, logical = schema["type"], str(schema.get("logicalType"))
    if "fields" in schema and depth > _DEEPEST:
        return shapes.UNKNOWN
    if "fields" in schema:
        return {field["name"]: avro_shape(field["type"], named, depth + 1) for field in schema["fields"]}
    if kind == "array":
        return ListOf(avro_shape(schema["items"], named, depth))
    if kind == "map":
        return MapOf(avro_shape(schema["values"], named, depth))
    if logical == "decimal" and kind in ("bytes", "fixed") and type(scale := schema.get("scale", 0)) is int:
        return shapes.decimal(scale)
    if kind in ("int", "long") and (logical == "date" or "timestamp-" in logical):
        return shapes.DATE if logical == "date" else shapes.TIMESTAMP
    return shapes.TEXT if logical.startswith("time-") else _PLAIN.get(kind, shapes.TEXT)
