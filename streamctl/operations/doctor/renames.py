"""State that a change of the topology leaves behind, or hands to another operator. Streams notices neither.

With the old description, paired_renames.py knows which store is which. Without it, the names that the old version has
left only suggest that.
"""

from collections.abc import Iterator
from itertools import islice

from streamctl.application.internal_topics import is_numbered, without_number
from streamctl.application.topology import Topology
from streamctl.model.names import changelog_topic, listed
from streamctl.model.topics import Span
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.paired_renames import check_pairs
from streamctl.operations.doctor.rename_fixes import CONFIRM, carry_over, how_to_name, keep_names
from streamctl.operations.doctor.topology_change import (
    TopologyChange,
    renumbered,
    same_but_for_number,
    was_carried_over,
)

_SAMPLED = 100
"""Records at each end of a partition."""


class OperatorInputs:
    """Tells operators apart by the topics that feed them, which is all that the old state shows of them."""

    def __init__(self, deployment: Deployment, topology: Topology) -> None:
        self._deployment, self._topology = deployment, topology

    def could_have_filled(self, operator: str, store: str) -> bool:
        """Whether the operator, known by its present store, can be the one that had `store` until now."""
        present, past = self._present(operator), self.positions(store) or self._by_cluster(store)
        if operator != store:  # Its repartition topics are renumbered with it.
            present, past = set(map(without_number, present)), set(map(without_number, past))
        return not (present and past) or bool(present & past)

    def positions(self, store: str) -> set[str]:
        copies = [task.stores[store] for task in self._deployment.tasks if store in task.stores]
        return {self._short(topic) for copy in copies for topic, _ in copy.position}

    def _present(self, store: str) -> set[str]:
        return {self._short(topic) for topics in self._topology.users_of(store).values() for topic in topics}

    def _by_cluster(self, store: str) -> set[str]:
        facts = self._deployment.facts
        read = {self._short(topic) for topic, _ in facts.commits} if facts else set()
        return (read & {f"{store}-repartition"}) or read

    def _short(self, topic: str) -> str:
        return topic.removeprefix(f"{self._deployment.application_id}-")


def check_renames(deployment: Deployment, change: TopologyChange) -> Iterator[Finding]:
    if (topology := deployment.evidence.topology) is None:
        return
    if change.pairs:
        yield from check_pairs(deployment, change, change.pairs)
        return
    inputs = OperatorInputs(deployment, topology)
    pairs = renumbered([*change.dropped, *change.kept], [*change.kept, *change.added])
    contradicted = {without_number(old) for old, new in pairs.items() if not inputs.could_have_filled(new, old)}
    shifts = {old: new for old, new in pairs.items() if without_number(old) not in contradicted}
    for store in change.dropped:
        if store in change.rows and change.added:
            yield _lost(store, shifts, change, deployment)
    for store in change.kept:
        if store in change.rows and is_numbered(store):
            yield from _inherited(store, shifts, change, inputs, deployment)


def _no_such_store(store: str, change: TopologyChange) -> str:
    return f"The state of store {store} ({change.rows[store]}) would be lost: the new topology has no such store. "


def _lost(store: str, shifts: dict[str, str], change: TopologyChange, deployment: Deployment) -> Finding:
    reason = _no_such_store(store, change)
    if store in shifts:
        successor = shifts[store]
        start = "starts on another operator's state" if successor in change.rows else "starts empty"
        reason += f"Generated names have shifted. The store's operator now seems to have {successor}, and {start}."
        fix = f"{carry_over(deployment)} {keep_names(store, shifts)}"
    else:
        successors = same_but_for_number(store, change.added) or change.added
        reason += f"The store may have been renamed to one that has no state yet: {listed(successors, 4)}."
        fix = f"{carry_over(deployment)} Or give the store its old name back, {how_to_name(store)}."
    fix += f" If the store was removed on purpose, run doctor with --ignore {Check.STATE_LOST}."
    return Finding(Check.STATE_LOST, Effect.RISK, reason, fix, store=store)


def _inherited(
    store: str, shifts: dict[str, str], change: TopologyChange, inputs: OperatorInputs, deployment: Deployment
) -> Iterator[Finding]:
    subject = f"The state of store {store} ({change.rows[store]})"
    added, dropped = same_but_for_number(store, change.added), same_but_for_number(store, change.dropped)
    candidates = [
        each for each in same_but_for_number(store, [*change.kept, *added]) if inputs.could_have_filled(each, store)
    ]
    fix = f"{carry_over(deployment)} Or give each operator the store that it has now, {how_to_name(store)}."
    if shifts.get(store) == store:
        return
    if store in shifts:
        reason = (
            f"{subject} would pass to another operator: generated names have shifted. The operator that wrote the "
            f"state now seems to have store {shifts[store]}."
        )
        fix = f"{carry_over(deployment)} {keep_names(store, shifts)}"
    elif store not in candidates and (added or dropped or (candidates and inputs.positions(store))):
        reason = (
            f"{subject} would pass to another operator: the state was computed from other topics than those that feed "
            "the store in the new topology."
        )
    elif successors := [each for each in added if each in candidates]:
        reason = (
            f"{subject} may pass to another operator. The topology has a new unnamed operator of the same type. If the "
            "code adds the new operator first, it takes over this state, and the old operator gets the empty store "
            f"{listed(successors, 4)}. The generated names do not show which operator comes first."
        )
        fix = f"Name the store of the new operator, and run doctor again. {CONFIRM}"
    elif change.added:
        return  # Then every dropped store already counts as lost.
    elif later := [
        each for each in _ran_beside(store, change, deployment.facts) if inputs.could_have_filled(store, each)
    ]:
        reason = (
            f"{subject} may pass to another operator. An unnamed operator of the same type was removed, and the "
            f"generated names do not show which one. If it was the operator of {store}, the operator that had "
            f"{listed(later, 4)} takes over this state."
        )
        fix += f' If you removed the operator of {later[0]}, write ignore = ["{later[0]}"] in a --layout file.'
    else:
        return
    yield Finding(Check.STATE_INHERITED, Effect.RISK, reason, fix, store=store)


def _ran_beside(store: str, change: TopologyChange, facts: ClusterFacts | None) -> Iterator[str]:
    """The dropped stores with a higher number that were in one topology with `store`, not left by another shift."""
    dropped, kept = same_but_for_number(store, change.dropped), same_but_for_number(store, change.kept)
    later = [each for each in dropped if each > store and not was_carried_over(each, kept, facts)]
    own = _times(store, facts) if facts and later else []
    for other in later:
        times = _times(other, facts) if facts and own else []
        if times:
            if min(own) <= max(times) and min(times) <= max(own):
                yield other
        elif len(later) == len(dropped):  # A shift that is past has also left a store with a lower number.
            yield other


def check_rollback(facts: ClusterFacts, change: TopologyChange) -> Iterator[Finding]:
    if change.added or change.pairs:
        return  # Then every dropped store that has a successor already counts as lost.
    candidates = {store: kept for store in change.dropped if (kept := same_but_for_number(store, change.kept))}
    times = {store: _times(store, facts) for store in set(candidates).union(*candidates.values())}
    for store, kept in candidates.items():
        if older := [each for each in kept if times[each] and times[store] and max(times[each]) < min(times[store])]:
            reason = _no_such_store(store, change) + (
                f"The topology has {listed(older, 4)} instead, whose records are all older than those of {store}. "
                "Generated names seem to be shifting back, as in a rollback, so the operators would go on from that "
                "older state."
            )
            fix = (
                f'To keep the newer state, name the store of its operator with Materialized.as("{store}"), '
                "or carry the state over with `streamctl rename-store --from-topology OLD --topology NEW`. "
                f"If the store was removed on purpose, run doctor with --ignore {Check.STATE_LOST}."
            )
            yield Finding(Check.STATE_LOST, Effect.RISK, reason, fix, store=store)


def _times(store: str, facts: ClusterFacts) -> list[int]:
    """The timestamps of the first and the last records of the store's changelog."""
    times = []
    for partition, (start, stable, _) in facts.bounds_of([changelog_topic(facts.application_id, store)]).items():
        for first in {start, max(stable - _SAMPLED, start)} if stable > start else ():
            # Compaction can leave the start of a log empty, so this reads on until there are records.
            chunks = facts.cluster.read(Span(partition, first, stable), headers=False)
            records = (record for chunk in chunks for record in chunk.records)
            times += [time for _, _, time, _, _ in islice(records, _SAMPLED)]
    return times
