"""Finds the JSON keys of an edit in the changelog, whatever their spacing there."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from streamctl.formats.base import StoreFormat
from streamctl.model.topics import LogSource, Span
from streamctl.operations.edit.values import KeyEdit, Typed
from streamctl.serdes.builtin import AUTO
from streamctl.serdes.pasted import compact_json, spacings_among


def stored_spacings(
    source: LogSource, spans: Collection[Span], store_format: StoreFormat, edits: Iterable[KeyEdit]
) -> dict[Typed, list[bytes]]:
    """For each typed key that is JSON, the stored keys that are the same JSON. Only such a key costs a read."""
    typed = (edit.key for edit in edits if isinstance(edit.key, Typed) and edit.key.serde.name in (AUTO.name, "json"))
    wanted = {key: compact for key in typed if (compact := compact_json(AUTO.parse(key.text)))}
    chunks = (chunk for span in (spans if wanted else ()) for chunk in source.read(span, headers=False))
    keys = (store_format.logged_entries(record)[0].key for chunk in chunks for record in chunk.records)
    found: dict[bytes | None, list[bytes]] = defaultdict(list)
    for key in sorted(spacings_among(keys, set(wanted.values()))):
        found[compact_json(key)].append(key)
    return {key: found[compact] for key, compact in wanted.items()}
