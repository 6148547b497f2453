"""What a new snapshot reads of one store's changelog, and which earlier layers it keeps or merges."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamctl.application.questions import is_on_disk
from streamctl.errors import UndecidedError
from streamctl.formats.kinds import CUSTOM, FORMATS
from streamctl.log.scan import committed_records
from streamctl.model.folding import FoldRule, Keep, Omitted
from streamctl.model.layout import StoreLayout
from streamctl.model.names import listed
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.model.units import MILLISECONDS, now, show_age
from streamctl.operations.snapshot.values import ChangelogPlan, NotCovered, PartitionPlan, SnapshotRequest
from streamctl.snapshots.manifest import Layer, SavedPartition, SavedRetention, SavedRule, time_of_id
from streamctl.snapshots.repository import DATA, Snapshot, files_of_layer
from streamctl.stores.end_offsets import EndOffsets, Until
from streamctl.stores.resumption import RebuildReason
from streamctl.stores.snapshot_check import SnapshotCheck, last_record

MOST_LAYERS = 8
_LONGEST_UNMERGED = 7 * MILLISECONDS["d"]
"""Bounds the time for which a new snapshot still holds the old values of a key that was deleted."""
_LONGEST_TRANSACTION = 15 * MILLISECONDS["m"]
"""The most that a broker allows by default."""


def first_to_merge(layers: Sequence[Layer], time: int, *, has_new: bool, merge_all: bool = False) -> int:
    """The index from which the layers are merged with the new records. It is their number, if none is."""
    if len(layers) + has_new < 2 or not layers:
        return len(layers)
    base, *later = layers
    is_overdue = bool(later) and time - time_of_id(base.written_by) > _LONGEST_UNMERGED
    if merge_all or is_overdue or 2 * sum(each.plain_size for each in later) > base.plain_size:
        return 0
    if len(layers) + has_new <= MOST_LAYERS:
        return len(layers)
    # A layer that is much larger than all after it is left alone, so that it is not written again and again.
    sizes = [each.plain_size for each in layers]
    return next((at for at in range(1, len(layers)) if sizes[at] <= 2 * sum(sizes[at + 1 :])), len(layers) - 1)


def rule_for(store: StoreLayout, info: TopicInfo) -> SavedRule:
    """Keeps all that any of the store's possible kinds would need."""
    retention = store.retention.known if len(store.possible_kinds) == 1 else None
    rules = {FORMATS[kind].fold_rule(retention or KEEP_EVERYTHING) for kind in store.possible_kinds if kind != CUSTOM}
    if CUSTOM in store.possible_kinds:
        rules.add(FoldRule(Keep.LATEST if info.compacts else Keep.HISTORY))
    if len(rules) > 1:
        return SavedRule(history=any(rule.keep is Keep.HISTORY for rule in rules))
    (rule,) = rules
    return SavedRule(rule.keep is Keep.HISTORY, rule.key_time_at, rule.grace, SavedRetention.of(retention))


class ChangelogPlanner:
    def __init__(
        self,
        source: LogSource,
        request: SnapshotRequest,
        previous: Snapshot | None,
        topics: Mapping[str, TopicInfo],
        application_id: str,
    ) -> None:
        self._source, self._request, self._topics = source, request, topics
        self._ends = EndOffsets(source, application_id, Until(), explains_open_transactions=False)
        self._check = SnapshotCheck(previous.manifest, source, topics) if previous and not request.full else None
        stored = request.repository.own_files(DATA) if self._check else []
        self._stored_sizes = {each.stored.name: each.stored.size for each in stored}
        self._read_again: dict[str, list[str]] = defaultdict(list)
        self._warnings: list[str] = []
        self.recreated: set[str] = set()
        self.not_covered: list[NotCovered] = []

    def plan(self, store: StoreLayout) -> ChangelogPlan:
        if not (topic := store.changelog.known):
            return ChangelogPlan(store)
        offsets = self._ends.range_of(store, range(store.partitions.value or 0))
        if not store.partitions.settled:
            raise UndecidedError(
                f"It is not known how many partitions {topic} has, so a snapshot could lack some.",
                f"Give `partitions` for store {store.name} in a --layout file.",
            )
        self._warnings += offsets.warnings
        if uncommitted := sorted(offsets.bounds.keys() - offsets.stops.keys()):
            reason = f"the group has no committed offset in the store's source {listed(uncommitted, 3)}"
            self.not_covered.append(NotCovered(store.name, reason))
        rule, sizes = rule_for(store, self._topics[topic]), self._source.sizes(offsets.stops)
        partitions = [
            self._plan_partition(store, rule, offsets.whole(each), offsets.bounds[each], sizes.get(each))
            for each in offsets.stops
        ]
        return ChangelogPlan(store, rule, tuple(partitions))

    def warnings(self) -> Iterator[str]:
        yield from self._warnings
        for store, reasons in self._read_again.items():
            yield f"The changelog of store {store} is read from its start, not from the last snapshot: {reasons[0]}."

    def _plan_partition(
        self, store: StoreLayout, rule: SavedRule, whole: Span, bounds: Bounds, log_size: int | None
    ) -> PartitionPlan:
        saved = self._earlier(store, rule, whole, bounds) or SavedPartition(whole.partition.partition, whole.start)
        span = Span(whole.partition, saved.offset, max(saved.offset, whole.stop))
        first = first_to_merge(saved.layers, now(), has_new=span.length > 0, merge_all=self._request.merge)
        merged = saved.layers[first:]
        kept = replace(
            saved,
            offset=span.stop,
            layers=saved.layers[:first],
            current_at=self._current_at(span, bounds),
            last_record=last_record(self._source, span) or saved.last_record,
        )
        if saved.layers and span.start == bounds.stable < bounds.end:
            self._warnings += self._hanging_warnings(span.partition, bounds)
        size = None if log_size is None else bounds.share(span, log_size) + sum(each.plain_size for each in merged)
        return PartitionPlan(span, kept, merged, None if first else self._omitted(store, rule, whole), size)

    def _earlier(self, store: StoreLayout, rule: SavedRule, whole: Span, bounds: Bounds) -> SavedPartition | None:
        """What the previous snapshot has of the partition, if the new snapshot can build on that."""
        before = self._check.manifest.store(store.name) if self._check else None
        if not (self._check and before and (saved := before.partition(whole.partition.partition))):
            return None
        found = self._check.of(before, whole.partition, bounds, whole.stop)
        if isinstance(found, RebuildReason) and found.last_good_copy:
            self.recreated.add(store.name)
            return None
        if isinstance(found, RebuildReason):
            reason = found.reason
        elif before.rule != rule:
            reason = "what is known of the store's kind or retention has changed"
        elif lost := self._lost_file(store.name, saved):
            reason = f"the file {lost} of the last snapshot is missing or has the wrong size"
        else:
            return saved
        if saved.layers:
            self._read_again[store.name].append(reason)
        return None

    def _lost_file(self, store: str, saved: SavedPartition) -> str | None:
        files = (each for layer in saved.layers for each in files_of_layer(store, saved.partition, layer).items())
        return next((name for name, file in files if self._stored_sizes.get(name) != file.size), None)

    def _omitted(self, store: StoreLayout, rule: SavedRule, whole: Span) -> Omitted:
        """Where nothing else says when a record expires, it leaves the snapshot once retention has deleted it."""
        keeps_all = store.kind.settled and is_on_disk(store) and not FORMATS[store.kind.value or ""].expires
        follows_log = self._topics[whole.partition.topic].deletes and not (keeps_all or rule.retention)
        # In a global store, a tombstone also deletes the key's record in another partition.
        shares_keys = store.is_global and store.partitions.value != 1
        return Omitted(tombstones=not (rule.history or shares_keys), before_offset=whole.start if follows_log else 0)

    def _current_at(self, span: Span, bounds: Bounds) -> int:
        """A source topic is read only up to the commit. What follows was appended no earlier than it was made."""
        time = self._source.current_at(span.partition)
        unread = next(committed_records(self._source, Span(span.partition, span.stop, bounds.stable)), None)
        return time if unread is None else max(min(time, unread[2]), 0)

    def _hanging_warnings(self, partition: TopicPartition, bounds: Bounds) -> Iterator[str]:
        transaction = self._source.open_transaction(partition)
        if transaction and transaction.started_at and (age := now() - transaction.started_at) > _LONGEST_TRANSACTION:
            yield (
                f"A transaction of {transaction} has been open in {partition} for {show_age(age)}, so snapshots stop "
                f"at offset {bounds.stable} of {bounds.end}. Find it with `kafka-transactions.sh find-hanging`."
            )
