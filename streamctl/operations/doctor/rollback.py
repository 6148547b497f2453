"""Generated names that shift back. No store then looks new, since the changelogs of the older names still exist."""

from collections.abc import Iterator
from itertools import islice

from streamctl.model.names import changelog_topic, listed
from streamctl.model.topics import Span
from streamctl.operations.doctor.change import TopologyChange, alike
from streamctl.operations.doctor.context import ClusterFacts
from streamctl.operations.doctor.findings import Check, Effect, Finding

_PROBE = 100
"""Records at each end of a partition."""


def check_rollback(facts: ClusterFacts, change: TopologyChange) -> Iterator[Finding]:
    if change.added:
        return  # Then every dropped store already counts as lost.
    rivals = {store: kept for store in change.dropped if (kept := alike(store, change.kept))}
    times = {store: _times(store, facts) for store in set(rivals).union(*rivals.values())}
    for store, kept in rivals.items():
        if older := [each for each in kept if times[each] and times[store] and max(times[each]) < min(times[store])]:
            reason = (
                f"The state of store {store} ({change.rows[store]}) would be lost: the topology has no such store. "
                f"It has {listed(older, 4)}, with changelogs that end before that of {store} begins. Generated names "
                "seem to be shifting back, as in a rollback, and the operators would go on from that older state."
            )
            fix = (
                f'To keep the newer state, name the store of its operator with Materialized.as("{store}"). '
                f"If the store was removed on purpose, run doctor with --ignore {Check.STATE_LOST}."
            )
            yield Finding(Check.STATE_LOST, Effect.RISK, reason, fix, store=store)


def _times(store: str, facts: ClusterFacts) -> list[int]:
    """Of the first and the last records of the store's changelog."""
    times = []
    for partition, (start, stable, _) in facts.bounds_of([changelog_topic(facts.application_id, store)]).items():
        for first in {start, max(stable - _PROBE, start)} if stable > start else ():
            # Compaction can leave the start of a log empty, so this reads on until there are records.
            chunks = facts.cluster.read(Span(partition, first, stable), headers=False)
            records = (record for chunk in chunks for record in chunk.records)
            times += [time for _, _, time, _, _ in islice(records, _PROBE)]
    return times
