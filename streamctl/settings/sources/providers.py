"""Kafka's three config providers, which fill in ${provider:path:key}."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.settings.sources.documents import parse_properties
from streamctl.settings.sources.entries import Entry, UnresolvedError, trimmed
from streamctl.textfile import read_text

PROVIDERS = "config.providers"
_PACKAGE = "org.apache.kafka.common.config.provider."
_REFERENCE = re.compile(r"\$\{([^{}:]*+):(?:([^{}:]*+):)?([^{}]*+)\}")


def provider_names(value: str) -> set[str]:
    return {name.strip() for name in value.split(",")} - {""}


class Providers:
    """A reference that cannot be filled becomes a problem of its entry. Kafka would use it as the value."""

    def __init__(self, settings: Mapping[str, Entry]) -> None:
        self._settings = settings
        self._declared = settings.get(PROVIDERS)
        self._names = provider_names(self._declared.value) if self._declared else set()
        self._files: dict[Path, dict[str, Entry]] = {}

    def fill(self, entry: Entry) -> Entry:
        references = [found[0] for found in _REFERENCE.finditer(entry.value) if found[1] in self._names]
        if self._declared and self._declared.problem and _REFERENCE.search(entry.value):
            return entry.failing(f"in {PROVIDERS}, {self._declared.problem}")
        if not references:
            return entry
        entry = replace(entry, through=(*entry.through, *(f"provider {each}" for each in references)))
        try:
            return replace(entry, value=trimmed(_REFERENCE.sub(self._lookup, entry.value)))
        except (UnresolvedError, UsageError) as error:
            return entry.failing(str(error).removesuffix("."))
        except (OSError, ValueError, RuntimeError):
            return entry.failing(f"the path in {references[0]} cannot be followed")

    def _lookup(self, reference: re.Match[str]) -> str:
        provider, path, key = reference[1], reference[2] or "", reference[3]
        if provider not in self._names:
            return reference[0]
        readers = {
            f"{_PACKAGE}FileConfigProvider": self._from_file,
            f"{_PACKAGE}DirectoryConfigProvider": self._from_directory,
            f"{_PACKAGE}EnvVarConfigProvider": self._from_environment,
            "io.strimzi.kafka.EnvVarConfigProvider": self._from_environment,
        }
        if (reader := readers.get(self._option(provider, "class") or "")) is None:
            raise UnresolvedError(
                f"{PROVIDERS}.{provider}.class must be Kafka's FileConfigProvider, DirectoryConfigProvider "
                "or EnvVarConfigProvider"
            )
        return reader(provider, path, key)

    def _from_file(self, provider: str, path: str, key: str) -> str:
        file = self._allowed(provider, path)
        if file not in self._files:
            documents = parse_properties(read_text(file, "provider's file"), file)
            self._files[file] = {entry.name: entry for document in documents for entry in document}
        if key not in self._files[file]:
            raise UnresolvedError(f"{path} has no key {key}")
        if (found := self._files[file][key]).problem:
            raise UnresolvedError(f"in {found.source}, {found.problem}")
        return found.value

    def _from_directory(self, provider: str, path: str, key: str) -> str:
        file = self._allowed(provider, path) / key
        if "/" in key or not file.is_file():
            raise UnresolvedError(f"the directory {path} has no file {key}")
        return read_text(file, "provider's file")

    def _from_environment(self, provider: str, path: str, key: str) -> str:
        if path:
            raise UnresolvedError(f"the provider {provider} takes neither a path nor a default")
        pattern, limit = self._option(provider, "param.allowlist.pattern"), f"{provider}.param.allowlist.pattern"
        try:
            if pattern is not None and not re.fullmatch(pattern, key):
                raise UnresolvedError(f"{PROVIDERS}.{limit} does not allow {key}")
        except re.error:
            raise UnresolvedError(f"{PROVIDERS}.{limit} is not a regular expression that Python accepts") from None
        if key not in os.environ:
            raise UnresolvedError(f"the variable {key} is not set")
        return os.environ[key]

    def _allowed(self, provider: str, path: str) -> Path:
        if not path:
            raise UnresolvedError(f"the provider {provider} needs a path, as in ${{{provider}:/path:key}}")
        if not (allowed := self._option(provider, "param.allowed.paths")):
            return Path(path)
        limit = f"{PROVIDERS}.{provider}.param.allowed.paths"
        roots = [Path(root.strip()) for root in allowed.split(",") if root.strip()]
        if not all(root.is_absolute() for root in roots):
            raise UnresolvedError(f"{limit} has a path that is not absolute")
        real = Path(path).resolve()
        if not any(real.is_relative_to(root.resolve()) for root in roots):
            raise UnresolvedError(f"{limit} does not allow {path}")
        return real

    def _option(self, provider: str, name: str) -> str | None:
        entry = self._settings.get(f"{PROVIDERS}.{provider}.{name}")
        if entry and entry.problem:
            raise UnresolvedError(f"in {entry.name}, {entry.problem}")
        return entry.value if entry else None
