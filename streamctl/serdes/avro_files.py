"""Reads an .avsc file, with the named types that it takes from the files beside it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from streamctl.errors import UsageError
from streamctl.serdes.avro import parsed_schema
from streamctl.textfile import read_text

_NAMED = ("record", "error", "enum", "fixed")
_PRIMITIVE = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_INNER = ("fields", "type", "items", "values")


def read_schema(path: Path) -> str:
    """As one text that defines each type where it is first used. What is malformed is left for the parser to name."""
    text = read_text(path, "Avro schema")
    try:
        return json.dumps(_TypeInliner(path).whole(parsed_schema(text), ""))
    except (json.JSONDecodeError, RecursionError):
        return text


class _TypeInliner:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._defined: dict[str, Any] = {}

    def whole(self, schema: Any, namespace: str) -> Any:
        if isinstance(schema, list):
            return [self.whole(each, namespace) for each in schema]
        if isinstance(schema, str) and schema not in (*_PRIMITIVE, *_NAMED, "array", "map"):
            name = _full_name(schema, namespace)
            found = None if name in self._defined else self._beside(name)
            return self.whole(found, "") if found else schema
        if not isinstance(schema, dict):
            return schema
        if name_given := _name_of(schema, namespace):
            if self._defined.get(name_given) == (definition := _standing_alone(schema, name_given)):
                return name_given  # Files that a tool wrote each repeat what they share.
            self._defined[name_given], namespace = definition, name_given.rpartition(".")[0]
        return {key: self.whole(value, namespace) if key in _INNER else value for key, value in schema.items()}

    def _beside(self, name: str) -> Any:
        found = [(path, definition) for path, each, definition in self._siblings if each == name]
        if other := next((path for path, definition in found if definition != found[0][1]), None):
            raise ValueError(f"{found[0][0].name} and {other.name} define the type {name!r} in different ways")
        return found[0][1] if found else None

    @cached_property
    def _siblings(self) -> list[tuple[Path, str, Any]]:
        found: list[tuple[Path, str, Any]] = []
        for path in sorted(self._path.parent.glob("*.[aA][vV][sS][cC]")):
            with suppress(UsageError, ValueError, RecursionError):  # If it has the type, the type is then missed.
                found += [(path, *each) for each in _definitions(parsed_schema(read_text(path, "Avro schema")), "")]
        return found


def _definitions(schema: Any, namespace: str) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, dict):
        if name := _name_of(schema, namespace):
            yield name, _standing_alone(schema, name)
            namespace = name.rpartition(".")[0]
        schema = [schema.get(key) for key in _INNER]
    for each in schema if isinstance(schema, list) else ():
        yield from _definitions(each, namespace)


def _name_of(schema: dict[str, Any], namespace: str) -> str | None:
    if schema.get("type") not in _NAMED or not isinstance(schema.get("name"), str):
        return None
    return _full_name(schema["name"], schema.get("namespace", namespace))


def _full_name(name: str, namespace: str | None) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _standing_alone(schema: dict[str, Any], name: str) -> dict[str, Any]:
    namespace, _, own = name.rpartition(".")
    return schema | {"name": own, "namespace": namespace}
