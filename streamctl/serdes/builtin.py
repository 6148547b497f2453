"""Kafka's built-in serdes, and JSON, hex and base64."""

import base64
import json
import math
import re
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple, NoReturn, TypeAlias

from streamctl.errors import UsageError
from streamctl.model.names import listed
from streamctl.model.topics import Headers

KEY_ID_HEADER, VALUE_ID_HEADER = "__key_schema_id", "__value_schema_id"


class JsonText(str):
    """Valid JSON on one line. It stays text, since parsing would round its numbers."""


Decoded: TypeAlias = str | int | float | bool


class Shown(NamedTuple):
    value: Decoded | None
    format: str | None
    """The format that reads `value` back into the bytes. It is hex where the one asked for failed."""
    problem: str | None = None


@dataclass(frozen=True)
class Serde:
    name: str
    decode: Callable[[bytes], Decoded]
    encode: Callable[[str], bytes]
    recipe: tuple[Callable[..., "Serde"], tuple[Any, ...]] | None = field(default=None, compare=False, kw_only=True)
    """The call that makes it again in a worker process, unless its name is enough."""

    def __reduce__(self) -> tuple[Callable[..., "Serde"], tuple[Any, ...]]:
        return self.recipe or (serde_named, (self.name,))

    def show(self, data: bytes | None, header: bytes | None = None) -> Shown:
        """`header` is the one with the schema's id, which only the formats with schemas read."""
        if data is None:
            return Shown(None, None)
        try:
            return Shown(self.decode(data), "string" if self is AUTO else self.name)
        except (ValueError, RecursionError) as error:
            return Shown(data.hex(), "hex", None if self is AUTO else f"not {self.name}: {error}")

    def parse(self, text: str) -> bytes:
        try:
            return self.encode(text)
        except (ValueError, OverflowError, RecursionError, struct.error) as error:
            raise UsageError(f"{text!r} is not a key in the format {self.name}: {error}.") from error


KeyFormats: TypeAlias = Callable[[str | None], Serde]
"""By the name of the store, where a topic is the changelog of one."""


def header_named(headers: Headers | None, name: str) -> bytes | None:
    """The last one counts."""
    return dict(headers).get(name) if headers else None


_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
JSON_STRING_OR_SPACE: Final = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|[ \t\r\n]+')


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _decode_readable(data: bytes) -> str:
    text = data.decode()
    if _CONTROL.search(text):
        raise ValueError("it has control characters")
    return text


def _unpack(layout: str, data: bytes) -> int | float:
    if len(data) != struct.calcsize(layout):
        raise ValueError(f"{len(data)} bytes instead of {struct.calcsize(layout)}")
    number: int | float = struct.unpack(layout, data)[0]
    return number


def _number(name: str, layout: str, parse: Callable[[str], float]) -> Serde:
    return Serde(name, lambda data: _unpack(layout, data), lambda text: struct.pack(layout, parse(text)))


def _decode_float(data: bytes) -> float:
    """With the fewest digits that give the same four bytes, as Java prints it."""
    exact = _unpack(">f", data)
    for digits in range(1, 10):
        short = float(f"{exact:.{digits}g}")
        if math.isfinite(exact) and abs(short) < 3.4028235677973366e38 and struct.pack(">f", short) == data:
            return short
    return exact


def _decode_boolean(data: bytes) -> bool:
    if data not in (b"\x00", b"\x01"):
        raise ValueError("expected the one byte 00 or 01")
    return data == b"\x01"


def _encode_boolean(text: str) -> bytes:
    if text.lower() not in ("true", "false"):
        raise ValueError("expected true or false")
    return bytes([text.lower() == "true"])


def _decode_uuid(data: bytes) -> str:
    """Kafka writes a UUID as its 36 characters."""
    uuid.UUID(text := data.decode())
    return text


def _decode_bytes(data: bytes) -> str:
    """As Kafka's Bytes prints itself, but with the backslash escaped too, so that it reads back."""
    return "".join(chr(byte) if 0x20 <= byte < 0x7F and byte != 0x5C else f"\\x{byte:02X}" for byte in data)


def _encode_bytes(text: str) -> bytes:
    return re.sub(rb"\\x([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)]), _encode_text(text))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _decode_json(data: bytes) -> JsonText:
    text = data.decode()
    json.loads(text, parse_constant=_refuse_constant, parse_int=str)
    return JsonText(JSON_STRING_OR_SPACE.sub(lambda match: match[1] or "", text))


def _encode_json(text: str) -> bytes:
    """Exactly as it is typed. pasted.py has the other spacings of a key."""
    json.loads(text)
    return _encode_text(text)


AUTO: Final = Serde("auto", _decode_readable, _encode_text)
HEX: Final = Serde("hex", bytes.hex, lambda text: bytes.fromhex(text.removeprefix("0x")))

_ALL = (
    AUTO,
    Serde("string", bytes.decode, _encode_text),
    _number("long", ">q", int),
    _number("integer", ">i", int),
    _number("short", ">h", int),
    _number("double", ">d", float),
    Serde("float", _decode_float, lambda text: struct.pack(">f", float(text))),
    Serde("boolean", _decode_boolean, _encode_boolean),
    Serde("uuid", _decode_uuid, lambda text: str(uuid.UUID(text)).encode()),
    Serde("bytes", _decode_bytes, _encode_bytes),
    Serde("json", _decode_json, _encode_json),
    HEX,
    Serde(
        "base64",
        lambda data: base64.b64encode(data).decode(),
        lambda text: base64.b64decode(text, validate=True),
    ),
)
SERDES: Final = {each.name: each for each in _ALL}


def serde_named(name: str) -> Serde:
    if name.lower() not in SERDES:
        raise UsageError(f"There is no format {name!r}.", f"Choose one of {listed(SERDES, len(SERDES))}.")
    return SERDES[name.lower()]
