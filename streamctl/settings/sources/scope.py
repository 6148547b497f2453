"""A framework's settings, looked up by relaxed names."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from streamctl.errors import UsageError
from streamctl.settings.sources.documents import Document, read_documents
from streamctl.settings.sources.entries import Entry, relaxed_name
from streamctl.settings.sources.placeholders import expand
from streamctl.settings.sources.providers import PROVIDERS, provider_names
from streamctl.settings.sources.unread import unread_settings

Settings = dict[str, Entry]
"""By Kafka's names."""

_SUFFIXES = (".yaml", ".yml", ".properties")


class Scope:
    """Case, dashes and underscores make no difference. Of two entries with one name, the later wins."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._entries = [entry for document in documents for entry in with_lists_joined(document)]
        self._by_name = {relaxed_name(entry.name): entry for entry in self._entries}
        declared = [entry.value for entry in self._entries if _dotted(entry.name).endswith(PROVIDERS)]
        self._providers = provider_names(",".join(declared))

    def get(self, name: str) -> Entry | None:
        entry = self._written(name)
        return entry and self._expanded(entry)

    def text(self, name: str) -> str:
        """Of a setting without which the others cannot be read."""
        entry = self.get(name)
        if entry and entry.problem:
            raise entry.error(name)
        return entry.value if entry else ""

    def words(self, name: str) -> list[str]:
        return [word.strip() for word in self.text(name).split(",") if word.strip()]

    def under(self, prefix: str) -> Settings:
        """By the rest of each name, which is kept as it was written."""
        start = re.compile("[-_.]?".join(relaxed_name(prefix)) + r"\.", re.IGNORECASE)
        found = ((start.match(_dotted(entry.name)), entry) for entry in self._entries)
        return {match.string[match.end() :]: self._expanded(entry) for match, entry in found if match}

    def plain(self) -> Settings:
        """Kafka's own names, if the file shows that it has such. Otherwise security.* is the application's affair."""
        is_mixed = any(
            entry.name in ("bootstrap.servers", "state.dir", "security.protocol") and entry.source != "-X"
            for entry in self._entries
        )
        return {entry.name: self._expanded(entry) for entry in self._entries} if is_mixed else {}

    def renamed(self, prefix: str, names: Mapping[str, str]) -> Settings:
        """`names` leads from the framework's to Kafka's."""
        return {kafka: entry for own, kafka in names.items() if (entry := self.get(f"{prefix}.{own}"))}

    def assigned(self, name: str) -> bool:
        return (entry := self._written(name)) is not None and entry.source == "-X"

    def fallbacks(self, application_name: str, imports: str) -> Settings:
        """What holds where the framework's own names set nothing. Both arguments are names of settings."""
        settings = unread_settings(self._entries)
        if named := self.get(application_name):
            # A bare application.id is the application's own affair, and one that equals the name changes nothing.
            unread = settings.get("application.id")
            meant = unread and unread.name != "application.id" and self.get(unread.name)
            settings |= {} if meant and meant.value != named.value else {"application.id": named}
        if imported := self.get(imports):
            settings["security.protocol"] = imported.failing(
                "imports are not read, and an imported file may set security.protocol"
            )
            settings |= (
                {
                    "application.id": imported.failing(
                        "imports are not read, and an imported file may set application.id"
                    )
                }
                if named
                else {}
            )
        return settings

    def _written(self, name: str) -> Entry | None:
        return self._by_name.get(relaxed_name(name))

    def _expanded(self, entry: Entry) -> Entry:
        return expand(entry, self._written, self._providers)


def variables(*prefixes: str) -> Document:
    """Both frameworks let variables override the file."""
    names = sorted(name for name in os.environ if name.startswith(prefixes))
    return [as_variable(Entry(name, os.environ[name], f"variable {name}")) for name in names]


def as_variable(entry: Entry) -> Entry:
    return replace(entry, name=entry.name.lower().replace("_", "."), parts=(entry,))


def profile_files(file: Path, profiles: Sequence[str]) -> list[Document]:
    """The documents of application-prod.yml and its like, beside application.yml."""
    names = [f"{file.stem}-{each}{suffix}" for each in profiles for suffix in _SUFFIXES]
    paths = [file.parent / name for name in names if "/" not in name and len(name) < 200]
    return [document for path in paths if path.is_file() for document in read_documents(path)]


def other_profile_files(file: Path, profiles: Sequence[str]) -> list[Document]:
    """They are not in force, so one that cannot be read is no error."""
    documents: list[Document] = []
    for path in sorted(file.parent.glob(f"{glob.escape(file.stem)}-*")):
        if path.suffix in _SUFFIXES and path.stem.removeprefix(f"{file.stem}-") not in profiles and path.is_file():
            with suppress(UsageError):
                documents += read_documents(path)
    return documents


def as_path(entry: Entry) -> Entry:
    """From a resource, as in file:/etc/kafka/trust.p12."""
    if found := re.fullmatch(r"file:(?://(?:localhost)?(?=/))?(.*)", entry.value):
        return replace(entry, value=unquote(found[1]))
    if found := re.match(r"(classpath\*?|https?|jar|base64):", entry.value):
        return entry.failing(
            f"a {found[1]}: resource cannot be read from outside the application, so give the path of a file"
        )
    return entry


def _dotted(name: str) -> str:
    return re.sub(r"\.?\[([^\[\]]*)\]", r".\1", name)


def with_lists_joined(document: Document) -> Document:
    """A list replaces that of an earlier document as a whole, so each document is joined by itself."""
    joined: Document = []
    lists: dict[str, list[Entry]] = {}
    for entry in document:
        if item := re.fullmatch(r"(.*)\[[0-9]+\]", entry.name):
            lists.setdefault(item[1], []).append(entry)
        else:
            joined.append(entry)
    return joined + [
        Entry(name, ",".join(item.value for item in items), items[0].source, parts=tuple(items))
        for name, items in lists.items()
    ]
