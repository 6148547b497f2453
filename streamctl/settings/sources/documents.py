"""Reads a settings file into its documents. Only Spring's files have more than one."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.unread import refuse_if_read_in_part
from streamctl.textfile import read_text, with_plain_spaces

Document = list[Entry]

_LONGEST, _MOST_LINES = 1 << 20, 20_000
_INVISIBLE = "\ufeff\xa0\u200b"
"""Files that were joined have a byte order mark at the start of each part, and web pages leave the others."""
_NESTING = re.compile(
    r"""^(?:(?:spring|quarkus|kafka-streams):[ \t]*+(?:#.*)?$"""
    r"""|[\w."%-]++:[ \t]*+(?:#.*)?\n(?:[ \t]*+(?:#.*)?\n)*+[ \t]++(?:- )?[\w."'\[\]-]++:\s)""",
    re.MULTILINE,
)


def read_documents(path: Path) -> list[Document]:
    text = read_text(path, "settings file")
    _check_size(text, path)
    if _is_yaml(path, text):
        from streamctl.settings.sources.yaml_file import parse_yaml  # The import is slow.

        documents = [list(map(_as_text, document)) for document in parse_yaml(with_plain_spaces(text), path)]
    else:
        documents = parse_properties(text, path)
    refuse_if_read_in_part(path, [entry for document in documents for entry in document])
    return documents


def parse_properties(text: str, path: Path) -> list[Document]:
    import javaproperties  # Most runs have no file, and the import is slow.

    _check_size(text, path)
    documents: list[Document] = [[]]
    line = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                documents[-1].append(_as_text(Entry(element.key.strip(_INVISIBLE), element.value, f"{path}:{line}")))
            elif element.source.rstrip() in ("#---", "!---"):
                documents.append([])
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        # The cause is dropped, since it quotes the value.
        raise UsageError(
            f"Line {line} of the settings file {path} has a malformed \\u escape.",
            "Write a backslash twice, as in C:\\\\users.",
        ) from None
    return documents


def _check_size(text: str, path: Path) -> None:
    if len(text) > _LONGEST or text.count("\n") > _MOST_LINES:
        raise UsageError(f"The settings file {path} is too large: the limit is 1 MiB and {_MOST_LINES:,} lines.")


def _as_text(entry: Entry) -> Entry:
    """Escapes can spell what no path, variable or login can hold. YAML leaves surrogate pairs apart."""
    with suppress(UnicodeDecodeError):
        if "\0" not in entry.value:
            return replace(entry, value=entry.value.encode("utf-16", "surrogatepass").decode("utf-16"))
    return entry.failing("it has an escape for a NUL or for half a character")


def _is_yaml(path: Path, text: str) -> bool:
    """A pipe or a mounted secret has no telling name."""
    suffix = path.suffix.lower()
    if suffix in (".yml", ".yaml"):
        return True
    if (is_nested := bool(_NESTING.search(text))) and suffix == ".properties":
        raise UsageError(
            f"The settings file {path} is named as properties, but its lines are nested as in YAML.",
            "Give the file a name that ends in .yml.",
        )
    return is_nested
