"""Whether Kafka could have printed these nodes. If not, the text was cut short or its lines are out of order."""

import re
from collections import defaultdict
from collections.abc import Mapping

from streamctl.application.topology_text import AFTER, BEFORE, CutShortError, DisorderError, Node
from streamctl.model.task import GLOBAL_SUBTOPOLOGY

_INTERNAL = re.compile(r"(?P<operator>.+?)(-repartition|(?<=-subscription-)(registration|response)-topic)")
_GENERATED = re.compile(r"-[0-9]{10}\b")


def check_nodes(nodes: Mapping[str, Node]) -> None:
    _check_described(nodes)
    _check_arrows(nodes)
    _check_subtopologies(nodes)
    _check_repartitions(nodes)


def _check_described(nodes: Mapping[str, Node]) -> None:
    for name, node in nodes.items():
        if lost := [each for names in node.neighbours.values() for each in names if each not in nodes]:
            raise CutShortError(f"{name} leads to {lost[0]!r}, which it does not describe")
        if (arrow := AFTER if node.role == "Source" else BEFORE) not in node.neighbours:
            raise CutShortError(f"no {arrow} line follows {name}")


def _check_arrows(nodes: Mapping[str, Node]) -> None:
    """Each link is printed at both of its ends."""
    forward = {(name, each) for name, node in nodes.items() for each in node.neighbours.get(AFTER, ())}
    backward = {(each, name) for name, node in nodes.items() for each in node.neighbours.get(BEFORE, ())}
    if lone := forward ^ backward:
        raise DisorderError("the arrows of {} and {} do not agree".format(*min(lone)))


def _check_subtopologies(nodes: Mapping[str, Node]) -> None:
    """A sub-topology is exactly the nodes that arrows and shared stores join."""
    first_of: dict[int, str] = {}
    for group in _joined(nodes):
        name = min(group)
        number = nodes[name].subtopology
        if apart := [each for each in group if nodes[each].subtopology != number]:
            raise DisorderError(f"{name} and {min(apart)} are joined, but stand in different sub-topologies")
        if number != GLOBAL_SUBTOPOLOGY and first_of.setdefault(number, name) != name:
            raise DisorderError(f"nothing joins {first_of[number]} and {name}, which stand in sub-topology {number}")


def _joined(nodes: Mapping[str, Node]) -> list[set[str]]:
    links = {name: {each for names in node.neighbours.values() for each in names} for name, node in nodes.items()}
    shared_by_all = {each for node in nodes.values() if node.subtopology == GLOBAL_SUBTOPOLOGY for each in node.names}
    users = defaultdict(list)
    for name, node in nodes.items():
        for store in set(node.names) - shared_by_all if node.role == "Processor" else ():
            users[store].append(name)
            links[name].add(users[store][0])
            links[users[store][0]].add(name)
    groups = []
    while links:
        group, waiting = set(), [next(iter(links))]
        while waiting:
            group.add(name := waiting.pop())
            waiting += links.pop(name, ())
        groups.append(group)
    return groups


def _check_repartitions(nodes: Mapping[str, Node]) -> None:
    """What the DSL writes to a topic of its own, it reads again. A user's output can have a name like those."""
    read = {topic for node in nodes.values() if node.role == "Source" for topic in node.names}
    for name, node in nodes.items():
        for topic in set(node.names) - read if node.role == "Sink" else ():
            found = _INTERNAL.fullmatch(topic)
            if found and (_GENERATED.search(topic) or (name.startswith(found["operator"]) and name.endswith("-sink"))):
                raise CutShortError(f"{name} writes to the internal topic {topic}, which no source in it reads")
