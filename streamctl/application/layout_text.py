"""Writes a layout file. Settled facts become values, and open ones comments to be filled in."""

import json
from collections.abc import Iterator
from typing import Any

from streamctl.application.layout_file import LAYOUT_VERSION
from streamctl.application.questions import is_in_memory
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED, Fact, Layout, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.retention import FOREVER
from streamctl.model.units import show_duration
from streamctl.state.tuning import DEFAULT_LEVELS

_INTRODUCTION = """\
# The stores of a Kafka Streams application, for streamctl --layout.
# Each value says where it came from. A line marked OPEN needs your answer: correct it and remove the '#'.
"""


def layout_text(layout: Layout) -> str:
    # Names are ASCII and free of control characters, so JSON's spelling of a value is also TOML's.
    lines = [
        _INTRODUCTION,
        f"version = {LAYOUT_VERSION}",
        f"application_id = {json.dumps(layout.application_id)}",
    ]
    if layout.ignored:
        lines.append(f"ignore = {json.dumps(layout.ignored)}  # not stores of this application, or no longer")
    for store in layout.stores:
        lines += ["", f"[stores.{json.dumps(store.name)}]", *_store_lines(store, layout.application_id)]
    return "\n".join(lines) + "\n"


def _store_lines(store: StoreLayout, application_id: str) -> Iterator[str]:
    store_format = FORMATS.get(store.kind.value or "")
    if store.subtopology.settled or not is_in_memory(store):
        yield _line("subtopology", "global" if store.is_global else store.subtopology.value, store.subtopology)
    yield _line("kind", store.kind.value, store.kind)
    if not store.kind.settled:
        yield f"possible_kinds = {json.dumps(store.possible_kinds)}"
    own = changelog_topic(application_id, store.name)
    if store.changelog.value in (own, UNLOGGED):
        yield _line("logged", store.changelog.value == own, store.changelog)
    else:
        yield _line("source_topic", store.changelog.value, store.changelog)
    if store.partitions.settled:
        yield _line("partitions", store.partitions.value, store.partitions)
    if store_format and store_format.expires and not store_format.in_memory:
        retention = store.retention.value
        yield _line("retention", retention and _duration(retention.period), store.retention)
        if retention and retention != store_format.retention(retention.period):
            yield _line("segment_interval", _duration(retention.segment_interval), store.retention)
    if store.is_global:
        yield _line("verbatim", store.verbatim.value, store.verbatim)
    if store.levels.known not in (None, DEFAULT_LEVELS):
        yield _line("levels", store.levels.value, store.levels)
    yield from _format_lines(store)


def _format_lines(store: StoreLayout) -> Iterator[str]:
    for key, written in (("key_format", store.key_format), ("value_format", store.value_format)):
        if written:
            # A path may be any text, and TOML does not know JSON's surrogate pairs.
            yield f"{key} = {json.dumps(written, ensure_ascii=False)}"


def _line(key: str, value: object, fact: Fact[Any]) -> str:
    assignment = f"{key} = {'?' if value is None else json.dumps(value)}"
    if fact.settled:
        return f"{assignment}  # {fact.source}"
    return f"# {assignment}  # OPEN{': ' if fact.source else ''}{fact.source}"


def _duration(milliseconds: int) -> str:
    return "forever" if milliseconds == FOREVER else show_duration(milliseconds)
