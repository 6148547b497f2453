"""Reads a settings file into its documents. Only Spring's files have more than one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from streamctl.errors import UsageError
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.strays import refuse_if_read_in_part
from streamctl.textfile import read_text, with_plain_spaces

Document = list[Entry]

_LONGEST, _MOST_LINES = 1 << 20, 20_000
_UNSEEN = "\ufeff\xa0\u200b"
"""Files that were joined have a byte order mark at the start of each part, and web pages leave the others."""
_NESTING = re.compile(
    r"""^(?:(?:spring|quarkus|kafka-streams):[ \t]*+(?:#.*)?$"""
    r"""|[\w."%-]++:[ \t]*+(?:#.*)?\n(?:[ \t]*+(?:#.*)?\n)*+[ \t]++(?:- )?[\w."'\[\]-]++:\s)""",
    re.MULTILINE,
)

_DEEPEST = 50
_BUDGET, _NODE_COST = 16 << 20, 100
"""In characters, with every alias written out."""

# Maven replaces these when it builds, so a file in a source tree is not yet YAML.
_MAVEN_TOKEN = re.compile(r"(?<=: )@[\w.-]+@(?=[ \t]*(?:#.*)?$)", re.MULTILINE)


def read_documents(path: Path) -> list[Document]:
    text = read_text(path, "settings file")
    _check_size(text, path)
    if _is_yaml(path, text):
        from streamctl.settings.sources.documents import parse_yaml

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
                documents[-1].append(_as_text(Entry(element.key.strip(_UNSEEN), element.value, f"{path}:{line}")))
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


def parse_yaml(text: str, path: Path) -> list[list[Entry]]:
    walk = _Walk(path)
    try:
        roots = yaml.compose_all(_MAVEN_TOKEN.sub(r'"\g<0>"', text), yaml.SafeLoader)
        return [list(walk.document(root)) for root in roots]
    except RecursionError:
        raise walk.too_deep() from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise UsageError(
            f"The settings file {path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}.",
            "Indent with spaces, and quote a value that has ': ' in it or starts with a sign such as *, % or @.",
        ) from None


class _Walk:
    def __init__(self, path: Path) -> None:
        self._path, self._left = path, _BUDGET

    def too_deep(self) -> UsageError:
        return UsageError(f"The settings file {self._path} nests more than {_DEEPEST} levels deep.")

    def document(self, root: yaml.Node) -> Iterator[Entry]:
        if isinstance(root, yaml.MappingNode):
            yield from self._entries(root, "", 0, 0)
        elif not root.tag.endswith(":null"):
            raise UsageError(f"The settings file {self._path} is not a YAML mapping.", "Write name: value.")

    def _entries(self, node: yaml.Node, name: str, line: int, depth: int) -> Iterator[Entry]:
        self._spend(len(name) + len(node.value), depth)
        if isinstance(node, yaml.MappingNode):
            for key, value in self._pairs(node, depth).values():
                inner = f"{name}.{key.value}" if name else key.value
                yield from self._entries(value, inner, key.start_mark.line + 1, depth + 1)
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                yield from self._entries(item, f"{name}[{index}]", line, depth + 1)
        else:
            yield Entry(name, "" if node.tag.endswith(":null") else node.value, f"{self._path}:{line}")

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """With `<<` merged in: a mapping's own keys win, and then those of the earlier merge."""
        self._spend(_NODE_COST * len(node.value), depth)
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if key.tag.endswith(":merge"):
                for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._spend(len(pairs), depth)
                    pairs = (self._pairs(merged, depth + 1) if isinstance(merged, yaml.MappingNode) else {}) | pairs
            elif isinstance(key, yaml.ScalarNode):
                if key.value in pairs and node.start_mark.index <= pairs[key.value][0].start_mark.index:
                    self._refuse_twin(key, pairs[key.value][1], value)
                pairs[key.value] = key, value
        return pairs

    def _refuse_twin(self, key: yaml.Node, first: yaml.Node, second: yaml.Node) -> None:
        """Taking the later of two sections would drop all of the earlier one, security included."""
        if isinstance(first, yaml.MappingNode) and isinstance(second, yaml.MappingNode):
            raise UsageError(
                f"Line {key.start_mark.line + 1} of the settings file {self._path} repeats a section.",
                "Join the two, or put --- between documents.",
            )

    def _spend(self, characters: int, depth: int) -> None:
        self._left -= _NODE_COST + characters
        if depth > _DEEPEST:
            raise self.too_deep()
        if self._left < 0:
            raise UsageError(f"The settings file {self._path} is too large once its aliases are written out.")
