"""Reads the text of Topology.describe(), also as it comes out of a log."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.errors import UnsupportedError, UsageError
from streamctl.model.names import checked_name
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.settings.files import read_text

_NAME = r'[^\s,"]+'
_TOKEN = re.compile(
    r"Sub-topology: (?P<subtopology>[0-9]{1,9})(?P<global> for global store)?"
    r"|\b(?P<role>Source|Processor|Sink): (?P<name>.{1,300}?) \((?:topics?|stores|extractor class): "
    r'(?P<names>(?:(?! \((?:topics?|stores|extractor class): ).){0,100000}?)\)(?![^\s"])'
    rf"|(?P<arrow>-->|<--) (?P<neighbours>{_NAME}(?:, {_NAME})*)"
    r"|(?P<named>\bTopology: \S+:\s+Sub-topology)"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# How JSON logs and syslog spell the characters that matter here.
_ESCAPES = {"\\r": "", "\\n": "\n", "#012": "\n", "\\u003e": ">", "\\u003c": "<", "\xa0": " "}


@dataclass
class Node:
    role: str
    subtopology: int
    names: list[str]
    """A source's or sink's topics, or a processor's stores. None are listed for a pattern."""
    neighbours: dict[str, list[str]] = field(default_factory=dict)
    """Under the arrow that leads to them. A name with a space in it is cut there."""


@dataclass(frozen=True)
class Topology:
    nodes: dict[str, Node]

    def stores(self) -> dict[str, int]:
        """Each store's sub-topology. A global one may also be listed by the processors that read it."""
        placed: dict[str, int] = {}
        for node in self._with_role("Processor"):
            for store in node.names:
                placed[store] = min(node.subtopology, placed.get(store, node.subtopology))
        return placed

    def topics(self) -> set[str]:
        """All that it reads or writes. Internal ones lack the application's prefix."""
        return self._topics_of("Source") | self._topics_of("Sink")

    def looped_topics(self) -> set[str]:
        """Those that it writes and reads again: repartition topics, or a user's intermediate ones."""
        return self._topics_of("Source") & self._topics_of("Sink")

    def input_topics(self) -> set[str]:
        """Without those of global stores, which no group reads."""
        sources = [node for node in self._with_role("Source") if node.subtopology != GLOBAL_SUBTOPOLOGY]
        return {topic for node in sources for topic in node.names} - self.looped_topics()

    def feeding_topic(self, store: str) -> str | None:
        """The one topic that goes straight into the store, and so might serve as its changelog."""
        writers = {name for name, node in self.nodes.items() if node.role == "Processor" and store in node.names}
        sources = [node for node in self._with_role("Source") if writers.intersection(node.neighbours.get("-->", ()))]
        topics = {node.names[0] for node in sources if len(node.names) == 1} - self.looped_topics()
        return topics.pop() if len(topics) == 1 else None

    def subtopologies(self) -> set[int]:
        return {node.subtopology for node in self.nodes.values()}

    def sources_of(self, subtopology: int) -> set[str]:
        return {topic for node in self._with_role("Source") if node.subtopology == subtopology for topic in node.names}

    def writers_of(self, topic: str) -> set[int]:
        """The sub-topologies that have a sink for it."""
        return {node.subtopology for node in self._with_role("Sink") if topic in node.names}

    def users_of(self, store: str) -> dict[str, frozenset[str]]:
        """Each processor that is connected to the store, with the topics whose records reach it."""
        users = [name for name, node in self.nodes.items() if node.role == "Processor" and store in node.names]
        return {name: self._topics_above(name) for name in users}

    def _topics_above(self, name: str) -> frozenset[str]:
        seen, waiting = set(), [name]
        while waiting:
            if (name := waiting.pop()) in self.nodes and name not in seen:
                seen.add(name)
                waiting += self.nodes[name].neighbours.get("<--", ())
        return frozenset(
            topic for name in seen if self.nodes[name].role == "Source" for topic in self.nodes[name].names
        )

    def _topics_of(self, role: str) -> set[str]:
        return {topic for node in self._with_role(role) for topic in node.names}

    def _with_role(self, role: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.role == role]


def read_topology(path: Path) -> Topology:
    text = _COLOUR.sub("", read_text(path, "topology file"))
    for escape, meaning in _ESCAPES.items():
        text = text.replace(escape, meaning)
    # A log that spans restarts prints the topology each time.
    found = [nodes for part in text.split("Topologies:") if (nodes := _parse(part, path))]
    if not found:
        raise UsageError(f"{path} holds no topology.", "Save the text of Topology.describe() in it.")
    topologies = [Topology(nodes) for nodes in found]
    if any(each.stores() != topologies[0].stores() for each in topologies):
        raise UsageError(f"{path} holds {len(found)} topologies that differ.", "Keep only the current one.")
    _check_whole(found[-1], path)
    return topologies[-1]


def _parse(text: str, path: Path) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    subtopology, node = None, None
    for token in _TOKEN.finditer(text):
        if token["named"]:
            raise UnsupportedError(f"{path} describes a named topology, which is not supported.")
        if token["subtopology"]:
            subtopology, node = GLOBAL_SUBTOPOLOGY if token["global"] else int(token["subtopology"]), None
        elif token["role"] and subtopology is not None:
            node = nodes[token["name"]] = Node(token["role"], subtopology, _names(token["role"], token["names"]))
        elif token["arrow"] and node:
            node.neighbours[token["arrow"]] = [name for name in token["neighbours"].split(", ") if name != "none"]
            # After a node's last arrow, any other is the log's own.
            node = node if token["arrow"] == "-->" and node.role == "Processor" else None
    return nodes


def _names(role: str, text: str) -> list[str]:
    if listing := re.fullmatch(r"\[([A-Za-z0-9._, -]*)\]", text):
        names = [name.strip() for name in listing[1].split(",") if name.strip()]
        return [checked_name(name, "name in a topology") for name in names]
    if role == "Processor":
        raise UsageError(f"The topology has a malformed list of stores: {text[:80]!r}.")
    return [text] if role == "Sink" else []


def _check_whole(nodes: dict[str, Node], path: Path) -> None:
    """A store that is cut off would be taken for an orphan, and its task restored without it."""
    described = {re.split(r'[\s,"]', name)[0] for name in nodes}
    for name, node in nodes.items():
        if lost := [each for names in node.neighbours.values() for each in names if each not in described]:
            raise UsageError(
                f"The topology in {path} is incomplete: {name} leads to {lost[0]!r}, which it does not describe.",
                "Copy the whole text. Logs often cut long messages short.",
            )
