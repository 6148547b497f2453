"""Decides from the data how each store is partitioned, or refuses."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from streamctl.errors import UndecidedError, UnsupportedError
from streamctl.fold.context import JobContext
from streamctl.formats.routing import Hashed, key_parts
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress
from streamctl.model.topics import Span
from streamctl.model.units import counted
from streamctl.operations.repair.spread import Route
from streamctl.operations.rescale.survey import Shares, Survey, SurveyJob, Theory, find_doubled, theories_of
from streamctl.operations.rescale.values import Stated, spelled
from streamctl.snapshots.manifest import SavedRule
from streamctl.workers.pool import run_jobs

_LEAST_CERTAINTY = 1_000_000
"""A wrong partitioner may fit the keys by chance, but only once in so many times."""


@dataclass(eq=False)
class Keys:
    """The keys of one store, or the referring keys of one subscription store, and what they have shown."""

    store: str
    shape: str
    rule: SavedRule
    spans: Sequence[Span]
    old: int
    new: int
    """The counts among which the keys were spread, and are to be."""
    must_fit: bool
    """Otherwise no count changes, and the store may be partitioned as it likes."""
    stated: Stated | None
    of_subscribers: bool = False
    surveys: dict[int, Survey] = field(default_factory=dict)

    @property
    def records(self) -> int:
        return sum(each.records for each in self.surveys.values())

    @property
    def theories(self) -> frozenset[Theory]:
        return frozenset[Theory].intersection(*(each.theories for each in self.surveys.values()))

    @property
    def is_in_place(self) -> bool:
        return not self.records or any(each.old == self.new and not each.is_mixed for each in self.theories)

    def shares(self, route: Route) -> dict[int, Shares]:
        """By old partition."""
        return {number: each.shares.get(route, Shares()) for number, each in self.surveys.items()}

    def proved(self) -> set[Route]:
        """More than one only if the routes agree on every key by their nature."""
        return {each.route for each in self.theories if self._odds(each) >= math.log(_LEAST_CERTAINTY)}

    def allowed(self) -> set[Route]:
        """The routes that fit the keys, and that the data proves or else the user names."""
        if len(proved := self.proved()) == 1:
            return proved
        routes, stated = proved or {each.route for each in self.theories}, self.stated
        named = {
            e
            for e in routes
            if stated and e.partitioner is stated.partitioner and stated.hashed in (None, e.part.hashed)
        }
        return named or proved

    def staying_route(self) -> Route:
        """One under which no key moves."""
        if route := next((each.route for each in self.theories if each.old == self.new and not each.is_mixed), None):
            return route
        raise _own_keys(self)

    def _odds(self, theory: Theory) -> float:
        sample = {key: at for each in self.shares(theory.route).values() for key, at in each.sample.items()}
        return -sum(math.log(theory.chance(at)) for at in sample.values())


def survey(all_keys: Sequence[Keys], context: JobContext, jobs: int, on_progress: OnProgress) -> None:
    """Keys that fit neither count are read again: the changelog may have been given more partitions by hand."""

    def read(some: Sequence[Keys], *, is_mixed: bool) -> None:
        work = []
        for keys in some:
            counts = range(1, keys.old + 1) if is_mixed else (keys.old, keys.new)
            parts = key_parts(keys.shape, of_primary_key=keys.of_subscribers)
            theories = theories_of(parts, keys.new, counts, is_mixed=is_mixed)
            work += [(keys, SurveyJob(span, keys.rule, theories, keys.of_subscribers)) for span in keys.spans]
        with closing(run_jobs([job for _, job in work], context, jobs, on_progress)) as ended:
            for index, found in ended:
                keys, job = work[index]
                keys.surveys[job.span.partition.partition] = found

    read(all_keys, is_mixed=False)
    read([each for each in all_keys if not each.theories], is_mixed=True)


def choose_routes(all_keys: Sequence[Keys], context: JobContext) -> tuple[dict[Keys, Route], dict[str, str]]:
    """The routes of the keys that may move, and the stores that are left as they are, each with the reason."""
    routes, left_alone, unknown = {}, {}, []
    for keys in (each for each in all_keys if each.records and (each.must_fit or not each.is_in_place)):
        if len(allowed := keys.allowed()) == 1:
            routes[keys] = allowed.pop()
        elif keys.must_fit and keys.theories and (allowed or not keys.stated):
            unknown.append(keys)
        elif keys.must_fit:
            raise _own_keys(keys)
        elif keys.theories:
            left_alone[keys.store] = "its keys may be from when it had fewer partitions. If so, pass --partitioner"
    if unknown:
        raise _cannot_tell(unknown)
    mixed = {keys: route for keys, route in routes.items() if any(each.is_mixed for each in keys.theories)}
    _require_no_doubled_key({keys: route for keys, route in mixed.items() if not keys.of_subscribers}, context)
    return routes, left_alone


def _own_keys(keys: Keys) -> UnsupportedError:
    tried = f"{spelled(*keys.stated)} does not explain" if keys.theories and keys.stated else "no partitioner explains"
    return UnsupportedError(
        f"Store {keys.store} is not partitioned by its keys: {tried} in which partitions they lie. A processor may "
        "give the store keys of its own, or the input may have a custom partitioner. So it is not known which task "
        "needs which row.",
        "Nothing was changed. To keep this state, give its sub-topology the old partition count again, with a "
        "repartition() of that fixed count and the same partitioner. Otherwise reset the application.",
    )


def _cannot_tell(unknown: Sequence[Keys]) -> UndecidedError:
    lines, example = [], "murmur2"
    for keys in unknown:
        routes = keys.allowed() or {each.route for each in keys.theories}
        has_windows = any(each.part.hashed is not Hashed.WHOLE_KEY for each in routes)
        fitting = sorted({spelled(each.partitioner, each.part.hashed if has_windows else None) for each in routes})
        size = f"{counted(keys.records, 'record')} in {counted(keys.old, 'partition')}"
        lines.append(f"  {keys.store}: {size}, which fit {', '.join(fitting)}")
        example = f"{keys.store}={fitting[-1]}" if keys.stated else example
    return UndecidedError(
        "\n".join(["The keys of these stores are too few to prove how they are partitioned:", *lines]),
        f"If each of them is keyed by its input's key, name the partitioner, as in `--partitioner {example}`. Java's "
        "producer and Streams itself use murmur2, and librdkafka uses crc32. STORE=NAME names it for one store.",
    )


def _require_no_doubled_key(routes: Mapping[Keys, Route], context: JobContext) -> None:
    lines = []
    for keys, route in routes.items():
        found = find_doubled(keys.spans, keys.rule, route, context, by_row=keys.shape != "session")
        lines += [f"  {keys.store}: key {_shown(key)} is in partitions {listed(places)}" for key, places in found.some]
        lines += [f"  {keys.store}: and {found.total - len(found.some):,} more"] * (found.total > len(found.some))
    if lines:
        raise UndecidedError(
            "\n".join(
                ["The application has run on the new partitions, and these keys have state in two tasks:", *lines]
            ),
            "streamctl does not choose between them. For each key, put the right value in its new partition and "
            "delete the other, with `streamctl edit --partition`. `streamctl verify` lists every misplaced key.",
        )


def _shown(key: bytes) -> str:
    text = key.decode(errors="replace")
    return text if text.isprintable() and text.encode() == key else f"0x{key.hex()}"
