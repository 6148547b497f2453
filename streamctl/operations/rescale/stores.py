"""For each store: the keys to examine, and then the writes that move them."""

from collections import Counter
from collections.abc import Iterator, Mapping

from streamctl.errors import StreamctlError, UndecidedError, UnsupportedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.routing import Hashed
from streamctl.model.layout import StoreLayout
from streamctl.model.names import listed
from streamctl.model.topics import Bounds, Span, TopicInfo, TopicPartition
from streamctl.operations.repair.shapes import Shapes
from streamctl.operations.repair.sources import SpreadLog
from streamctl.operations.repair.spread import Route, Spread
from streamctl.operations.repair.values import PartitionSize, Write, WriteMethod
from streamctl.operations.rescale.counts import Counts
from streamctl.operations.rescale.proof import Keys
from streamctl.operations.rescale.values import Stated, spelled
from streamctl.operations.snapshot.changelog_plan import rule_for
from streamctl.snapshots.manifest import SavedRule

_CATCH_UP = ("key-value", "outer-join", "foreign-key-subscription", "suppress-buffer")
"""The shapes in which a tombstone takes a row away for good, so that a disk can follow the move."""


def _spans(bounds: Mapping[TopicPartition, Bounds]) -> list[Span]:
    return [Span(each, at.start, at.stable) for each, at in sorted(bounds.items())]


def keys_of_table(store: str, bounds: Mapping[TopicPartition, Bounds], counts: Counts) -> Keys:
    """For a table that is restored from its source topic, whose `bounds` these are."""
    old, new = len(bounds), counts.of(next(iter(bounds)).topic)
    return Keys(store, "key-value", SavedRule(), _spans(bounds), old, new, old != new, None)


def keys_of(
    store: StoreLayout,
    info: TopicInfo,
    bounds: Mapping[TopicPartition, Bounds],
    counts: Counts,
    stated: Stated | None,
    warnings: list[str],
) -> Iterator[Keys]:
    spans, topic = _spans(bounds), next(iter(bounds)).topic
    if not any(span.length for span in spans):
        return
    new, changes = counts.of_keys(store.name), counts.of(topic) != len(spans)
    shapes = {FORMATS[kind].shape for kind in store.possible_kinds if kind in FORMATS} or {"key-value"}
    rule = rule_for(store, info)
    if refusal := _refusal(store, shapes, counts, has_history=rule.history):
        if changes:
            raise refusal
        warnings.append(f"Store {store.name} keeps its partitions, and its keys were not examined. {refusal.message}")
        return
    assert new
    yield Keys(store.name, shape := shapes.pop(), rule, spans, len(spans), new, changes, stated)
    if shape == "foreign-key-subscription" and (response := counts.answered_on.get(store.name)):
        old, new = counts.old_tasks.get(response, len(spans)), counts.of(response)
        yield Keys(store.name, shape, rule, spans, old, new, old != new, stated, of_subscribers=True)


def _refusal(store: StoreLayout, shapes: set[str], counts: Counts, *, has_history: bool) -> StreamctlError | None:
    if counts.of_keys(store.name) is None:
        inputs = listed(f"{topic} has {counts.of(topic)}" for topic in counts.feeding[store.name])
        return UndecidedError(
            f"The topics that feed store {store.name} have different numbers of partitions: {inputs}.",
            "Give these topics the same number of partitions, and run the rescale again.",
        )
    if len(shapes) > 1:
        return UndecidedError(
            f"The changelog of store {store.name} fits several kinds of store: {listed(store.possible_kinds)}.",
            "Pass --state-dir or --like with a copy of the store, or give its `kind` in a --layout file.",
        )
    if has_history and shapes != {"versioned"}:
        return UnsupportedError(
            f"Store {store.name} may be a custom store, and its changelog is not compacted, so it cannot be moved.",
            "If it is one of Streams' own stores, give its `kind` in a --layout file.",
        )
    return None


def require_table_in_place(keys: Keys) -> None:
    """For a table that is restored from its source topic."""
    if (keys.must_fit or keys.theories) and not keys.is_in_place:
        topic = keys.spans[0].partition.topic
        raise UnsupportedError(
            f"The changelog of store {keys.store} is its source topic {topic}, which has keys in their old partitions. "
            "streamctl never writes to an input, since every reader would take the records for updates.",
            f"Copy {topic} to a new topic of the new partition count, keeping each record's key and timestamp. Point "
            "the table and its producers at that topic, and run the rescale again with the new --topology.",
        )


def plan_writes(
    keys: Keys, route: Route, subscribers: tuple[Keys, Route] | None, info: TopicInfo, shapes: Shapes, backup_dir: str
) -> tuple[list[Write], list[PartitionSize]]:
    topic, shares = keys.spans[0].partition.topic, keys.shares(route)
    records = sum((each.records for each in shares.values()), Counter[int]())
    sizes = sum((each.sizes for each in shares.values()), Counter[int]())
    name = spelled(route.partitioner, None if route.part.hashed is Hashed.WHOLE_KEY else route.part.hashed)
    partitions = [TopicPartition(topic, number) for number in range(shapes.counts[topic])]
    shown = [PartitionSize(keys.store, n, records[n], sizes[n], name) for _, n in partitions]
    rewrites = subscribers and any(each.leaving for each in subscribers[0].shares(subscribers[1]).values())
    is_kept = topic not in shapes.removed
    if is_kept and not rewrites and not any(each.leaving for each in shares.values()):
        return [], shown
    appends = is_kept and keys.shape in _CATCH_UP and bool(info.compacts)
    spread = Spread(
        backup_dir,
        topic,
        keys.old,
        keys.rule,
        route,
        only_changes=appends,
        is_buffer=keys.shape.endswith("-buffer"),
        subscribers=subscribers[1] if subscribers else None,
    )
    writes = []
    for partition in partitions:
        number, count = partition.partition, records[partition.partition]
        if appends and (own := shares.get(number)):
            count += own.leaving - own.records[number]
        outdates = not appends and number < keys.old
        if count or outdates or (rewrites and records[number]):
            method, source = WriteMethod.APPEND if appends else WriteMethod.REPLACE, SpreadLog(spread, number)
            known = None if appends and rewrites else count
            writes.append(Write(*partition, method, source, keys.store, known, sizes[number], outdates))
    return writes, shown
