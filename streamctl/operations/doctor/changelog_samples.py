"""What the ends of a store's changelog show: when it was written, and whether it is a copy of another."""

from itertools import islice

from streamctl.model.names import changelog_topic
from streamctl.model.topics import Record, Span
from streamctl.operations.doctor.context import ClusterFacts

_SAMPLED = 100
"""Records at each end of a partition."""


def times_of(store: str, facts: ClusterFacts) -> list[int]:
    return [time for records in _ends(store, facts).values() for _, _, time, _, _ in records]


def is_copy_of(store: str, original: str, facts: ClusterFacts) -> bool:
    """Whether the store has taken over the other's state: each of its partitions has the other's last record."""
    copied = _ends(store, facts)
    last = {
        number: max(live, key=lambda record: record[4])[:3]
        for number, records in _ends(original, facts).items()
        if (live := [record for record in records if record[1] is not None])
    }
    return bool(last) and all(last[number] in [each[:3] for each in copied.get(number, ())] for number in last)


def _ends(store: str, facts: ClusterFacts) -> dict[int, list[Record]]:
    found: dict[int, list[Record]] = {}
    for partition, (start, stable, _) in facts.bounds_of([changelog_topic(facts.application_id, store)]).items():
        for first in {start, max(stable - _SAMPLED, start)} if stable > start else ():
            # Compaction can leave the start of a log empty, so this reads on until there are records.
            chunks = facts.cluster.read(Span(partition, first, stable), headers=False)
            records = (record for chunk in chunks for record in chunk.records)
            found.setdefault(partition.partition, []).extend(islice(records, _SAMPLED))
    return found
