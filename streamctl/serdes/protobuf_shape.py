"""The types that a Protobuf message declares, for its values in Protobuf's JSON mapping."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from streamctl.serdes import shapes
from streamctl.serdes.shapes import ListOf, MapOf, Shape

_PLAIN = {
    FieldDescriptor.CPPTYPE_INT32: shapes.BIGINT,
    FieldDescriptor.CPPTYPE_UINT32: shapes.BIGINT,
    FieldDescriptor.CPPTYPE_INT64: shapes.BIGINT,
    FieldDescriptor.CPPTYPE_UINT64: shapes.HUGE,
    FieldDescriptor.CPPTYPE_FLOAT: shapes.DOUBLE,
    FieldDescriptor.CPPTYPE_DOUBLE: shapes.DOUBLE,
    FieldDescriptor.CPPTYPE_BOOL: shapes.BOOLEAN,
}
_DEEPEST = 4
"""Of messages in messages. A message may contain itself."""


def message_shape(message: Any, depth: int = 0) -> Shape:
    if message.full_name == "google.protobuf.Timestamp":
        return shapes.TIMESTAMP
    if message.file.name == "google/protobuf/wrappers.proto":
        return _field_shape(message.fields_by_name["value"], depth)
    # The other well-known types have forms of their own in JSON, which the values show.
    if depth > _DEEPEST or message.full_name.startswith("google.protobuf."):
        return shapes.UNKNOWN
    return {field.name: _field_shape(field, depth + 1) for field in message.fields}


def _field_shape(field: Any, depth: int) -> Shape:
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return MapOf(_field_shape(message.fields_by_name["value"], depth))
    item = message_shape(message, depth) if message else _PLAIN.get(field.cpp_type, shapes.TEXT)
    return ListOf(item) if field.is_repeated else item
