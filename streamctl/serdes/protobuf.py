"""The messages of a Protobuf descriptor set, shown in Protobuf's own JSON mapping."""

import json
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError, EncodeError

from streamctl.model.names import listed
from streamctl.serdes.builtin import Decoded
from streamctl.serdes.protobuf_shape import message_shape
from streamctl.serdes.protoc import SPELT_OUT
from streamctl.serdes.schemas import PROTOBUF, as_decoded
from streamctl.serdes.shapes import Shape


class ProtobufCodec:
    kind = PROTOBUF

    def __init__(self, pool: Any, name: str) -> None:
        self._pool, self._name = pool, name
        self._type = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))

    def decode(self, body: bytes) -> Decoded:
        try:
            message = self._type.FromString(body)
            size = message.ByteSize()
            message.DiscardUnknownFields()
            if message.ByteSize() != size:
                raise ValueError(f"it has fields that {self._name} lacks")
            return as_decoded(self._as_json(message, defaults=True))
        except (DecodeError, EncodeError, json_format.Error, TypeError) as error:
            raise ValueError(str(error)) from error

    def shape(self) -> Shape:
        return message_shape(self._type.DESCRIPTOR)

    def encodings(self, value: Any) -> list[bytes]:
        message = self._parsed(value)
        if _has_unordered_map(message):
            raise ValueError("the entries of a map can be written in any order")
        return [message.SerializePartialToString(deterministic=True)]

    def encoding(self, value: Any) -> bytes:
        return bytes(self._parsed(value).SerializePartialToString(deterministic=True))

    def without_defaults(self, value: Any) -> Any:
        return self._as_json(self._parsed(value), defaults=False)

    def _parsed(self, value: Any) -> Any:
        try:
            return json_format.Parse(json.dumps(value, default=str), self._type(), descriptor_pool=self._pool)
        except (json_format.Error, TypeError) as error:
            raise ValueError(str(error).partition("\n")[0].rstrip(".")) from error

    def _as_json(self, message: Any, *, defaults: bool) -> Any:
        return json_format.MessageToDict(
            message,
            always_print_fields_with_no_presence=defaults,
            preserving_proto_field_name=True,
            descriptor_pool=self._pool,
        )


class Messages:
    """Indexes count within the set's last file, which is the one that protoc was asked for."""

    def __init__(self, descriptor_set: bytes) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        try:
            files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file
            for file in files:
                self._pool.Add(file)
        except (DecodeError, TypeError) as error:
            raise ValueError(f"it is not a descriptor set made with --include_imports ({error})") from error
        self.names = dict(_walk(files[-1].message_type, files[-1].package, ())) if files else {}
        if not self.names:
            raise ValueError("the schema has no message")

    def at(self, path: tuple[int, ...]) -> ProtobufCodec:
        if path not in self.names:
            raise ValueError(f"the schema has no message at {list(path)}")
        return ProtobufCodec(self._pool, self.names[path])

    def named(self, name: str) -> ProtobufCodec:
        """The name may be left out if there is only one message at the top."""
        fitting = [each for path, each in self.names.items() if (each.endswith(f".{name}") if name else len(path) == 1)]
        try:
            return ProtobufCodec(self._pool, fitting[0] if len(fitting) == 1 else name)
        except KeyError:
            raise ValueError(f"name one of its messages after a #: {listed(self.names.values())}") from None


def _walk(messages: Any, scope: str, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], str]]:
    # Indexes count the messages of the schema's text, where map<K, V> has none for its entries.
    written = [each for each in messages if not each.options.map_entry or SPELT_OUT in each.reserved_name]
    for index, message in enumerate(written):
        if message.options.map_entry:
            continue
        name = f"{scope}.{message.name}".lstrip(".")
        yield (*path, index), name
        yield from _walk(message.nested_type, name, (*path, index))


def _has_unordered_map(message: Any) -> bool:
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            inner = [each for each in value.values() if hasattr(each, "ListFields")]
            if len(value) > 1:
                return True
        else:
            inner = [value] if hasattr(value, "ListFields") else value
        if any(map(_has_unordered_map, inner)):
            return True
    return False
