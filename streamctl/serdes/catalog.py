"""Finds the codec that reads a key or a value: by the id that it carries, or in a local file."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from streamctl.errors import UsageError
from streamctl.serdes import wire
from streamctl.serdes.avro import AvroCodec
from streamctl.serdes.builtin import SERDES, Decoded
from streamctl.serdes.schemas import AVRO, JSON_SCHEMA, PROTOBUF, Codec, Schema, SchemaId, SchemaSource, require
from streamctl.settings.files import read_bytes, read_text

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

    def encodings(self, value: Any) -> list[bytes]:
        spellings = (
            json.dumps(value, separators=separators, ensure_ascii=escape, sort_keys=sort, default=_refuse_fraction)
            for separators in ((",", ":"), (", ", ": "))
            for escape in (False, True)
            for sort in (False, True)
        )
        return [each.encode() for each in dict.fromkeys(spellings)]

    def without_defaults(self, value: Any) -> Any:
        return value


class RegistryCatalog:
    def __init__(self, source: SchemaSource) -> None:
        self._source = source
        self._compiled: Callable[[Schema], Codec | Messages | str] = cache(_compile)
        self._codec: Callable[[SchemaId, tuple[int, ...]], Codec] = cache(self._find_codec)

    def frame_of(self, data: bytes, header: bytes | None) -> Frame:
        if (tagged := wire.split_id(data if header is None else header)) is None:
            raise ValueError("it has no schema id" if header is None else "the schema id in its header is malformed")
        schema_id, rest = tagged
        path: tuple[int, ...] = ()
        if self._source.schema(schema_id).kind == PROTOBUF:
            path, rest = wire.split_indexes(rest if header is None else rest or b"\x00")
        return Frame(data[: len(data) - len(rest)] if header is None else b"", self._codec(schema_id, path))

    def frames_of(self, subject: str) -> Iterator[Frame]:
        for schema_id in self._source.ids_of(subject):
            compiled = self._compiled(self._source.schema(schema_id))
            for path in getattr(compiled, "names", [()]):
                prefix = wire.id_prefix(schema_id) + (wire.index_prefix(path) if path else b"")
                yield Frame(prefix, self._codec(schema_id, path))

    def _find_codec(self, schema_id: SchemaId, path: tuple[int, ...]) -> Codec:
        compiled: Any = self._compiled(self._source.schema(schema_id))
        if isinstance(compiled, str):
            raise ValueError(f"id {schema_id}: {compiled}")
        codec: Codec = compiled.at(path) if path else compiled
        return codec


class LocalCatalog:
    """One schema for everything, whatever id a record carries."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def frame_of(self, data: bytes, header: bytes | None) -> Frame:
        if header is None and (tagged := wire.split_id(data)) and not self._is_likelier_bare(data):
            with suppress(ValueError):  # Bare Avro can start as a frame does.
                body = wire.split_indexes(tagged.rest)[1] if self._codec.kind == PROTOBUF else tagged.rest
                self._codec.decode(body)
                return Frame(data[: len(data) - len(body)], self._codec)
        return Frame(b"", self._codec)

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


def read_codec(kind: str, path: Path, message: str) -> Codec:
    try:
        if kind == AVRO:
            return AvroCodec(Schema(AVRO, read_text(path, "Avro schema")))
        require(PROTOBUF, "google.protobuf")
        from streamctl.serdes.protobuf import Messages
        from streamctl.serdes.protoc import compile_file

        is_text = path.suffix.lower() == ".proto"
        return Messages(compile_file(path) if is_text else read_bytes(path, "descriptor set")).named(message)
    except (ValueError, OSError) as error:
        raise UsageError(f"Cannot use the schema {path}: {getattr(error, 'strerror', error)}.") from error


def _refuse_fraction(number: object) -> NoReturn:
    raise ValueError(f"JSON can spell {number} in many ways")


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
