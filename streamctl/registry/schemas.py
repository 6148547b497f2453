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
        self._known: dict[tuple[SchemaId, str | None], Schema] = {}
        self._failed: dict[tuple[SchemaId, str | None], str] = {}
        self._versions: dict[tuple[str, str], dict[str, Any] | None] = {}
        self._listed_by: dict[SchemaId, str] = {}

    def schema(self, schema_id: SchemaId, subject: str | None = None) -> Schema:
        key = schema_id, subject or self._listed_by.get(schema_id)
        if key in self._failed:
            raise ValueError(self._failed[key])
        if key not in self._known:
            if len(self._failed) >= _MOST_UNKNOWN:
                raise ValueError(f"the registry was not asked for id {schema_id}, after {_MOST_UNKNOWN} unknown ids")
            try:
                self._known[key] = self._fetch(*key)
            except ValueError as error:
                self._failed[key] = str(error)
                raise
        return self._known[key]

    def ids_of(self, subject: str) -> list[int]:
        versions = self._registry.get(f"subjects/{quote(subject, safe='')}/versions?deleted=true", list) or ()
        ids = []
        for version in versions:
            answer = self._version(subject, str(version)) or {}
            if not isinstance(schema_id := answer.get("id"), int):
                raise ValueError(f"the registry lists version {version}, but does not give its id")
            if _transforms(answer.get("ruleSet")):
                raise ValueError(f"version {version} has a rule that changes what is written, such as encryption")
            self._listed_by.setdefault(schema_id, subject)
            ids.append(schema_id)
        return ids

    def _by_id(self, schema_id: SchemaId, subject: str | None) -> dict[str, Any] | None:
        if not isinstance(schema_id, int):
            return self._document(f"schemas/guids/{schema_id}")
        if schema_id >= 1 << 31:
            return None
        path = f"schemas/ids/{schema_id}"
        # The application may name its subjects in another way, and a registry may then deny knowing the id.
        found = self._document(f"{path}?subject={quote(subject, safe='')}") if subject else None
        return found or self._document(path)

    def _fetch(self, schema_id: SchemaId, subject: str | None) -> Schema:
        answer = self._by_id(schema_id, subject)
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


def _transforms(rule_set: object) -> bool:
    """Migration rules apply only on reading."""
    lists = [rule_set.get(each) for each in ("domainRules", "encodingRules")] if isinstance(rule_set, dict) else []
    rules = [rule for each in lists if isinstance(each, list) for rule in each if isinstance(rule, dict)]
    return any(rule.get("kind") == "TRANSFORM" for rule in rules)
