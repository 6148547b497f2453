"""Gives a subject the schemas of another, under the same ids."""

from collections.abc import Iterable
from urllib.parse import quote

import msgspec

from streamctl.errors import UnsupportedError
from streamctl.registry.client import Registry


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class SchemaVersion(msgspec.Struct, frozen=True, rename="camel"):
    id: int
    schema: str
    schema_type: str | None = None
    references: tuple[Reference, ...] | None = None


class Subject(msgspec.Struct, frozen=True):
    """It is a part of a repair's plan: never rename a field."""

    name: str
    versions: tuple[SchemaVersion, ...]
    """The oldest first. None of them for a subject that does not exist."""
    compatibility: str | None = None
    """The subject's own level, if it has one."""


def read_subject(registry: Registry, name: str) -> Subject:
    path = f"subjects/{quote(name, safe='')}/versions"
    try:
        numbers = sorted(msgspec.convert(registry.get(path, list) or [], list[int]))
        versions = tuple(msgspec.convert(registry.get(f"{path}/{number}", dict), SchemaVersion) for number in numbers)
    except msgspec.ValidationError as error:
        raise registry.not_a_registry() from error
    config = registry.get(f"config/{quote(name, safe='')}", dict) if versions else None
    return Subject(name, versions, config.get("compatibilityLevel") if config else None)


def write_subjects(registry: Registry, subjects: Iterable[Subject]) -> None:
    """Can be repeated. Other schemas under a name are deleted softly, so that their ids can still be read."""
    for subject in subjects:
        _write(registry, subject)


def _write(registry: Registry, wanted: Subject) -> None:
    name, present = quote(wanted.name, safe=""), read_subject(registry, wanted.name)
    ids = [each.id for each in present.versions]
    if ids != [each.id for each in wanted.versions[: len(ids)]]:
        registry.delete(wanted.name)
        ids = []
    for version in wanted.versions[len(ids) :]:
        body = {key: value for key, value in msgspec.to_builtins(version).items() if value and key != "id"}
        if (found := registry.send("POST", f"subjects/{name}/versions", body).get("id")) != version.id:
            raise UnsupportedError(
                f"The registry gave schema {version.id} the id {found} under subject {wanted.name}. Ids are a part of "
                "the keys, so the application would not find its rows.",
                "Use subjects of one context, in which a schema has one id.",
            )
        if wanted.compatibility and present.compatibility != wanted.compatibility:  # Before the second version.
            registry.send("PUT", f"config/{name}", {"compatibility": wanted.compatibility})
