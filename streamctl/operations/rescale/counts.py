"""How many partitions each internal topic needs, and which inputs decide where a store's keys lie."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from streamctl.application.internal_topics import internal_name, is_generated, require_not_hidden
from streamctl.application.partition_counts import RequiredPartitions
from streamctl.application.topology import Topology
from streamctl.application.topology_text import AFTER, Node
from streamctl.errors import NotFoundError, UndecidedError, UnsupportedError, UsageError
from streamctl.model.layout import Layout
from streamctl.model.names import listed, suggestion
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.operations.repair.draft import Draft
from streamctl.operations.rescale.values import RescaleRequest

_PASS_TOPOLOGY = "Pass --topology with the text of Topology.describe()."


@dataclass(frozen=True)
class Counts:
    """Topics have their full names here."""

    inputs: Mapping[str, int]
    """The user's topics."""
    internal: Mapping[str, int]
    """The changelogs and repartition topics that exist, with the counts that they need."""
    feeding: Mapping[str, Collection[str]]
    """By store, the topics whose records may reach it."""
    answered_on: Mapping[str, str]
    """By subscription store, a topic that has as many partitions as the referring table."""
    old_tasks: Mapping[str, int]
    """By topic that the group reads, how many tasks have shared it so far, where an internal topic shows that."""

    def of(self, topic: str) -> int:
        return self.internal.get(topic) or self.inputs[topic]

    def of_keys(self, store: str) -> int | None:
        """None if the store's inputs differ in their counts."""
        counts = {self.of(topic) for topic in self.feeding[store]}
        return counts.pop() if len(counts) == 1 else None


def find_counts(
    draft: Draft, request: RescaleRequest, layout: Layout, changelogs: Mapping[str, str], queues: Collection[str]
) -> Counts:
    """`changelogs` has each store's topic."""
    now = draft.cluster.topics()
    if topology := draft.evidence.topology:
        return _from_topology(draft, request, _with_patterns_resolved(topology, now), changelogs, queues)
    if request.topic_partitions:
        raise UsageError("--topic-partitions needs --topology, which shows the stores that a topic feeds.")
    names = {each.topic for each in draft.commits if not internal_name(each.topic, draft.application_id)}
    internal = [*changelogs.values(), *queues]
    inputs, old = _inputs(draft, request, names), {now[topic] for topic in internal}
    new = set(inputs.values())
    stores, read = [each.name for each in layout.stores], [*inputs, *queues]
    named = [each for each in queues if old != new and _may_be_fixed(each, draft.application_id, stores)]
    # The application has run on more input partitions than such a topic has, so the topic has a count of its own.
    is_fixed = any(e.topic in inputs and e.partition >= now[topic] for topic in named for e in draft.commits)
    if len(new) != 1 or len(old) > 1 or max(old, default=0) > max(new) or is_fixed:
        counts = listed(f"{topic} has {count}" for topic, count in inputs.items()) or "the group has no commit"
        raise UndecidedError(
            f"It is not known how many partitions each internal topic needs. They have {listed(sorted(old))} now, and "
            f"of the inputs, {counts}.",
            _PASS_TOPOLOGY,
        )
    _warn_of_named(draft, named)
    return Counts(
        inputs,
        dict.fromkeys(internal, max(new)),
        dict.fromkeys(stores, read),
        dict.fromkeys(stores, read[0]),
        dict.fromkeys(read, max(old)) if old else {},
    )


def _inputs(draft: Draft, request: RescaleRequest, names: Collection[str]) -> dict[str, int]:
    now = draft.cluster.topics()
    require_not_hidden(draft.cluster, names, now)
    if absent := sorted(set(names) - now.keys()):
        raise NotFoundError(f"The topology reads topics that do not exist: {listed(absent)}.", "Create the topics.")
    if unknown := sorted(set(request.input_topics) - set(names)):
        raise NotFoundError(f"The application has no input {unknown[0]}.", suggestion(unknown[0], names))
    inputs = {topic: now[topic] for topic in sorted(names)}
    draft.watch_counts(inputs)
    draft.watch_topics(inputs)
    if request.partitions is None:
        return inputs
    growing = request.input_topics or inputs
    if larger := [topic for topic in growing if inputs[topic] > request.partitions]:
        raise UsageError(
            f"Topic {larger[0]} has {inputs[larger[0]]} partitions, and Kafka cannot take partitions away.",
            "Give a larger --partitions, or name the topics that will grow with --input-topics.",
        )
    return inputs | dict.fromkeys(growing, request.partitions)


class _Following(RequiredPartitions):
    """Every repartition topic follows its writers, but for those whose count is stated."""

    stated: Collection[str] = ()

    def is_derived(self, name: str) -> bool:
        return name not in self.stated


def _from_topology(
    draft: Draft, request: RescaleRequest, topology: Topology, changelogs: Mapping[str, str], queues: Collection[str]
) -> Counts:
    now, prefix = draft.cluster.topics(), f"{draft.application_id}-"
    own = {name for name in topology.looped_topics() - now.keys() if internal_name(prefix + name, draft.application_id)}
    readers = {t: n for n in topology.subtopologies() - {GLOBAL_SUBTOPOLOGY} for t in topology.sources_of(n)}
    inputs, full = _inputs(draft, request, readers.keys() - own), {t: prefix * (t in own) + t for t in readers}
    stated = {n if n in own else n.removeprefix(prefix): count for n, count in request.topic_partitions.items()}
    if unknown := sorted(stated.keys() - own):
        raise NotFoundError(f"The topology has no repartition topic {unknown[0]}.", suggestion(unknown[0], own))
    required = _Following(prefix, own, topology, {**now, **inputs, **{prefix + n: c for n, c in stated.items()}})
    required.stated, places = stated, topology.stores()
    needed = {topic: required.tasks(places[store]) for store, topic in changelogs.items() if store in places}
    needed |= {full[name]: required.expected(name) for name in own}
    if open_ended := sorted(topic for topic in (*changelogs.values(), *needed) if not needed.get(topic)):
        raise UnsupportedError(f"The topology does not show which inputs decide the partitions of {open_ended[0]}.")
    old = {readers[name]: now[full[name]] for name in own if full[name] in now}
    old |= {places[store]: now[topic] for store, topic in changelogs.items()}
    described = RequiredPartitions(prefix, own, topology, now)
    named = [n for n in sorted(own - stated.keys()) if not described.is_derived(n) and full[n] in queues]
    named = [name for name in named if now[full[name]] != needed[full[name]]]
    for name in named:
        _require_followed_so_far(draft, topology, name, old)
    _warn_of_named(draft, [full[name] for name in named])
    feeding = {s: {t for some in topology.users_of(s).values() for t in some if t in full} for s in places}
    return Counts(
        inputs | {topic: count for topic, count in needed.items() if count and topic not in now},
        {topic: count for topic, count in needed.items() if count and topic in now},
        {store: sorted(full[topic] for topic in topics) for store, topics in feeding.items()},
        {store: full[topic] for store in places if (topic := _response_topic(topology, store)) in full and topic},
        {full[topic]: old[number] for topic, number in readers.items() if number in old},
    )


def _require_followed_so_far(draft: Draft, topology: Topology, name: str, old: Mapping[int, int]) -> None:
    """A named topic may have a count of its own, and surely has if that was never its writers'."""
    count, writers = draft.cluster.topics()[f"{draft.application_id}-{name}"], topology.writers_of(name)
    read = {topic for writer in writers for topic in topology.sources_of(writer)}
    before = [old[each] for each in writers if each in old] + [
        e.partition + 1 for e in draft.commits if e.topic in read
    ]
    if count != max(before, default=0):
        raise UndecidedError(
            f"Repartition topic {name} has {count} partitions, and the application may set that number itself.",
            f"If it does, pass `--topic-partitions {name}={count}`. Otherwise give that flag the partition count of "
            "the largest input that leads to the topic.",
        )


def _may_be_fixed(topic: str, application_id: str, stores: Collection[str]) -> bool:
    name = internal_name(topic, application_id) or ""
    is_implicit = name in stores or (is_generated(name) and "-REPARTITION-" not in name)
    return topic.endswith("-repartition") and not is_implicit


def _warn_of_named(draft: Draft, topics: Collection[str]) -> None:
    if topics:
        draft.warnings.append(
            f"These repartition topics are taken to follow the inputs: {listed(topics)}. If the application gives one "
            "a count with Repartitioned.numberOfPartitions, pass --topology and `--topic-partitions TOPIC=COUNT`."
        )


def _with_patterns_resolved(topology: Topology, topics: Collection[str]) -> Topology:
    def resolved(node: Node) -> Node:
        try:
            return replace(node, names=[t for t in topics if re.fullmatch(node.pattern, t)]) if node.pattern else node
        except re.error as error:
            raise UnsupportedError(f"Cannot tell which topics the pattern {node.pattern} matches: {error}.") from error

    return Topology({name: resolved(node) for name, node in topology.nodes.items()})


def _response_topic(topology: Topology, store: str) -> str | None:
    waiting = list(topology.users_of(store))
    while waiting:
        node = topology.nodes[waiting.pop()]
        if node.role == "Sink" and node.names and "subscription-response" in node.names[0].lower():
            return node.names[0]
        waiting += node.neighbours.get(AFTER, ())
    return None
