"""From typed keys and values to bytes. The store's own records show which schema to use, and refuse a wrong format."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from streamctl.errors import UndecidedError, UsageError
from streamctl.model.query import Entry
from streamctl.operations.edit.values import Typed
from streamctl.serdes.builtin import AUTO, KEY_ID_HEADER, VALUE_ID_HEADER, Serde, header_named
from streamctl.serdes.catalog import Frame
from streamctl.serdes.framed import AutoSerde, SchemaSerde, bodies_of
from streamctl.serdes.pasted import as_numbers, is_misfit, printed_bytes, readings, spaced_like
from streamctl.serdes.schemas import KINDS, typed_values

_GIVE_BYTES = "To write exactly these bytes as a new key, pass --key-format hex."


def has_schema(serde: Serde) -> bool:
    return isinstance(serde, SchemaSerde | AutoSerde)


def key_frames(serde: Serde, stored: Iterable[Entry]) -> list[Frame]:
    """The schemas with which the stored keys were written."""
    pairs = ((each.key, header_named(each.headers, KEY_ID_HEADER)) for each in stored)
    return list(dict.fromkeys(_frames(serde, pairs)))


def possible_keys(key: Typed, frames: Sequence[Frame]) -> list[bytes]:
    """Each way in which the key may be stored. Without a schema, the first is the one for a new key."""
    if not (frames or isinstance(key.serde, SchemaSerde)):
        numbers = as_numbers(key.text).values() if key.serde.name == AUTO.name else ()
        return list(dict.fromkeys([*readings(key.text, key.serde), *numbers]))
    if not frames:
        raise _no_schema("key", key.serde)
    bodies = bodies_of(key.text, (frame.codec for frame in frames))
    keys = [prefix + body for prefix, codec in frames if not isinstance(found := bodies[codec], str) for body in found]
    if not keys and key.text.startswith("0x") and (printed := printed_bytes(key.text, key.serde)):
        return [printed]  # As a key that does not decode is printed.
    if not keys:
        raise UsageError(f"{key.text!r} does not fit the schema of the store's keys: {next(iter(bodies.values()))}.")
    return list(dict.fromkeys(keys))


def require_fitting_key(key: Typed, frames: Sequence[Frame], stored: Sequence[Entry]) -> None:
    """For a key that the store does not have, which may only be in another format."""
    if len(frames) > 1:
        raise UndecidedError(
            f"The store has no key {key.text!r}, and its keys were written with {len(frames)} schemas. It is not known "
            "which of them the application will look the key up with.",
            "Give the key's bytes, with --key-format hex.",
        )
    if not frames:
        _require_fit(key.serde, "key", [each.key for each in stored])


def require_writable_key(key: Typed, data: bytes, frames: Sequence[Frame], stored: Sequence[Entry]) -> None:
    """For a new key. Hex may name a stored key that does not decode, but must not add one."""
    if frames and key.text.startswith("0x") and data == printed_bytes(key.text, key.serde):
        raise UsageError(f"{key.text!r} does not fit the schema of the store's keys.", _GIVE_BYTES)
    if not frames and is_misfit(data, key.serde):
        raise UsageError(f"{key.text!r} is not a key in the format {key.serde.name}.", _GIVE_BYTES)
    spacings = [spaced for each in stored if (spaced := spaced_like(data, each.key))]
    if key.serde.name in (AUTO.name, "json") and spacings and data not in spacings:
        raise UndecidedError(
            f"The store has no key {key.text!r}, and would write that key as {spacings[0].decode()!r}.",
            "Give the key with that spacing. To write the key as you typed it, add --key-format string.",
        )


def encode_value(value: Typed, stored: Sequence[Entry]) -> bytes:
    """`stored` starts with the value that is replaced, if there is one. The new value gets the first one's schema."""
    pairs = ((each.value, header_named(each.headers, VALUE_ID_HEADER)) for each in stored if each.value is not None)
    if frame := next(_frames(value.serde, pairs), None):
        return frame.prefix + _body(value, frame)
    if isinstance(value.serde, SchemaSerde):
        raise _no_schema("value", value.serde)
    encoded = _plain(value, "value")
    _require_fit(value.serde, "value", [each.value for each in stored if each.value is not None])
    old = stored[0].value if stored and value.serde.name == "json" else None
    return old if old and value.serde.show(old) == value.serde.show(encoded) else encoded


def _frames(serde: Serde, stored: Iterable[tuple[bytes, bytes | None]]) -> Iterator[Frame]:
    if not isinstance(serde, SchemaSerde | AutoSerde):
        return
    for data, header in stored:
        with suppress(ValueError):
            if serde.show(data, header).format in KINDS:
                yield serde.catalog.frame_of(data, header)


def _body(value: Typed, frame: Frame) -> bytes:
    reasons = []
    for parsed in typed_values(value.text):
        try:
            return frame.codec.encoding(parsed)
        except (ValueError, RecursionError) as error:
            reasons.append(str(error))
    raise UsageError(f"{value.text!r} does not fit the {frame.codec.kind} schema of the store's values: {reasons[0]}.")


def _plain(typed: Typed, part: str) -> bytes:
    try:
        return typed.serde.encode(typed.text)
    except (ValueError, OverflowError, RecursionError, struct.error) as error:
        raise UsageError(f"{typed.text!r} is not a {part} in the format {typed.serde.name}: {error}.") from error


def _require_fit(serde: Serde, part: str, stored: Sequence[bytes]) -> None:
    """Bytes that the application cannot deserialize would stop it. One bad record among good ones is no obstacle."""
    is_unnamed = serde.name == AUTO.name
    # A small number is also valid UTF-8, so only readable text counts as a string.
    reader = AUTO if is_unnamed or serde.name == "string" else serde
    fitting = sum(reader.show(each).format != "hex" or reader.name == "hex" for each in stored)
    if is_unnamed and 2 * fitting <= len(stored):
        raise UndecidedError(
            f"The format of the store's {part}s is not known: {'they are not text' if stored else 'it has none'}.",
            f"Name the format with --{part}-format, such as string, long or hex.",
        )
    if len(stored) > 1 and not fitting:
        raise UndecidedError(
            f"None of {len(stored)} recent {part}s of the store is in the format {serde.name}.",
            f"Check --{part}-format. To write bytes that are unlike the store's, give them with --{part}-format hex.",
        )


def _no_schema(part: str, serde: Serde) -> UndecidedError:
    return UndecidedError(
        f"The changelog has no {part} in the format {serde.name} that would show which schema to use.",
        f"Check --{part}-format, or give the bytes with --{part}-format hex.",
    )
