"""The bytes under which a typed key is stored. Whatever streamctl prints as a key can be typed."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import islice

from streamctl.errors import UndecidedError, UsageError
from streamctl.model.query import Entry, Query
from streamctl.serdes.builtin import KEY_ID_HEADER, Serde, header_named
from streamctl.serdes.catalog import Frame
from streamctl.serdes.framed import AutoSerde, SchemaSerde, bodies_of
from streamctl.serdes.guess import StoreSerdes, stored_parts
from streamctl.serdes.pasted import as_numbers, compact_json, is_misfit, printed_bytes, readings, spacings_among
from streamctl.serdes.schemas import JSON_SCHEMA, typed_values
from streamctl.stores.columns import column_blocks
from streamctl.stores.query import StoreView

_SAMPLE = 200


class KeyMisfitError(UsageError):
    """The store's key format cannot have written the typed key, so the store does not have it."""


def keys_in_store(text: str, serdes: StoreSerdes, view: StoreView) -> list[bytes]:
    """Seeks, but for a JSON key that the store has in none of the usual spacings."""
    keys = _possible_keys(text, serdes, view.sample, partial(entries_of_each_schema, view))

    def is_stored() -> bool:
        return any(any(view.entries(Query(key, history=view.store_format.has_versions))) for key in keys)

    _require_fit(text, serdes.key, keys, is_stored)
    if (wanted := _as_json(text, serdes.key)) and not is_stored():
        keys += spacings_among(_every_key(view), [wanted])
    return sorted(set(keys))


def keys_in_log(text: str, serdes: StoreSerdes, entries: Callable[[], Iterable[Entry]]) -> list[bytes]:
    keys = _possible_keys(text, serdes, lambda: list(islice(entries(), _SAMPLE)), lambda _: entries())
    _require_fit(text, serdes.key, keys, lambda: any(entry.key in keys for entry in entries()))
    if wanted := _as_json(text, serdes.key):
        keys += spacings_among((entry.key for entry in entries()), [wanted])
    return sorted(set(keys))


def _require_fit(text: str, serde: Serde, keys: Sequence[bytes], is_stored: Callable[[], bool]) -> None:
    """A stored key that does not decode is printed in hex. Any other hex, such as 0x2a for a long, is a mistake."""
    if (
        not isinstance(serde, SchemaSerde | AutoSerde)
        and all(is_misfit(key, serde) for key in keys)
        and not is_stored()
    ):
        raise KeyMisfitError(
            f"{text!r} is not a key in the format {serde.name}.", "To give a key's bytes, pass --key-format hex."
        )


def bound_of(text: str, serdes: StoreSerdes, sample: Callable[[], Sequence[Entry]]) -> bytes:
    """A prefix or an end of a range has only one reading, so the store's other keys decide which."""
    serde, printed = serdes.key, printed_bytes(text, serdes.key) if text.startswith("0x") else None
    if "key" in serdes.unnamed and (numbers := as_numbers(text)):
        return numbers.get(serdes.with_numbers(sample()).key.name) or serde.parse(text)
    if printed and not any(entry.key.startswith(b"0x") for entry in sample()):
        return printed
    return serde.parse(text)


def _possible_keys(
    text: str,
    serdes: StoreSerdes,
    sample: Callable[[], Sequence[Entry]],
    of_each_schema: Callable[[SchemaSerde], Iterable[Entry]],
) -> list[bytes]:
    serde = serdes.key
    if isinstance(serde, SchemaSerde):
        if not (printed := printed_bytes(text, serde)):
            return stored_keys(text, serde, of_each_schema(serde))
        with suppress(KeyMisfitError, UndecidedError):
            return [printed, *stored_keys(text, serde, of_each_schema(serde))]
        return [printed]
    try:
        keys = [*readings(text, serde), *(as_numbers(text).values() if "key" in serdes.unnamed else ())]
    except UsageError as error:
        raise KeyMisfitError(error.message, error.hint) from error
    if isinstance(serde, AutoSerde) and (framed := serde.of_most(stored_parts(sample(), "key"))):
        with suppress(KeyMisfitError):
            keys += stored_keys(text, framed, of_each_schema(framed))
    return keys


def _as_json(text: str, serde: Serde) -> bytes | None:
    return compact_json(serde.parse(text)) if serde.name in ("auto", "json") and not text.isalnum() else None


def _every_key(view: StoreView) -> Iterator[bytes]:
    if view.store_format.has_versions:
        return (found.entry.key for found in view.entries(Query(history=True)))
    return (key for block in column_blocks(view) for key in block.column("key"))


def stored_keys(text: str, serde: SchemaSerde, entries: Iterable[Entry]) -> list[bytes]:
    """The stored keys tell which schemas wrote them, whatever the subject."""
    frames: dict[Frame, None] = {}
    keys: set[bytes] = set()
    values, unreadable = typed_values(text), None
    for entry in entries:
        try:
            frame = serde.frame_of(entry.key, header_named(entry.headers, KEY_ID_HEADER))
        except ValueError as error:
            unreadable = f"0x{entry.key[:40].hex()} is not {serde.name}: {error}"
            continue
        frames[frame] = None
        if serde.name == JSON_SCHEMA:  # Its fields may stand in any order.
            with suppress(ValueError, RecursionError):
                if json.loads(entry.key[len(frame.prefix) :], parse_float=Decimal) in values:
                    keys.add(entry.key)
    if unreadable and not frames:
        raise UndecidedError(f"The stored key {unreadable}.", "Name the keys' format or schema file in --key-format.")
    bodies = bodies_of(text, (frame.codec for frame in frames))
    for prefix, codec in frames:
        if not isinstance(found := bodies[codec], str):
            keys.update(prefix + body for body in found)
    if frames and not keys and serde.name != JSON_SCHEMA:
        raise KeyMisfitError(f"{text!r} is not a key in the format {serde.name}: {next(iter(bodies.values()))}.")
    return sorted(keys)


def entries_of_each_schema(view: StoreView, serde: SchemaSerde) -> Iterator[Entry]:
    """At least one entry for each frame. Where rows lie in the order of their keys, the rest of a frame is skipped."""
    if view.store_format.shape != "key-value" or view.store_format.segmented or serde.name == JSON_SCHEMA:
        yield from (found.entry for found in view.entries(Query(history=view.store_format.has_versions)))
        return
    for part in view.parts:
        start: bytes | None = b""
        while start is not None:
            rows, start = replace(view, parts=[part]).entries(Query(from_key=start)), None
            for _, _, entry in rows:
                yield entry
                if start := _after_frame(entry, serde):
                    break


def _after_frame(entry: Entry, serde: SchemaSerde) -> bytes | None:
    with suppress(ValueError):
        if prefix := serde.frame_of(entry.key, header_named(entry.headers, KEY_ID_HEADER)).prefix:
            return (int.from_bytes(prefix) + 1).to_bytes(len(prefix))
    return None
