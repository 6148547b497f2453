"""An application's topology, from the text of Topology.describe().

A text that Kafka could not have printed is refused. A store that is cut off would be taken for one that the
application no longer has, and a store under the wrong heading would be restored into the wrong task.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamctl.application.topology_checks import check_nodes
from streamctl.application.topology_text import CutShortError, DisorderError, Node, descriptions_in, nodes_in
from streamctl.errors import UnsupportedError, UsageError
from streamctl.model.names import listed
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.textfile import read_text

_NAMED = re.compile(r"\bTopology: \S+:\s+Sub-topology")
_TUTORIAL = re.compile(r"\bSource: [^\s(]{1,300}\(topics: ")
_SAVE = "Save the text of Topology.describe() in the file, or name an application log that contains that text."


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
        """All topics that it reads or writes. Internal ones lack the application's prefix."""
        return self._topics_of("Source") | self._topics_of("Sink")

    def looped_topics(self) -> set[str]:
        """The topics that it writes and reads again: repartition topics, or a user's intermediate ones."""
        return self._topics_of("Source") & self._topics_of("Sink")

    def input_topics(self) -> set[str]:
        """The input topics, without those of global stores, which no group reads."""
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
    topologies = read_topologies(path)
    if len(topologies) > 1:
        raise several_topologies(path, topologies)
    return topologies[0]


def read_topologies(path: Path) -> list[Topology]:
    """Those that differ, in the order in which they first appear. FILE#2 names the second one alone."""
    numbered = None if path.exists() else re.fullmatch(r"(.+)#([0-9]{1,9})", path.name)
    if numbered is None:
        return _distinct_topologies(path)
    topologies = _distinct_topologies(path := path.with_name(numbered[1]))
    if not 1 <= int(numbered[2]) <= len(topologies):
        raise UsageError(f"{path} has no topology number {numbered[2]}. It holds:\n{_listing(topologies)}")
    return [topologies[int(numbered[2]) - 1]]


def several_topologies(path: Path, topologies: Sequence[Topology]) -> UsageError:
    return UsageError(
        f"{path} holds {len(topologies)} topologies that differ:\n{_listing(topologies)}",
        f"Choose one by adding its number to the file's name, as in '{path}#{len(topologies)}'.",
    )


def _listing(topologies: Sequence[Topology]) -> str:
    return "\n".join(
        f"  {number}: reads {listed(sorted(each.input_topics()), 4) or 'no topic by name'}, "
        f"and has {f'stores {listed(sorted(each.stores()), 4)}' if each.stores() else 'no store'}"
        for number, each in enumerate(topologies, 1)
    )


def _distinct_topologies(path: Path) -> list[Topology]:
    text = read_text(path, "topology file")
    topologies = [_topology_of(each, path) for each in descriptions_in(text)]
    if not topologies and _TUTORIAL.search(text):
        raise UsageError(f"{path} has each node on one line, a form that no supported version of Kafka prints.", _SAVE)
    if not topologies:
        raise UsageError(f"{path} holds no topology.", _SAVE)
    return list({frozenset(_outline(each)): each for each in topologies}.values())


def _topology_of(text: str, path: Path) -> Topology:
    if _NAMED.search(text):
        raise UnsupportedError(f"{path} describes a named topology, which is not supported.")
    try:
        check_nodes(nodes := nodes_in(text))
    except CutShortError as error:
        raise UsageError(
            f"The topology in {path} is incomplete: {error}.",
            "Copy the whole text, with its lines in the order in which they were printed. "
            "Logs often cut long messages short.",
        ) from None
    except DisorderError as error:
        raise UsageError(
            f"The lines of the topology in {path} are out of order, missing or mixed with another's: {error}.",
            "Save one description, from one instance, as it was printed. "
            "If a log viewer exported the newest line first, `tac` turns the file around.",
        ) from None
    return Topology(nodes)


def _outline(topology: Topology) -> set[tuple[int, str, str]]:
    """Which stores and topics each sub-topology has. No state depends on the processors between them."""
    return {(node.subtopology, node.role, name) for node in topology.nodes.values() for name in node.names}
