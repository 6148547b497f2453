"""What the formats that have schemas share."""

import importlib
import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, TypeAlias
from uuid import UUID

from streamctl.errors import UsageError, how_to_install
from streamctl.serdes.builtin import Decoded, JsonText
from streamctl.serdes.shapes import Shape

AVRO, PROTOBUF, JSON_SCHEMA = "avro", "protobuf", "json-schema"
KINDS = (AVRO, PROTOBUF, JSON_SCHEMA)

SchemaId: TypeAlias = int | UUID


class Schema(NamedTuple):
    kind: str
    text: str
    references: tuple[tuple[str, str], ...] = ()
    """Names and texts, the indirect ones too, each after those that it needs."""


class SchemaSource(Protocol):
    def schema(self, schema_id: SchemaId, subject: str | None = None) -> Schema:
        """Raises ValueError if there is none. An id is unique only within a context, which the subject tells."""

    def ids_of(self, subject: str) -> Iterable[int]:
        """Of every version, the deleted ones too."""


class Codec(Protocol):
    """One type of one schema. It knows nothing of frames, and raises ValueError for what does not fit."""

    kind: str

    def decode(self, body: bytes) -> Decoded: ...

    def shape(self) -> Shape:
        """The types that the schema declares for what `decode` gives."""

    def encodings(self, value: Any) -> list[bytes]:
        """The ways in which a serializer may have written a value, which is given as parsed JSON."""

    def encoding(self, value: Any) -> bytes:
        """One way to write the value, for where any that reads back as the value will do."""

    def without_defaults(self, value: Any) -> Any:
        """The value as a version of the schema would have it that lacks the fields with defaults."""


class MissingExtraError(UsageError):
    """A format's library is not installed."""


def require(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise MissingExtraError(
                f"The format {extra} needs the library {module}, which is not installed.",
                how_to_install(extra),
            ) from error


def as_decoded(value: Any) -> Decoded:
    if isinstance(value, str | int | float):
        return value
    return JsonText(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


def as_json(value: Decoded) -> str:
    return value if isinstance(value, JsonText) else json.dumps(value)


def typed_values(text: str) -> list[Any]:
    """What a typed key may mean, the likelier first: 42 is a number, unless the schema wants a string."""
    try:
        return [json.loads(text, parse_float=Decimal), *([] if text.lstrip().startswith(("{", "[", '"')) else [text])]
    except (ValueError, RecursionError):
        return [text]
