"""Reads a settings file into its documents. Only Spring's files have more than one."""

import re
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.settings.entries import Entry
from streamctl.settings.files import read_text

Document = list[Entry]


def read_documents(path: Path) -> list[Document]:
    text = read_text(path, "settings file")
    if _is_yaml(path, text):
        from streamctl.settings.yaml_file import parse_yaml  # The import is slow.

        return parse_yaml(text, path)
    return parse_properties(text, path)


def parse_properties(text: str, path: Path) -> list[Document]:
    import javaproperties  # Most runs have no file, and the import is slow.

    documents: list[Document] = [[]]
    line = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                # Files that were joined have a byte order mark at the start of each part.
                documents[-1].append(Entry(element.key.lstrip("\ufeff"), element.value, f"{path}:{line}"))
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


def _is_yaml(path: Path, text: str) -> bool:
    """A pipe or a mounted secret has no telling name."""
    suffix = path.suffix.lower()
    if suffix in (".yml", ".yaml", ".properties"):
        return suffix != ".properties"
    return bool(re.search(r"^(spring|quarkus|kafka-streams):[ \t]*(#.*)?$", text, re.MULTILINE))
