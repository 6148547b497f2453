"""Reads and writes the layout file: what a team knows of its stores, as TOML."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from streamctl.application.questions import is_in_memory
from streamctl.errors import UsageError
from streamctl.formats.kinds import FORMATS, KINDS
from streamctl.model.layout import UNLOGGED, Fact, Layout, StoreLayout, settled
from streamctl.model.names import changelog_topic, checked_name, suggestion
from streamctl.model.retention import FOREVER, Retention
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.model.units import show_duration
from streamctl.serdes.choice import split_format
from streamctl.settings.quantities import parse_duration
from streamctl.snapshots.manifest import Manifest
from streamctl.state.tuning import DEFAULT_LEVELS, MOST_LEVELS
from streamctl.textfile import read_text, with_plain_spaces

T = TypeVar("T")

LAYOUT_VERSION = 1
_SOURCE = "layout file"
_INTRODUCTION = """\
# The stores of a Kafka Streams application, for streamctl --layout.
# Each value says where it came from. A line marked OPEN needs your answer: correct it and remove the '#'.
"""
_DEEP_KEY = re.compile(r"^(?:[^.,=#\n]*+\.){1000}", re.MULTILINE)
"""tomllib takes quadratic time and memory over a dotted key."""
_DURATION_KEYS = ("retention", "segment_interval")
_TOP_KEYS = {"version": int, "application_id": str, "ignore": list, "stores": dict}
_STORE_KEYS: dict[str, type | tuple[type, ...]] = {
    "subtopology": (int, str),
    "kind": str,
    "possible_kinds": list,
    "logged": bool,
    "source_topic": str,
    "partitions": int,
    "retention": str,
    "segment_interval": str,
    "verbatim": bool,
    "levels": int,
    "key_format": str,
    "value_format": str,
}


@dataclass(frozen=True)
class DeclaredStore:
    """One store's section of a layout file. Any fact may be left to the other evidence."""

    name: str
    subtopology: int | None = None
    kind: str | None = None
    possible_kinds: Sequence[str] = ()
    logged: bool | None = None
    source_topic: str | None = None
    partitions: int | None = None
    retention: int | None = None
    segment_interval: int | None = None
    verbatim: bool | None = None
    key_format: str | None = None
    value_format: str | None = None
    levels: int | None = None

    def facts(self, application_id: str) -> StoreLayout:
        """All but the retention, whose segment interval depends on a kind that may not be known yet."""
        own = {True: changelog_topic(application_id, self.name), False: UNLOGGED, None: None}[self.logged]
        return StoreLayout(
            self.name,
            subtopology=_declared(self.subtopology),
            kind=_declared(self.kind),
            changelog=_declared(self.source_topic or own),
            partitions=_declared(self.partitions),
            verbatim=_declared(self.verbatim),
            key_format=self.key_format,
            value_format=self.value_format,
            levels=_declared(self.levels),
        )

    def retention_as(self, kind: str) -> Fact[Retention]:
        if self.retention is None:
            return Fact()
        derived = FORMATS[kind].retention(self.retention)
        return _declared(Retention(self.retention, self.segment_interval or derived.segment_interval))


@dataclass(frozen=True)
class LayoutFile:
    application_id: str | None
    stores: Mapping[str, DeclaredStore]
    ignored: tuple[str, ...]
    """Stores whose changelogs or directories linger but which the application no longer has."""


def read_layout(path: Path) -> LayoutFile:
    text = with_plain_spaces(read_text(path, "layout file"))
    if _DEEP_KEY.search(text):
        raise UsageError(f"The layout file {path} nests more than 1,000 levels deep.")
    try:
        return _parse(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The layout file {path} is not valid TOML: {error}.") from error
    except UsageError as error:
        raise UsageError(f"In the layout file {path}: {error.message}", error.hint) from error


def declared_in(manifest: Manifest) -> LayoutFile:
    """What a snapshot remembers of how to decode each store. A snapshot has no schema file, so no format names one."""

    def self_contained(written: str | None) -> str | None:
        return None if ":" in (written or "") else written

    stores = {
        each.name: DeclaredStore(
            each.name,
            source_topic=None
            if each.changelog == changelog_topic(manifest.application_id, each.name)
            else each.changelog,
            key_format=self_contained(each.key_format),
            value_format=self_contained(each.value_format),
        )
        for each in manifest.stores
    }
    return LayoutFile(manifest.application_id, stores, manifest.ignored)


def _parse(document: dict[str, Any]) -> LayoutFile:
    if "version" not in document:
        raise UsageError("There is no version line.", f"Start the file with the line: version = {LAYOUT_VERSION}")
    if isinstance(document["version"], int) and document["version"] != LAYOUT_VERSION:
        raise UsageError(
            f"Version {document['version']!r} is not known.", "Upgrade streamctl, which may then read the file."
        )
    _check_keys(document, _TOP_KEYS, "")
    application_id = document.get("application_id")
    return LayoutFile(
        None if application_id is None else checked_name(application_id, "application id"),
        {name: _parse_store(name, table) for name, table in document.get("stores", {}).items()},
        tuple(checked_name(str(name), "store name") for name in document.get("ignore", [])),
    )


def _parse_store(name: str, table: object) -> DeclaredStore:
    if not isinstance(table, dict):
        raise UsageError(f"stores.{name} must be a table.", f'Start the table with the line: [stores."{name}"]')
    _check_keys(table, _STORE_KEYS, f" of store {name}")
    values = dict(table)
    for kind in [*values.get("possible_kinds", []), *([values["kind"]] if "kind" in values else [])]:
        if kind not in KINDS:
            raise UsageError(f"Store {name} has the unknown kind {kind!r}.", suggestion(str(kind), KINDS))
    if "subtopology" in values:
        values["subtopology"] = _subtopology(name, values["subtopology"])
    for key in _DURATION_KEYS:
        if key in values:
            values[key] = FOREVER if values[key] == "forever" else parse_duration(values[key])
    if "source_topic" in values:
        checked_name(values["source_topic"], "topic name")
    _check_consistent(store := DeclaredStore(checked_name(name, "store name"), **values))
    return store


def _subtopology(store: str, value: int | str) -> int:
    if value == "global":
        return GLOBAL_SUBTOPOLOGY
    if isinstance(value, str) or not 0 <= value < 10**9:
        raise UsageError(f'The subtopology of store {store} must be a number, as the 2 of task 2_0, or "global".')
    return value


def _check_consistent(store: DeclaredStore) -> None:
    for written in (store.key_format, store.value_format):
        if written is not None:
            split_format(written)
    if store.partitions is not None and not 0 < store.partitions <= 1_000_000:
        raise UsageError(f"Store {store.name} must have from 1 to 1,000,000 partitions.")
    if store.levels is not None and not 0 < store.levels <= MOST_LEVELS:
        raise UsageError(f"Store {store.name} must have from 1 to {MOST_LEVELS} levels, as RocksDB's num_levels.")
    if store.segment_interval is not None and (store.segment_interval == 0 or store.retention is None):
        raise UsageError(f"The segment_interval of store {store.name} must be above zero, and needs a retention too.")
    if store.source_topic and store.logged is not None:
        raise UsageError(
            f"Store {store.name} has both source_topic and logged.",
            "Keep source_topic if an input topic serves as the changelog. Otherwise keep logged.",
        )


def _check_keys(table: dict[str, Any], types: Mapping[str, type | tuple[type, ...]], owner: str) -> None:
    for key, value in table.items():
        if key not in types:
            dotted = 'Quote a store name that has dots, as in [stores."a.b"].' if isinstance(value, dict) else ""
            raise UsageError(f"The key {key!r}{owner} is not known.", dotted or suggestion(key, types))
        if not isinstance(value, types[key]) or isinstance(value, bool) != (types[key] is bool):
            hint = 'Write a duration in quotes and with a unit, as in "36h".' if key in _DURATION_KEYS else ""
            raise UsageError(f"The {key}{owner} has a value of the wrong type, {value!r}.", hint)


def _declared(value: T | None) -> Fact[T]:
    return Fact() if value is None else settled(value, _SOURCE)


def layout_text(layout: Layout) -> str:
    """Settled facts become values, and open facts become comments to be filled in."""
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
