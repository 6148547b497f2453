"""What a description shows of each store and internal topic, other than its name: what it is, and where it stands.

Steps without a store are left out, since adding one changes no state.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from streamctl.application.internal_topics import is_numbered, looks_internal
from streamctl.application.topology import Topology
from streamctl.application.topology_text import AFTER, BEFORE
from streamctl.model.task import GLOBAL_SUBTOPOLOGY

ANY_STORE, SUPPRESS_OR_ANY = "store", "named store"
"""The kinds of a store whose processor has a name of the user's, which hides the type of the operator."""
SUPPRESS, GLOBAL = "suppress buffer", "global store"
_TABLE, _SUBSCRIPTION, _GRACE = "source table", "foreign-key subscription store", "grace buffer"
_LEFT, _RIGHT, _SHARED = "left store of a stream join", "right store of a stream join", "shared store of a stream join"
_OWN_FORMAT = {SUPPRESS, GLOBAL, _SUBSCRIPTION, _GRACE, _LEFT, _RIGHT, _SHARED}
_KINDS = {
    "KSTREAM-AGGREGATE": "aggregate",
    "KSTREAM-REDUCE": "reduce",
    "KSTREAM-TOTABLE": "table made from a stream",
    "COGROUPKSTREAM-AGGREGATE": "cogroup",
    "KTABLE-AGGREGATE": "aggregate of a table",
    "KTABLE-REDUCE": "reduce of a table",
    "KTABLE-MERGE": "result of a table join",
    "KTABLE-FK-JOIN-OUTPUT": "result of a foreign-key join",
    "KTABLE-FK-JOIN-SUBSCRIPTION": _SUBSCRIPTION,
    "KTABLE-SOURCE": _TABLE,
    "KTABLE-SUPPRESS": SUPPRESS,
}
_OPERATOR = re.compile(r"((?:KSTREAM|KTABLE|COGROUPKSTREAM)-[A-Z-]+?)-?(?:STATE-STORE-)?[0-9]{10}")
_WINDOWED = re.compile(r"KSTREAM-WINDOWED-[0-9]{10}|.+-(this|other)-windowed")
_JOINS_LEFT = re.compile(r"KSTREAM-(JOIN|OUTER)THIS-[0-9]{10}|.+-this-join")
_JOINS_RIGHT = re.compile(r"KSTREAM-(JOIN|OUTER)OTHER-[0-9]{10}|.+-other-join")
_READS_A_TABLE = re.compile(
    r"(KSTREAM-(LEFT)?JOIN|KTABLE-(JOINTHIS|JOINOTHER|FK-JOIN-SUBSCRIPTION-[A-Z-]+))-[0-9]{10}"
    r"|.+-(join-this|join-other|subscription-response-resolver|subscription-join-foreign)"
)


@dataclass(frozen=True)
class Place:
    """Of one store, or one internal topic."""

    kind: str
    inputs: frozenset[str]
    """The user's topics whose records reach it, through any number of internal topics."""
    writers: frozenset[str]
    """The processors that write the store, as far as their names tell them from those that only read it."""
    stores_before: frozenset[str]
    stores_next: frozenset[str]
    """The first stores that records reach from here."""
    names_before: frozenset[str]
    """The names that the user gave to steps and internal topics on the way here."""
    names_after: frozenset[str]
    """The same from here on, with the output topics."""

    def could_become(self, other: "Place") -> bool:
        """Whether the user may pair the two. A count may become a reduce, say, but a buffer has a format of its own."""
        kinds = {self.kind, other.kind}
        is_ordinary = bool(self.writers) and not kinds & _OWN_FORMAT
        return is_ordinary or kinds == {_LEFT, _RIGHT} or may_be_same_kind(self.kind, other.kind)


def may_be_same_kind(one: str, other: str) -> bool:
    kinds = {one, other}
    if len(kinds) == 1 or kinds == {SUPPRESS, SUPPRESS_OR_ANY}:
        return True
    return bool(kinds & {ANY_STORE, SUPPRESS_OR_ANY}) and not kinds & _OWN_FORMAT


class Places:
    def __init__(self, topology: Topology) -> None:
        self._topology, self._nodes = topology, topology.nodes
        self._internal = {topic for topic in topology.looped_topics() if looks_internal(topic)}
        self._links: dict[str, dict[str, list[str]]] = {
            arrow: {name: [*node.neighbours.get(arrow, ())] for name, node in self._nodes.items()}
            for arrow in (AFTER, BEFORE)
        }
        self._users: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, node in self._nodes.items():
            for used in node.names:
                self._users[node.role, used].append(name)
        for topic in self._internal:
            for sink in self._users["Sink", topic]:
                for source in self._users["Source", topic]:
                    self._links[AFTER][sink].append(source)
                    self._links[BEFORE][source].append(sink)

    def of_stores(self) -> dict[str, Place]:
        places = {}
        for store, subtopology in self._topology.stores().items():
            users = [each for each in self._users["Processor", store] if self._nodes[each].subtopology == subtopology]
            kind = GLOBAL if subtopology == GLOBAL_SUBTOPOLOGY else self._kind(store, users)
            places[store] = self._place(kind, self._writers(kind, users), store)
        return places

    def of_topics(self) -> dict[str, Place]:
        """By their names in the description, which lack the application id."""
        return {topic: self._place(_topic_kind(topic), self._users["Source", topic]) for topic in self._internal}

    def _kind(self, store: str, users: Collection[str]) -> str:
        left, right = (any(map(side.fullmatch, users)) for side in (_JOINS_LEFT, _JOINS_RIGHT))
        if any(map(_WINDOWED.fullmatch, users)):
            return _RIGHT if left else _LEFT  # Each side looks its records up in the store of the other.
        if left and right:
            return _SHARED
        if store.endswith("-Buffer") and store.removesuffix("-Buffer") in users:
            return _GRACE
        if store.endswith("-subscription-store") and f"{store.removesuffix('-store')}-receive" in users:
            return _SUBSCRIPTION
        kinds = {self._kind_of_processor(each) for each in users if not _READS_A_TABLE.fullmatch(each)} - {None}
        kind = min(filter(None, kinds), default=None) or _kind_of_name(store)
        return kind or (SUPPRESS_OR_ANY if store in [f"{each}-store" for each in users] else ANY_STORE)

    def _kind_of_processor(self, name: str) -> str | None:
        return _TABLE if self._links[BEFORE][name] == [f"{name}-source"] else _kind_of_name(name)

    def _writers(self, kind: str, users: list[str]) -> list[str]:
        return (
            [each for each in users if _WINDOWED.fullmatch(each) or self._kind_of_processor(each) == kind]
            or [each for each in users if not _READS_A_TABLE.fullmatch(each)]
            or users
        )

    def _place(self, kind: str, nodes: Collection[str], store: str | None = None) -> Place:
        before, after = _reached(nodes, self._links[BEFORE]), _reached(nodes, self._links[AFTER])
        stateless = {name: links for name, links in self._links[AFTER].items() if not self._stores_of([name])}
        sources = [node for name in before if (node := self._nodes[name]).role == "Source"]
        inputs = {topic for node in sources for topic in node.names or [node.pattern or ""]}
        return Place(
            kind,
            frozenset(inputs - self._internal),
            frozenset(nodes if store else ()),
            self._stores_of(before.difference(nodes)) - {store},
            self._stores_of(_reached(nodes, stateless | {name: self._links[AFTER][name] for name in nodes})) - {store},
            self._given_names(before),
            self._given_names(after),
        )

    def _stores_of(self, names: Iterable[str]) -> frozenset[str]:
        nodes = [self._nodes[name] for name in names]
        return frozenset(store for node in nodes if node.role == "Processor" for store in node.names)

    def _given_names(self, names: Collection[str]) -> frozenset[str]:
        topics = [topic for name in names if self._nodes[name].role == "Sink" for topic in self._nodes[name].names]
        return frozenset(name for name in [*names, *topics] if not is_numbered(name))


def _kind_of_name(name: str) -> str | None:
    if found := _OPERATOR.fullmatch(name):
        # The processor API has several methods for one job, and none of them says what the store holds.
        is_custom = found[1].startswith(("KSTREAM-PROCESS", "KSTREAM-TRANSFORM"))
        return "store of a processor" if is_custom else _KINDS.get(found[1], f"{found[1]} store")
    return _TABLE if re.fullmatch(r".+-STATE-STORE-[0-9]{10}", name) else None


def _topic_kind(topic: str) -> str:
    if topic.endswith("-repartition"):
        return "repartition topic"
    is_response = re.search(r"-response(-[0-9]+)?-topic$", topic, re.IGNORECASE)
    return f"foreign-key {'response' if is_response else 'registration'} topic"


def _reached(starts: Iterable[str], links: Mapping[str, list[str]]) -> set[str]:
    """The nodes themselves, and all that the links lead to."""
    seen, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += links.get(name, ())
    return seen
