"""Fetches schemas with all that they refer to, each once."""

from typing import Any
from urllib.parse import quote

from streamctl.registry.client import Registry
from streamctl.serdes.schemas import AVRO, JSON_SCHEMA, PROTOBUF, Schema, SchemaId
from streamctl.settings.registry import RegistryAddress

_KINDS = {"AVRO": AVRO, "PROTOBUF": PROTOBUF, "JSON": JSON_SCHEMA}
_MOST_UNKNOWN = 1000
"""Binary data that is not framed can seem to have another id in every record."""
_MOST_REFERENCES = 200


class RegistrySchemas:
    def __init__(self, address: RegistryAddress) -> None:
        self._registry = Registry(address)
        self._known: dict[SchemaId, Schema] = {}
        self._failed: dict[SchemaId, str] = {}
        self._versions: dict[tuple[str, str], dict[str, Any] | None] = {}

    def schema(self, schema_id: SchemaId) -> Schema:
        if schema_id in self._failed:
            raise ValueError(self._failed[schema_id])
        if schema_id not in self._known:
            if len(self._failed) >= _MOST_UNKNOWN:
                raise ValueError(f"the registry was not asked for id {schema_id}, after {_MOST_UNKNOWN} unknown ids")
            try:
                self._known[schema_id] = self._fetch(schema_id)
            except ValueError as error:
                self._failed[schema_id] = str(error)
                raise
        return self._known[schema_id]

    def ids_of(self, subject: str) -> list[int]:
        versions = self._registry.get(f"subjects/{quote(subject, safe='')}/versions?deleted=true", list) or ()
        found = [self._version(subject, str(each)) for each in versions]
        return [each["id"] for each in found if each and isinstance(each.get("id"), int)]

    def _fetch(self, schema_id: SchemaId) -> Schema:
        if isinstance(schema_id, int):
            answer = self._document(f"schemas/ids/{schema_id}") if schema_id < 1 << 31 else None
        else:
            answer = self._document(f"schemas/guids/{schema_id}")
        if answer is None:
            if not self._known and not self._failed:
                self._registry.check()  # A wrong URL has no schemas either.
            raise ValueError(f"the registry has no schema with id {schema_id}")
        if (kind := _KINDS.get(str(answer.get("schemaType") or "AVRO"))) is None:
            raise ValueError(f"schema {schema_id} is of the unknown type {answer['schemaType']}")
        references: dict[str, str] = {}
        if kind != JSON_SCHEMA:
            self._gather(answer, references, set())
        return Schema(kind, answer["schema"], tuple(references.items()))

    def _gather(self, answer: dict[str, Any], texts: dict[str, str], seen: set[str]) -> None:
        for reference in answer.get("references") or ():
            name, subject, version = (str(reference.get(each)) for each in ("name", "subject", "version"))
            if name in seen:
                continue
            seen.add(name)
            if len(seen) > _MOST_REFERENCES:
                raise ValueError(f"the schema has more than {_MOST_REFERENCES} references")
            if (referred := self._version(subject, version)) is None:
                raise ValueError(f"the schema refers to version {version} of {subject}, which the registry lacks")
            self._gather(referred, texts, seen)
            texts[name] = referred["schema"]

    def _version(self, subject: str, version: str) -> dict[str, Any] | None:
        if (subject, version) not in self._versions:
            path = f"subjects/{quote(subject, safe='')}/versions/{quote(version, safe='')}?deleted=true"
            self._versions[subject, version] = self._document(path)
        return self._versions[subject, version]

    def _document(self, path: str) -> dict[str, Any] | None:
        answer = self._registry.get(path, dict)
        if answer is None:
            return None
        references = answer.get("references") or []
        is_listed = isinstance(references, list) and all(isinstance(each, dict) for each in references)
        if not (is_listed and isinstance(answer.get("schema"), str)):
            raise self._registry.not_a_registry()
        return answer
