"""The evidence by which a store or an internal topic is found again in a new topology, the strongest first."""

from collections.abc import Callable, Collection, Iterator, Mapping

from streamctl.application.candidates import Candidates, Matches, Pair, Undecided, matches_of
from streamctl.application.internal_topics import is_numbered
from streamctl.application.topology_places import Place, may_be_same_kind
from streamctl.model.names import listed

_UNCHANGED = "it and those like it have the same names and places in both topologies"


def match_stores(old: Mapping[str, Place], new: Mapping[str, Place], fixed: Mapping[str, str | None]) -> Matches[str]:
    return _Matcher(old, new, fixed, None).matches()


def match_topics(
    old: Mapping[str, Place], new: Mapping[str, Place], fixed: Mapping[str, str | None], stores: Matches[str]
) -> Matches[str]:
    """A topic goes with the stores that it feeds, as its records are meant for those."""
    return _Matcher(old, new, fixed, stores).matches()


class _Matcher:
    def __init__(
        self,
        old: Mapping[str, Place],
        new: Mapping[str, Place],
        fixed: Mapping[str, str | None],
        stores: Matches[str] | None,
    ) -> None:
        """`stores` is None while it is the stores that are being matched."""
        self._old, self._new, self._fixed, self._stores = old, new, fixed, stores
        self._store_options: Mapping[str, Collection[str]] = stores.options if stores else {}
        self._store_pairs = stores.mapping if stores else {}
        self._in_both = _given_names(old) & _given_names(new)
        olds, news = old.keys() - fixed.keys(), new.keys() - set(fixed.values())
        # Streams goes by these names. So where the place speaks against one, that is a question and not a rename.
        named = {(name, name) for name in olds & news if not is_numbered(name)}
        links = [(one, other) for one in olds for other in news if self._may_be(one, other)]
        self._candidates = Candidates([*links, *((name, to) for name, to in fixed.items() if to)], lasting=named)
        self._candidates.links -= self._rivals_of({name for name, _ in named.intersection(links)})

    def _rivals_of(self, names: Collection[str]) -> set[tuple[str, str]]:
        return {(old, new) for old, new in self._candidates.links if old != new and (old in names or new in names)}

    def matches(self) -> Matches[str]:
        evidence: list[Callable[[str, str], str | None]] = [
            self._same_writer,
            self._same_names_after,
            self._same_place,
            self._same_names_before,
            self._same_neighbours,
        ]
        count = None
        while count != (count := len(self._candidates.links)):
            self._learn()
            # After any progress the stronger evidence is asked again, since it may now say more.
            for each in evidence:
                self._candidates.narrow(each)
                if len(self._candidates.links) < count:
                    break
            else:
                self._candidates.keep_unchanged(self._is_unchanged, _UNCHANGED)
        return matches_of(self._pairs(), self._undecided(), self._old, self._new)

    def _learn(self) -> None:
        if self._stores is None:
            self._store_options = self._candidates.options()
            self._store_pairs = {pair.old: pair.new for pair in self._pairs()}

    def _pairs(self) -> Iterator[Pair[str]]:
        for old, new in self._candidates.alone().items():
            if old in self._fixed:
                yield Pair(old, new, "the pair was given")
            elif old == new and not is_numbered(old):
                yield Pair(old, new, "the code gives it this name in both topologies")
            elif reason := self._same_writer(old, new):
                yield Pair(old, new, reason)
            elif self._same_place(old, new):
                yield Pair(old, new, self._candidates.reasons.get(old) or self._only_one(old))

    def _undecided(self) -> Iterator[Undecided[str]]:
        paired, alone = {pair.old for pair in self._pairs()}, self._candidates.alone()
        for old, options in self._candidates.options().items():
            if old in paired:
                continue
            if old in alone:
                reason = "the kind is the same, but other topics or stores come before it now"
            elif old in options and not is_numbered(old) and not self._may_be(old, old):
                reason = "its name now belongs to an operator of another kind or with another input"
            else:
                reason = f"there is more than one {self._described(old)}, and no name tells them apart"
            yield Undecided(old, tuple(sorted(options)), reason)

    def _may_be(self, old: str, new: str) -> bool:
        one, other = self._old[old], self._new[new]
        if not may_be_same_kind(one.kind, other.kind):
            return False
        if self._stores and (one.stores_next or other.stores_next):
            return any(other.stores_next.intersection(self._store_options.get(each, ())) for each in one.stores_next)
        return bool(one.inputs & other.inputs or self._same_writer(old, new))

    def _same_writer(self, old: str, new: str) -> str | None:
        names = {name for name in self._old[old].writers if not is_numbered(name)}
        is_same = names and self._old[old].writers == self._new[new].writers
        return f"the processor {listed(sorted(names))} has it in both topologies" if is_same else None

    def _same_place(self, old: str, new: str) -> str | None:
        one, other = self._old[old], self._new[new]
        options = [other.stores_before.intersection(self._store_options.get(each, ())) for each in one.stores_before]
        has_same_stores = all(options) and len(options) == len(other.stores_before) == len(set().union(*options))
        follows_a_store = self._stores and one.stores_next and len(self._candidates.options().get(old, ())) == 1
        return self._only_one(old) if follows_a_store or (one.inputs == other.inputs and has_same_stores) else None

    def _same_names_after(self, old: str, new: str) -> str | None:
        names = self._old[old].names_after & self._in_both
        is_same = names and names == self._new[new].names_after & self._in_both
        return f"it leads to {listed(sorted(names), 3)} in both topologies" if is_same else None

    def _same_names_before(self, old: str, new: str) -> str | None:
        names = self._old[old].names_before & self._in_both
        is_same = names and names == self._new[new].names_before & self._in_both
        return f"it comes after {listed(sorted(names), 3)} in both topologies" if is_same else None

    def _same_neighbours(self, old: str, new: str) -> str | None:
        """So the answer for one store of a join, or of a chain, settles the others."""
        one, other = self._old[old], self._new[new]
        stores = (one.stores_before | one.stores_next) & self._store_pairs.keys()
        now = (other.stores_before | other.stores_next).intersection(self._store_pairs.values())
        is_same = stores and {self._store_pairs[each] for each in stores} == now
        return f"it is connected to the store that was {min(stores)}" if is_same else None

    def _is_unchanged(self, name: str) -> bool:
        return self._may_be(name, name) and self._same_place(name, name) is not None

    def _only_one(self, old: str) -> str:
        if self._stores and (fed := self._old[old].stores_next):
            return f"it feeds the store that was {min(fed)}"
        return f"it is the only {self._described(old)} that fits"

    def _described(self, old: str) -> str:
        place = self._old[old]
        after = f" after {listed(sorted(place.stores_before), 2)}" if place.stores_before else ""
        return f"{place.kind} on {listed(sorted(place.inputs), 3)}{after}"


def _given_names(places: Mapping[str, Place]) -> frozenset[str]:
    return frozenset().union(*(place.names_before | place.names_after for place in places.values()))
