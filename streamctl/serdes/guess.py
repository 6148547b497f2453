"""Recognizes numbers in a store whose formats nobody has named."""

import re
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Final, Self

from streamctl.model.query import Entry
from streamctl.serdes.builtin import AUTO, KEY_ID_HEADER, SERDES, VALUE_ID_HEADER, Serde, header_named

PARTS: Final = ("key", "value")
NUMBER_FORMATS: Final = ("long", "integer", "double")

_FRAMED = re.compile(rb"\0\0\0(?!\0\0)..([\x80-\xff]{2}[\x01-\x7f]|\x04[ -~]{2})", re.DOTALL)
"""A schema id and an Avro number or string of three bytes, which together pass for a long."""


@dataclass(frozen=True)
class StoreSerdes:
    """The formats of one store's keys and values."""

    key: Serde
    value: Serde
    unnamed: Collection[str] = ()
    """Those of "key" and "value" whose format neither a flag nor the layout gives."""
    guessed: Collection[str] = ()
    """Those of them whose format is now a guess."""

    def of(self, part: str) -> Serde:
        return self.key if part == "key" else self.value

    def with_format(self, part: str, serde: Serde) -> Self:
        return replace(self, key=serde) if part == "key" else replace(self, value=serde)

    def with_numbers(self, sample: Sequence[Entry]) -> Self:
        """With a number's format for the keys, or the values, if all of the sample's evidently have that format."""
        serdes = self
        for part in self.unnamed:
            stored = stored_parts(sample, part)
            number = number_format([data for data, _ in stored])
            if number and all(self.of(part).show(*each).format in ("hex", "string") for each in stored):
                serdes = replace(serdes.with_format(part, number), guessed=(*serdes.guessed, part))
        return serdes


def stored_parts(entries: Sequence[Entry], part: str) -> list[tuple[bytes, bytes | None]]:
    """The keys or the values that are not null, each with the header that names its schema."""
    if part == "key":
        return [(each.key, header_named(each.headers, KEY_ID_HEADER)) for each in entries]
    return [(each.value, header_named(each.headers, VALUE_ID_HEADER)) for each in entries if each.value is not None]


def number_format(sample: Sequence[bytes]) -> Serde | None:
    """Any eight bytes are a long and a double. Only numbers of an everyday size are evidence, and never text."""
    if all(AUTO.show(each).format != "hex" for each in sample) or all(map(_FRAMED.fullmatch, sample)):
        return None
    sizes = set(map(len, sample))
    if sizes == {4} and all(abs(int.from_bytes(each, signed=True)) < 2**28 for each in sample):
        return SERDES["integer"]
    if sizes == {8} and all(abs(int.from_bytes(each, signed=True)) < 2**53 for each in sample):
        return SERDES["long"]
    if sizes == {8} and all(_is_everyday(*struct.unpack(">d", each)) for each in sample):
        return SERDES["double"]
    return None


def _is_everyday(number: float) -> bool:
    return number == 0 or 1e-15 < abs(number) < 1e15
