"""The bytes under which a typed key is stored. The stored keys tell which schemas wrote them, whatever the subject."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from streamctl.errors import UndecidedError, UsageError
from streamctl.model.query import Entry, Query
from streamctl.serdes.builtin import KEY_ID_HEADER, header_named
from streamctl.serdes.catalog import Frame
from streamctl.serdes.framed import SchemaSerde, bodies_of
from streamctl.serdes.schemas import JSON_SCHEMA, typed_values
from streamctl.stores.query import StoreView


def stored_keys(text: str, serde: SchemaSerde, entries: Iterable[Entry]) -> list[bytes]:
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
        raise UsageError(f"{text!r} is not a key in the format {serde.name}: {next(iter(bodies.values()))}.")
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
