"""Finds the nodes in the text of Topology.describe(), also as it comes out of a log."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from streamctl.errors import UsageError
from streamctl.model.names import checked_name
from streamctl.model.task import GLOBAL_SUBTOPOLOGY

AFTER, BEFORE = "-->", "<--"
_HEADING = "Sub-topology: "
_WORD = re.compile(r'[^\s,"]*')
_TOKEN = re.compile(
    rf"{_HEADING}(?P<subtopology>[0-9]{{1,9}})(?P<global> for global store)?"
    r"|\b(?P<role>Source|Processor|Sink): (?P<name>.{1,300}?) \((?P<listed>topics?|stores|extractor class): "
    r'(?P<names>(?:(?! \((?:topics?|stores|extractor class): ).){0,100000}?)\)(?![^\s"])'
    r'|(?P<arrow>-->|<--) (?=[^\s,"])'
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# How JSON logs and syslog spell the characters that matter here.
_ESCAPES = {"\\r": "", "\\n": "\n", "#012": "\n", "\\u003e": ">", "\\u003c": "<", "\xa0": " "}


@dataclass
class Node:
    role: str
    subtopology: int
    names: list[str]
    """A source's or sink's topics, or a processor's stores. None are listed for a pattern or an extractor."""
    neighbours: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """The names of the nodes after and before this one, by arrow."""
    pattern: str | None = field(default=None, compare=False)
    """Of a source that subscribes to one."""


class DisorderError(Exception):
    """The lines are not as Kafka printed them. The message says what shows it."""


class CutShortError(Exception):
    """A part of the text is missing. The message says what shows it."""


def descriptions_in(text: str) -> list[str]:
    """A log that spans restarts prints the topology each time, and may begin in the middle of one."""
    text = _COLOUR.sub("", text)
    for escape, meaning in _ESCAPES.items():
        text = text.replace(escape, meaning)
    first, *rest = text.split("Topologies:")
    parts = [first] * (_HEADING in first) + [part for part in rest if _HEADING in part or _has_nodes(part)]
    return parts if any(map(_has_nodes, parts)) else []


def nodes_in(text: str) -> dict[str, Node]:
    """A log with two appenders has every line twice, so a line may repeat what is known, though not differ from it."""
    tokens = list(_TOKEN.finditer(text))
    by_first_word: dict[str, list[str]] = defaultdict(list)
    for name in sorted({token["name"] for token in tokens if token["role"]}, key=len, reverse=True):
        by_first_word[_word_at(name, 0)].append(name)
    nodes: dict[str, Node] = {}
    headings: dict[int, list[str]] = {}
    heading, name = None, None
    for token in tokens:
        if token["subtopology"]:
            heading, name = token, None
            _add_heading(headings, int(token["subtopology"]))
        elif token["role"]:
            name = token["name"]
            if heading is None:
                raise DisorderError(f"{name} stands before the first Sub-topology line")
            _add_node(nodes, token, GLOBAL_SUBTOPOLOGY if heading["global"] else int(heading["subtopology"]))
            headings[int(heading["subtopology"])].append(name)
        elif name is not None:
            arrow, listed = token["arrow"], list(_neighbours(text, token.end(), by_first_word))
            if nodes[name].neighbours.setdefault(arrow, listed) != listed:
                raise DisorderError(f"{name} has two {arrow} lines that differ")
            # After a node's last arrow, any other is the log's own.
            name = name if arrow == AFTER and nodes[name].role == "Processor" else None
    if empty := [number for number, names in headings.items() if not names]:
        raise CutShortError(f"sub-topology {empty[0]} has no nodes")
    if _HEADING.startswith(text.rsplit(maxsplit=1)[-1]):
        raise CutShortError("it ends within a Sub-topology line")
    return nodes


def _has_nodes(text: str) -> bool:
    return any(token["role"] for token in _TOKEN.finditer(text))


def _add_heading(headings: dict[int, list[str]], number: int) -> None:
    """Kafka numbers them from 0 with no gaps, those of global stores among the others."""
    if number > len(headings):
        raise DisorderError(f"sub-topology {number} comes where sub-topology {len(headings)} is due")
    headings.setdefault(number, [])


def _add_node(nodes: dict[str, Node], token: re.Match[str], subtopology: int) -> None:
    node = Node(token["role"], subtopology, _names(token["listed"], token["names"]))
    if node.role == "Source" and not node.names:
        node.pattern = token["names"]
    if nodes.setdefault(token["name"], node) != node:
        raise DisorderError(f"{token['name']} is described twice, in different ways")


def _names(listed: str, text: str) -> list[str]:
    if listing := re.fullmatch(r"\[([A-Za-z0-9._, -]*)\]", text):
        names = [name.strip() for name in listing[1].split(",") if name.strip()]
        return [checked_name(name, "name in a topology") for name in names]
    if listed == "stores":
        raise UsageError(f"The topology has a malformed list of stores: {text[:80]!r}.")
    return [text] if listed == "topic" else []


def _neighbours(text: str, at: int, by_first_word: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """A name may have spaces in it, and a log may go on in the same line, so only the known names tell the end."""
    while word := _word_at(text, at):
        name = next((each for each in by_first_word.get(word, ()) if text.startswith(each, at)), word)
        if name != "none":
            yield name
        if not text.startswith(", ", at := at + len(name)):
            return
        at += 2


def _word_at(text: str, at: int) -> str:
    return found[0] if (found := _WORD.match(text, at)) else ""
