"""Finds the codec that reads a key or a value: by the id that it carries, or in a local file."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import msgspec

from streamctl.errors import UsageError
from streamctl.serdes import wire
from streamctl.serdes.avro import AvroCodec
from streamctl.serdes.avro_files import read_schema
from streamctl.serdes.builtin import SERDES, Decoded
from streamctl.serdes.schemas import AVRO, JSON_SCHEMA, PROTOBUF, Codec, Schema, SchemaId, SchemaSource, require
from streamctl.serdes.shapes import UNKNOWN, Shape
from streamctl.textfile import read_bytes

if TYPE_CHECKING:
    from streamctl.serdes.protobuf import Messages


class Frame(NamedTuple):
    prefix: bytes
    """What stands before the body. Nothing, if the id is in a header or there is none."""
    codec: Codec


class Catalog(Protocol):
    def frame_of(self, data: bytes, header: bytes | None) -> Frame:
        """Raises ValueError, with the reason, if there is none."""

    def frames_of(self, subject: str) -> Iterator[Frame]: ...


class JsonCodec:
    """JSON describes itself, so its schema is not needed to read it."""

    kind = JSON_SCHEMA

    def decode(self, body: bytes) -> Decoded:
        return SERDES["json"].decode(body)

    def shape(self) -> Shape:
        return UNKNOWN

    def encodings(self, value: Any) -> list[bytes]:
        spellings = (
            json.dumps(value, separators=separators, ensure_ascii=escape, sort_keys=sort, default=_refuse_fraction)
            for separators in ((",", ":"), (", ", ": "))
            for escape in (False, True)
            for sort in (False, True)
        )
        return [each.encode() for each in dict.fromkeys(spellings)]

    def encoding(self, value: Any) -> bytes:
        return msgspec.json.Encoder(decimal_format="number").encode(value)

    def without_defaults(self, value: Any) -> Any:
        return value


class RegistryCatalog:
    def __init__(self, source: SchemaSource, subject: str | None = None) -> None:
        """`subject` is that of the records to be read, if it is known."""
        self._source, self._subject = source, subject
        self._codec: Callable[[SchemaId, str | None, tuple[int, ...]], Codec] = cache(self._find_codec)

    def frame_of(self, data: bytes, header: bytes | None) -> Frame:
        if (tagged := wire.split_id(data if header is None else header)) is None:
            raise ValueError("it has no schema id" if header is None else "the schema id in its header is malformed")
        schema_id, rest = tagged
        path: tuple[int, ...] = ()
        if self._source.schema(schema_id, self._subject).kind == PROTOBUF:
            path, rest = wire.split_indexes(rest if header is None else rest or b"\x00")
        prefix = data[: len(data) - len(rest)] if header is None else b""
        return Frame(prefix, self._codec(schema_id, self._subject, path))

    def frames_of(self, subject: str) -> Iterator[Frame]:
        for schema_id in self._source.ids_of(subject):
            for path in getattr(_compile(self._source.schema(schema_id, subject)), "names", [()]):
                prefix = wire.id_prefix(schema_id) + (wire.index_prefix(path) if path else b"")
                yield Frame(prefix, self._codec(schema_id, subject, path))

    def _find_codec(self, schema_id: SchemaId, subject: str | None, path: tuple[int, ...]) -> Codec:
        schema = self._source.schema(schema_id, subject)
        if isinstance(compiled := _compile(schema), str):
            raise ValueError(f"id {schema_id}: {compiled}")
        return _codec_at(schema, path)


class LocalCatalog:
    """One schema for everything, whatever id a record carries."""

    def __init__(self, codec: Codec, framed: Codec | None = None) -> None:
        """`framed` is for records that carry an id, where those are written in another way."""
        self._codec, self._framed = codec, framed or codec

    def frame_of(self, data: bytes, header: bytes | None) -> Frame:
        if header is None and (tagged := wire.split_id(data)) and not self._is_likelier_bare(data):
            with suppress(ValueError):  # Bare Avro can start as a frame does.
                body = wire.split_indexes(tagged.rest)[1] if self._codec.kind == PROTOBUF else tagged.rest
                self._framed.decode(body)
                return Frame(data[: len(data) - len(body)], self._framed)
        return Frame(b"", self._codec if header is None else self._framed)

    def frames_of(self, subject: str) -> Iterator[Frame]:
        yield Frame(b"", self._codec)

    def _is_likelier_bare(self, data: bytes) -> bool:
        """Some bytes decode both ways. Registries count their ids up from small numbers."""
        if data.startswith(b"\x00\x00"):
            return False
        with suppress(ValueError):
            self._codec.decode(data)
            return True
        return False


def read_catalog(kind: str, path: Path, message: str) -> LocalCatalog:
    try:
        if kind == AVRO:
            framed = AvroCodec(schema := Schema(AVRO, read_schema(path)))
            return LocalCatalog(AvroCodec(schema, is_framed=False) if framed.omits_length else framed, framed)
        require(PROTOBUF, "google.protobuf")
        from streamctl.serdes.protobuf import Messages
        from streamctl.serdes.protoc import compile_file

        is_text = path.suffix.lower() == ".proto"
        messages = Messages(compile_file(path) if is_text else read_bytes(path, "descriptor set"))
        return LocalCatalog(messages.named(message))
    except (ValueError, OSError) as error:
        raise UsageError(f"Cannot use the schema {path}: {getattr(error, 'strerror', error)}.") from error


def _refuse_fraction(number: object) -> NoReturn:
    raise ValueError(f"JSON can spell {number} in many ways")


@cache
def _codec_at(schema: Schema, path: tuple[int, ...]) -> Codec:
    """The same object under every subject, since frames are compared by it."""
    compiled: Any = _compile(schema)
    codec: Codec = compiled.at(path) if path else compiled
    return codec


@cache
def _compile(schema: Schema) -> "Codec | Messages | str":
    """A failure is returned as its reason, so that it is cached too."""
    try:
        if schema.kind != PROTOBUF:
            return AvroCodec(schema) if schema.kind == AVRO else JsonCodec()
        require(PROTOBUF, "google.protobuf")
        from streamctl.serdes.protobuf import Messages
        from streamctl.serdes.protoc import compile_schema

        return Messages(compile_schema(schema))
    except (ValueError, OSError) as error:
        return str(error)
