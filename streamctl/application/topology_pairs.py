"""Pairs the stores, internal topics and sub-topologies of two versions of a topology.

A name that the user gave is kept. A generated one proves nothing, so its store is known by its kind and its place.
Descriptions show no serde, window size or function: what differs only in those looks the same.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamctl.application.candidates import Matches, Pair, Undecided, groups_of, matches_of
from streamctl.application.topology import Topology
from streamctl.application.topology_matching import match_stores, match_topics
from streamctl.application.topology_places import Place, Places
from streamctl.errors import UndecidedError, UsageError
from streamctl.model.names import checked_name, listed, suggestion
from streamctl.model.task import GLOBAL_SUBTOPOLOGY


@dataclass(frozen=True)
class TopologyPairs:
    old: Topology
    new: Topology
    stores: Matches[str]
    topics: Matches[str]
    """Repartition topics and those of foreign-key joins, without the application id. A changelog follows its store."""
    subtopologies: Matches[int]
    """Without those of global stores. An undecided one was split or merged: `moves` says where each store goes."""

    @property
    def moves(self) -> dict[str, tuple[int, int]]:
        """The old and the new sub-topology of each paired store that changes it, by the store's old name."""
        before, after = self.old.stores(), self.new.stores()
        numbers = {old: (before[old], after[new]) for old, new in self.stores.mapping.items()}
        return {store: both for store, both in numbers.items() if both[0] != both[1]}

    def require_decided(self, *, topics: bool = True) -> None:
        """The stores are asked about first, since their answers settle most topics."""
        what = "store" if self.stores.undecided else "topic"
        if undecided := self.stores.undecided or (self.topics.undecided if topics else ()):
            lines = [f"{each.old} may now be {' or '.join(each.candidates)}: {each.reason}." for each in undecided]
            raise UndecidedError(
                " ".join([f"The two topologies do not show which {what} is which.", *lines]),
                f"Add OLD=NEW for each, as in {undecided[0].old}={undecided[0].candidates[0]}. "
                f"For a {what} that was removed, add OLD= with no new name.",
            )


def pair_topologies(old: Topology, new: Topology, fixed: Mapping[str, str | None] | None = None) -> TopologyPairs:
    """`fixed` has the stores and internal topics that the user has paired, and None for those said to be removed."""
    before, after = Places(old), Places(new)
    old_stores, old_topics = before.of_stores(), before.of_topics()
    new_stores, new_topics = after.of_stores(), after.of_topics()
    fixed = fixed or {}
    for name in sorted(fixed.keys() - old_stores.keys() - old_topics.keys()):
        known = [*old_stores, *old_topics]
        raise UsageError(f"The old topology has no store or internal topic {name}.", suggestion(name, known))
    stores = match_stores(old_stores, new_stores, _among(fixed, old_stores, new_stores, "store"))
    topics = match_topics(old_topics, new_topics, _among(fixed, old_topics, new_topics, "internal topic"), stores)
    return TopologyPairs(old, new, stores, topics, _match_subtopologies(old, new, stores, topics, old_topics))


def parse_pairs(texts: Iterable[str]) -> dict[str, str | None]:
    """From OLD=NEW, and from OLD= for what was removed."""
    pairs: dict[str, str | None] = {}
    for text in texts:
        old, equals, rest = (part.strip() for part in text.partition("="))
        if not (old and equals):
            raise UsageError(f"{text!r} is not a pair of names.", "Write OLD=NEW, or OLD= for a removed store.")
        new = checked_name(rest, "store name") if rest else None
        if pairs.setdefault(checked_name(old, "store name"), new) != new:
            raise UsageError(f"{old} is given two different new names.", "Keep one pair for each old name.")
    _require_distinct(pairs)
    return pairs


def _require_distinct(pairs: Mapping[str, str | None]) -> None:
    for new in filter(None, pairs.values()):
        if len(olds := [old for old in pairs if pairs[old] == new]) > 1:
            raise UsageError(f"{listed(olds)} would all become {new}.", "Keep one pair for each new name.")


def _among(
    fixed: Mapping[str, str | None], old: Mapping[str, Place], new: Mapping[str, Place], what: str
) -> dict[str, str | None]:
    pairs = {name: target for name, target in fixed.items() if name in old}
    for name, target in pairs.items():
        if target is not None and target not in new:
            raise UsageError(f"The new topology has no {what} {target}.", suggestion(target, new))
        if target is not None and not old[name].could_become(new[target]):
            raise UsageError(
                f"{name} cannot become {target}: its kind is {old[name].kind}, and the other's is {new[target].kind}.",
                "Check the pair against the two topologies.",
            )
    _require_distinct(pairs)
    return pairs


def _match_subtopologies(
    old: Topology, new: Topology, stores: Matches[str], topics: Matches[str], internal: Iterable[str]
) -> Matches[int]:
    """By the stores that they hold and the topics that they read."""
    before, after, old_readers, new_readers = old.stores(), new.stores(), _readers(old), _readers(new)
    same_topics = {topic: (topic,) for topic in old_readers.keys() & new_readers.keys() - set(internal)}
    reasons: dict[tuple[int, int], str] = {}
    for name, options in sorted(stores.options.items()):
        for each in options:
            reasons.setdefault((before[name], after[each]), f"it holds the store that was {name}")
    for name, options in sorted((topics.options | same_topics).items()):
        for each in options:
            read = name if name in same_topics else f"the topic that was {name}"
            reasons.setdefault((old_readers[name], new_readers[each]), f"it reads {read}")
    reasons = {link: reason for link, reason in reasons.items() if GLOBAL_SUBTOPOLOGY not in link}
    pairs, undecided = [], []
    for olds, news in groups_of(reasons):
        if len(olds) == len(news) == 1:
            pairs.append(Pair(min(olds), min(news), reasons[min(olds), min(news)]))
        else:
            why = "its stores and topics are not those of just one new sub-topology"
            undecided += [Undecided(one, tuple(sorted(b for a, b in reasons if a == one)), why) for one in olds]
    numbers = [each.subtopologies() - {GLOBAL_SUBTOPOLOGY} for each in (old, new)]
    return matches_of(pairs, undecided, *numbers)


def _readers(topology: Topology) -> dict[str, int]:
    sources = [node for node in topology.nodes.values() if node.role == "Source"]
    return {topic: node.subtopology for node in sources for topic in node.names or [node.pattern or ""]}
