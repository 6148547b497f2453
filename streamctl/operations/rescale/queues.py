"""Moves the records that wait in repartition topics, and in those of foreign-key joins."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import UndecidedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.routing import KeyPart
from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.operations.repair.backup import UNPROCESSED
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.spread import Route
from streamctl.operations.repair.values import Write, WriteMethod
from streamctl.operations.repair.waiting import BackupUnprocessed, SpreadUnprocessed, committed_blocks
from streamctl.operations.rescale.counts import Counts
from streamctl.operations.rescale.offsets import seek_command, waiting_spans


def queue_writes(
    draft: Draft,
    bounds: Mapping[TopicPartition, Bounds],
    counts: Counts,
    subscribers: Mapping[str, Route],
    earlier: Collection[int],
    backup_dir: str,
) -> list[Write]:
    """For one topic. `subscribers` has, by subscription store, where the keys of the referring table go.

    `earlier` are the counts that the topic may have had, if somebody has grown it by hand.
    """
    topic, directory = next(iter(bounds)).topic, str(Path(backup_dir, UNPROCESSED))
    is_of_join = not topic.endswith("-repartition")
    is_response = is_of_join and "subscription-response" in topic.lower()
    joins = list(_joins_that_change(topic, counts, subscribers)) if is_of_join else []
    may_stay = counts.of(topic) == len(bounds) and (is_response or not joins)
    if may_stay and not earlier:
        return []
    spans = [e for e in waiting_spans(draft, bounds) if e.length > 0 and any(committed_blocks(draft.cluster, e))]
    routes = {subscribers.get(store) for store in joins}
    left = routes.pop() if len(routes) == 1 else None
    if spans and left is None and (joins or is_response):
        raise _unmovable(draft, spans[0], "no subscription shows how the join's left table is partitioned")
    left = left and replace(left, part=KeyPart(hashed=left.part.hashed))
    route = left if left and is_response else Route(Partitioner.MURMUR2, KeyPart(), counts.of(topic))
    fitting, targets = {len(bounds), *earlier}, set[int]()
    for span in spans:
        for block in committed_blocks(draft.cluster, span):
            at = span.partition.partition
            if not (fitting := {n for n in fitting if set(replace(route, count=n).destinations(block, at)) <= {at}}):
                cause = "a custom partitioner has placed them"
                raise _unmovable(
                    draft, span, cause + ", or they are from before and after the topic grew" * bool(earlier)
                )
            targets.update(route.destinations(block, at))
    if may_stay and len(bounds) in fitting:
        return []
    waiting = tuple(BackupUnprocessed(directory, *span.partition, span.start) for span in spans)
    sources = (SpreadUnprocessed(directory, waiting, n, route, None if is_response else left) for n in sorted(targets))
    return [Write(topic, each.partition, WriteMethod.REQUEUE, each, size=0) for each in sources]


def _joins_that_change(topic: str, counts: Counts, moving: Collection[str]) -> Iterator[str]:
    """The subscription stores that the topic may belong to, and whose referring table changes its count."""
    for store, response in counts.answered_on.items():
        is_related = topic == response or topic in counts.feeding[store]
        changes = store in moving or counts.old_tasks.get(response) != counts.of(response)
        if is_related and changes and FORMATS["foreign-key-subscription"].suits_name(store):
            yield store


def _unmovable(draft: Draft, span: Span, cause: str) -> UndecidedError:
    return UndecidedError(
        f"{span.partition} has unprocessed records from offset {span.start}, and they cannot be moved: {cause}.",
        f"To go on without these updates, skip them with `{seek_command(draft, span.partition.topic, '--to-latest')}`.",
    )
