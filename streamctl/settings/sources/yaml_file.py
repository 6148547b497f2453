"""Flattens YAML into dotted names. Only its nodes are read: no tag is acted on, and every value stays text."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from streamctl.errors import UsageError
from streamctl.settings.sources.entries import Entry

_DEEPEST = 50
_BUDGET, _NODE_COST = 16 << 20, 100
"""In characters, with every alias written out."""

# Maven replaces these when it builds, so a file in a source tree is not yet YAML.
_MAVEN_TOKEN = re.compile(r"(?<=: )@[\w.-]+@(?=[ \t]*(?:#.*)?$)", re.MULTILINE)


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, token_class: type[yaml.Token]) -> None:
        """PyYAML takes quadratic time over open brackets, before its recursion fails."""
        if self.flow_level > _DEEPEST:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)


def parse_yaml(text: str, path: Path) -> list[list[Entry]]:
    walk = _Flattener(path)
    try:
        roots = yaml.compose_all(_MAVEN_TOKEN.sub(r'"\g<0>"', text), _Loader)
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


class _Flattener:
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
                    self._refuse_repeated_section(key, pairs[key.value][1], value)
                pairs[key.value] = key, value
        return pairs

    def _refuse_repeated_section(self, key: yaml.Node, first: yaml.Node, second: yaml.Node) -> None:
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
