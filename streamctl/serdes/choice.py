"""From a format as it is written, in a flag or a layout file, to its Serde."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.errors import UsageError
from streamctl.model.names import listed
from streamctl.serdes.builtin import AUTO, SERDES, Serde
from streamctl.serdes.schemas import AVRO, JSON_SCHEMA, KINDS, PROTOBUF, SchemaSource, require

if TYPE_CHECKING:
    from streamctl.serdes.catalog import Catalog

NAMES = (*SERDES, *KINDS)


def split_format(written: str) -> tuple[str, str]:
    """Its name, and the schema file if it has one."""
    name, colon, file = written.partition(":")
    if name.lower() not in NAMES or (colon and not (file and name.lower() in (AVRO, PROTOBUF))):
        hint = f"Choose one of {listed(NAMES, len(NAMES))}; or avro:FILE, or protobuf:FILE#MESSAGE."
        raise UsageError(f"There is no format {written!r}.", hint)
    return name.lower(), file


class Serdes:
    """The serdes of one run, which share what they learn from the registry."""

    def __init__(self, registry: SchemaSource | None = None) -> None:
        self._registry = registry
        self._made: dict[tuple[str, Path, str | None], Serde] = {}

    def __reduce__(self) -> tuple[type["Serdes"], tuple[SchemaSource | None]]:
        return Serdes, (self._registry,)

    @property
    def has_registry(self) -> bool:
        return self._registry is not None

    def named(self, written: str, directory: Path = Path(), subject: str | None = None) -> Serde:
        if ":" in written:
            subject = None  # A file's schema is the same for every subject, and slow to compile.
        if (key := (written, directory, subject)) not in self._made:
            made = self._make(*split_format(written), directory, subject)
            self._made[key] = made if made is SERDES.get(made.name) else replace(made, recipe=(self.named, key))
        return self._made[key]

    def _make(self, name: str, file: str, directory: Path, subject: str | None) -> Serde:
        if name in SERDES and not (name == AUTO.name and self._registry):
            return SERDES[name]
        from streamctl.serdes.catalog import JsonCodec, LocalCatalog, read_catalog
        from streamctl.serdes.framed import AutoSerde, SchemaSerde

        if name == AUTO.name:
            return AutoSerde.of(self._catalog(subject))
        if file:
            path, _, message = file.partition("#")
            return SchemaSerde.of(name, read_catalog(name, directory / path, message))
        if name == JSON_SCHEMA:
            return SchemaSerde.of(name, self._catalog(subject) if self._registry else LocalCatalog(JsonCodec()))
        catalog = self._catalog(subject)
        require(name, *(["fastavro"] if name == AVRO else ["google.protobuf", "grpc_tools"]))
        return SchemaSerde.of(name, catalog)

    def _catalog(self, subject: str | None) -> "Catalog":
        from streamctl.serdes.catalog import RegistryCatalog

        if self._registry is None:
            raise UsageError(
                "The formats avro and protobuf need a schema.",
                "Pass --schema-registry, or name a file, as in avro:order.avsc or protobuf:shop.proto#Order.",
            )
        return RegistryCatalog(self._registry, subject)
