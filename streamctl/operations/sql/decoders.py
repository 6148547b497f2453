"""From a block of keys or values to a typed column."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from arro3.core import DataType

from streamctl.model.query import Entry
from streamctl.operations.sql.values import Undecoded
from streamctl.serdes import shapes
from streamctl.serdes.builtin import AUTO, SERDES, Serde
from streamctl.serdes.framed import AutoSerde, SchemaSerde
from streamctl.serdes.guess import StoreSerdes, stored_parts
from streamctl.serdes.schemas import Codec, as_json
from streamctl.serdes.shapes import Shape

BLOB = "BLOB"

_JSON, _STRING = SERDES["json"], SERDES["string"]
_NUMBERS = {"long": "q", "integer": "i", "short": "h", "double": "d"}
_TYPES = dict.fromkeys(("long", "integer", "short"), shapes.BIGINT) | {
    "double": shapes.DOUBLE,
    "float": shapes.DOUBLE,
    "boolean": shapes.BOOLEAN,
    AUTO.name: BLOB,
}
_ARROW: dict[str, Callable[[], DataType]] = {
    shapes.BIGINT: DataType.int64,
    shapes.DOUBLE: DataType.float64,
    shapes.BOOLEAN: DataType.bool,
    shapes.TEXT: DataType.string,
    BLOB: DataType.binary,
}
_parse = msgspec.json.Decoder().decode


def for_columns(serdes: StoreSerdes, sample: Sequence[Entry]) -> StoreSerdes:
    """A column has one type, so auto becomes the format of most of the sample. It stays auto only for other bytes."""
    serdes = serdes.with_numbers(sample)
    for part in ("key", "value"):
        if serdes.of(part).name == AUTO.name and (found := _usual_format(serdes.of(part), stored_parts(sample, part))):
            serdes = serdes.with_format(part, found)
    return serdes


def _usual_format(auto: Serde, stored: Sequence[tuple[bytes, bytes | None]]) -> Serde | None:
    if isinstance(auto, AutoSerde) and (framed := auto.of_most(stored)):
        return framed
    documents = [data for data, _ in stored if data.lstrip()[:1] in (b"{", b"[")]
    if 2 * sum(_JSON.show(data).format == _JSON.name for data in documents) > len(stored):
        return _JSON
    return _STRING if 2 * sum(AUTO.show(data).format != "hex" for data, _ in stored) >= len(stored) else None


@dataclass
class Decoder:
    """Decodes one column of one task, and learns its type on the way."""

    serde: Serde
    shape: Shape = shapes.UNKNOWN
    undecoded: Undecoded = field(default_factory=Undecoded)

    def __post_init__(self) -> None:
        self.is_document = self.serde.name == _JSON.name or isinstance(self.serde, SchemaSerde)
        """Its column then holds JSON text, from which the query takes the fields."""
        stored_as = _TYPES.get(self.serde.name, shapes.TEXT)
        self.arrow_type = _ARROW[stored_as]()
        self.shape = shapes.UNKNOWN if self.is_document else stored_as
        self._codecs: set[Codec] = set()
        self._declared: Shape = shapes.UNKNOWN

    def decode(self, stored: list[Any], headers: Sequence[bytes | None] | None) -> tuple[list[Any], list[str | None]]:
        """The column, and for each row the reason why it is null there, with the bytes."""
        errors: list[str | None] = [None] * len(stored)
        with suppress(ValueError, TypeError, RecursionError, struct.error):
            if (column := self._all_at_once(stored)) is not None:
                return column, errors
        column, documents = [], []
        for number, data in enumerate(stored):
            try:
                value = None if data is None else self._one(data, headers[number] if headers else None)
                if self.is_document and value is not None:
                    documents.append(_parse(value))
            except (ValueError, RecursionError) as error:
                value, errors[number] = None, f"not {self.serde.name}: {error} (0x{data.hex()})"
                self.undecoded.add(1, errors[number] or "")
            column.append(value)
        self._learn(documents)
        return column, errors

    def _all_at_once(self, stored: list[bytes]) -> list[Any] | None:
        """Raises if any of them is null or does not fit."""
        name = self.serde.name
        if name == AUTO.name:
            return stored
        if name in _NUMBERS and set(map(len, stored)) == {struct.calcsize(f">{_NUMBERS[name]}")}:
            return list(struct.unpack(f">{len(stored)}{_NUMBERS[name]}", b"".join(stored)))
        if name not in (_STRING.name, _JSON.name):
            return None
        texts = list(map(bytes.decode, stored))
        if self.is_document:
            self._learn(list(map(_parse, stored)))
        return texts

    def _one(self, data: bytes, header: bytes | None) -> Any:
        if not isinstance(self.serde, SchemaSerde):
            return data.decode() if self.is_document else self.serde.decode(data)
        prefix, codec = self.serde.frame_of(data, header)
        if codec not in self._codecs:
            self._codecs.add(codec)
            self._declared = shapes.merged(self._declared, codec.shape())
        return str(as_json(codec.decode(data[len(prefix) :])))

    def _learn(self, documents: list[Any]) -> None:
        if documents:
            self.shape = shapes.merged(self.shape, shapes.shape_of(documents, self._declared))
