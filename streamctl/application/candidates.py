"""Which old things may be which new ones, and how evidence narrows that down. It knows nothing of topologies."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

Name = TypeVar("Name", str, int)


@dataclass(frozen=True)
class Pair(Generic[Name]):
    old: Name
    new: Name
    reason: str
    """Follows the word "because"."""


@dataclass(frozen=True)
class Undecided(Generic[Name]):
    old: Name
    candidates: tuple[Name, ...]
    """Only one if several old ones compete for it, or if it differs too much to be taken without asking."""
    reason: str


@dataclass(frozen=True)
class Matches(Generic[Name]):
    """Each old name is in a pair, undecided or removed. Each new name is in a pair, a candidate or added."""

    pairs: tuple[Pair[Name], ...]
    """Those whose name stays are among them."""
    undecided: tuple[Undecided[Name], ...]
    removed: tuple[Name, ...]
    added: tuple[Name, ...]

    @property
    def mapping(self) -> dict[Name, Name]:
        return {pair.old: pair.new for pair in self.pairs}

    @property
    def renamed(self) -> dict[Name, Name]:
        """To be applied all at once, since one's new name may be another's old one."""
        return {pair.old: pair.new for pair in self.pairs if pair.old != pair.new}

    @property
    def reused(self) -> set[Name]:
        """The old names that now belong to something else, whether to one that was renamed or to a new one."""
        given_up = {pair.old for pair in self.pairs if pair.old != pair.new}.union(self.removed)
        return given_up & {pair.new for pair in self.pairs}.union(self.added)

    @property
    def options(self) -> dict[Name, tuple[Name, ...]]:
        """What each old name, other than a removed one, is or may be now."""
        return {each.old: (each.new,) for each in self.pairs} | {each.old: each.candidates for each in self.undecided}


def matches_of(
    pairs: Iterable[Pair[Name]], undecided: Iterable[Undecided[Name]], old: Iterable[Name], new: Iterable[Name]
) -> Matches[Name]:
    found: Matches[Name] = Matches(
        tuple(sorted(pairs, key=lambda each: each.old)), tuple(sorted(undecided, key=lambda each: each.old)), (), ()
    )
    options = found.options
    removed, added = set(old).difference(options), set(new).difference(*options.values())
    return Matches(found.pairs, found.undecided, tuple(sorted(removed)), tuple(sorted(added)))


def groups_of(links: Iterable[tuple[Name, Name]]) -> Iterator[tuple[set[Name], set[Name]]]:
    """The old and the new names of each group that the links join."""
    forward: dict[Name, set[Name]] = defaultdict(set)
    backward: dict[Name, set[Name]] = defaultdict(set)
    for old, new in links:
        forward[old].add(new)
        backward[new].add(old)
    while forward:
        olds: set[Name] = set()
        news: set[Name] = set()
        waiting: list[Name] = [min(forward)]
        while waiting:
            olds.add(old := waiting.pop())
            news |= (found := forward.pop(old, set()))
            waiting += [each for new in found for each in backward.pop(new, ())]
        yield olds, news


class Candidates:
    """Links from old names to new ones. A link that stands alone is a pair."""

    def __init__(self, links: Iterable[tuple[str, str]], lasting: Collection[tuple[str, str]] = ()) -> None:
        """No evidence removes the `lasting` links."""
        self._lasting = set(lasting)
        self.links = {*links, *lasting}
        self.reasons: dict[str, str] = {}

    def alone(self) -> dict[str, str]:
        return {min(olds): min(news) for olds, news in groups_of(self.links) if len(olds) == len(news) == 1}

    def options(self) -> Mapping[str, set[str]]:
        options = defaultdict(set)
        for old, new in self.links:
            options[old].add(new)
        return dict(options)

    def narrow(self, evidence: Callable[[str, str], str | None]) -> None:
        """Sets apart each group that the evidence joins. It gives the reason for a link, or None.

        A group with more names on one side shows that something was added or removed, and not which. It stays with
        the others, or those would be paired merely because they are left over.
        """
        reasons = {link: reason for link in self.links if (reason := evidence(*link))}
        even = [(olds, news) for olds, news in groups_of(reasons) if len(olds) == len(news)]
        olds, news = {name for each, _ in even for name in each}, {name for _, each in even for name in each}
        dropped = {(old, new) for old, new in self.links if old in olds or new in news} - reasons.keys() - self._lasting
        narrowed = {old for old, _ in dropped} & olds
        self.links -= dropped
        self.reasons |= {old: reason for (old, _), reason in sorted(reasons.items()) if old in narrowed}

    def keep_unchanged(self, is_unchanged: Callable[[str], bool], reason: str) -> None:
        """Pairs by name in each group that has just the same names on both sides."""
        for olds, news in list(groups_of(self.links)):
            if (
                len(olds) > 1
                and olds == news
                and all((name, name) in self.links and is_unchanged(name) for name in olds)
            ):
                self.links -= {(old, new) for old in olds for new in news if old != new}
                self.reasons |= dict.fromkeys(olds, reason)
