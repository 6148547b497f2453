"""The mapping from old names to new ones, from two topologies or from the user's pairs alone."""

import re
from collections.abc import Collection, Iterator, Mapping

from streamctl.application.internal_topics import is_numbered
from streamctl.application.topology import Topology
from streamctl.application.topology_pairs import pair_topologies
from streamctl.errors import NotFoundError, UsageError
from streamctl.model.layout import Layout
from streamctl.model.names import checked_name, listed, suggestion
from streamctl.operations.rename.values import NameMapping
from streamctl.operations.repair.values import Renamed

_GIVEN = "it was given as OLD=NEW"


def from_topologies(old: Topology, new: Topology, pairs: Mapping[str, str | None]) -> NameMapping:
    found = pair_topologies(old, new, pairs)
    found.require_decided()
    reasons = [
        Renamed(what, str(each.old), str(each.new), each.reason)
        for what, some in (
            ("store", found.stores.pairs),
            ("topic", found.topics.pairs),
            ("sub-topology", found.subtopologies.pairs),
        )
        for each in some
        if each.old != each.new
    ]
    stores, topics = found.stores, found.topics
    reasons += [Renamed("store", name, "", "the new topology has no store in its place") for name in stores.removed]
    vacated = frozenset({*stores.renamed, *stores.removed, *topics.renamed, *topics.removed})
    fresh = (vacated & {*topics.added}) | {*stores.added}
    return NameMapping(stores.renamed, topics.renamed, vacated, fresh, new.stores(), tuple(reasons))


def unpaired_warnings(pairs: Mapping[str, str | None], stores: Collection[str], new: Topology | None) -> Iterator[str]:
    """`stores` are those that have a changelog. Streams numbers all operators and stores from one counter."""
    unpaired = sorted(set(stores) - pairs.keys() - set(pairs.values()))
    if new:
        at_risk = [name for name in unpaired if name not in new.stores()]
        cause = "The new topology does not have these stores, and no pair carries their state over"
    else:
        named = [number for old, name in pairs.items() for number in _numbers(old) if not _numbers(name or "")]
        at_risk = [name for name in unpaired if named and max(_numbers(name), default=-1) > min(named)]
        cause = "Naming or removing a store renumbers those that follow it, and no pair carries these stores over"
    if at_risk:
        yield f"{cause}: {listed(at_risk)}. Add OLD=NEW for each, or pass --from-topology and --topology."


def _numbers(name: str) -> list[int]:
    return [int(each) for each in re.findall("[0-9]{10}", name) if is_numbered(name)]


def from_pairs(
    pairs: Mapping[str, str | None], layout: Layout, queues: Collection[str], new: Topology | None
) -> NameMapping:
    """`queues` are the repartition topics. One that is named after a store follows it, unless it has its own pair."""
    known = {each.name for each in layout.stores}
    if unknown := sorted(pairs.keys() - known - set(queues)):
        raise NotFoundError(
            f"Application {layout.application_id} has no store or repartition topic {unknown[0]}.",
            suggestion(unknown[0], {*known, *queues}),
        )
    targets = [checked_name(name, "store name") for name in pairs.values() if name is not None]
    if doubled := [name for name in targets if targets.count(name) > 1]:
        raise UsageError(f"Several names would become {doubled[0]}.", "Keep one pair for each new name.")
    stores = {old: name for old, name in pairs.items() if old in known and name and name != old}
    topics = {old: name for old, name in pairs.items() if old not in known and name and name != old}
    if odd := [name for name in topics.values() if not name.endswith(("-repartition", "-topic"))]:
        raise UsageError(f"{odd[0]} is not the name of a repartition topic.", "Such a name ends in -repartition.")
    following = {f"{old}-repartition": f"{name}-repartition" for old, name in stores.items()}
    following = {old: name for old, name in following.items() if old in queues and old not in pairs}
    places = new.stores() if new else {}
    if new:
        following = {old: name for old, name in following.items() if name in new.looped_topics()}
        if absent := sorted(set(stores.values()) - places.keys()):
            raise NotFoundError(f"The new topology has no store {absent[0]}.", suggestion(absent[0], places))
    reasons = [
        Renamed("store" if old in known else "topic", old, n or "", _GIVEN) for old, n in pairs.items() if n != old
    ]
    reasons += [Renamed("topic", old, name, "it is named after the store") for old, name in following.items()]
    topics |= following
    vacated = frozenset({*(old for old, name in pairs.items() if name != old), *following})
    fresh = vacated & {*places, *(new.looped_topics() if new else ())} - {*stores.values(), *topics.values()}
    return NameMapping(stores, topics, vacated, frozenset(fresh), places, tuple(reasons))
