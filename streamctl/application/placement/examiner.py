"""Samples a store's keys from disk and from its changelog, and decides their placement, for verify and doctor."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from streamctl.application.placement.likelihood import decide_placement
from streamctl.application.placement.values import KeySample, Placement, PlacementResult
from streamctl.application.topology import Topology
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.segmented import Segmented
from streamctl.log.scan import committed_records
from streamctl.model.layout import StoreLayout
from streamctl.model.retention import Retention
from streamctl.model.topics import LogSource, Span, TopicPartition
from streamctl.stores.local import LocalStore, LocalTask

_LOWEST, _HIGHEST = 4, 2
"""The changelog partitions that are sampled. Every growth leaves keys behind in the lowest."""
_FIRST_DEPTH, _SECOND_DEPTH = 1_000, 250_000
"""Records read from the start of each of those partitions: at first, and again if keys look misplaced."""

_KEYS_AT_EACH_END = 500


@dataclass(frozen=True)
class PlacementExaminer:
    application_id: str
    topology: Topology | None
    tasks: Sequence[LocalTask]
    source: LogSource | None
    topics: Mapping[str, int]

    def partitions_on_disk(self, store: StoreLayout) -> set[int]:
        return {partition for partition, _ in self._copies(store)}

    def sample_state(self, store: StoreLayout, oldest_segments: Mapping[int, int] | None = None) -> KeySample:
        """Keys of the first and last rows of each database, which have been read already."""
        sample = KeySample()
        for partition, copy in self._copies(store):
            oldest = (oldest_segments or {}).get(partition, 0)
            rows = [row for row, times in copy.samples if times.first >= oldest]
            if store_format := copy.store_format:
                sample.add(
                    partition,
                    record_keys(store_format, (store_format.as_written(row.key, row.value)[0] for row in rows)),
                )
        return sample

    def decide(self, store: StoreLayout, sample: KeySample) -> PlacementResult:
        count = max([store.partitions.value or 1, *(partition + 1 for partition, _ in sample.keys)])
        result = decide_placement(sample, count, may_be_more=not store.partitions.settled)
        return self._allow_for_inputs(store, result) if result.is_suspect else result

    def decide_with_changelog(
        self, store: StoreLayout, sample: KeySample, *, without: Collection[int] = ()
    ) -> tuple[PlacementResult, KeySample]:
        """Adds keys from the changelog to `sample` first, but none from the partitions in `without`."""
        spans = self._spans(store, without)
        wider = self._widen(store, sample, spans, _FIRST_DEPTH)
        result = self.decide(store, wider)
        if result.is_suspect and any(span.length > _FIRST_DEPTH for span in spans):
            wider = self._widen(store, sample, spans, _SECOND_DEPTH)  # The misplaced keys may have been deleted since.
            result = self.decide(store, wider)
        return result, wider

    def _spans(self, store: StoreLayout, without: Collection[int]) -> list[Span]:
        topic, source = store.changelog.value or "", self.source
        if source is None:
            return []
        every = [TopicPartition(topic, number) for number in range(self.topics.get(topic, 0)) if number not in without]
        held = [each for each in every if source.holds(each)]
        chosen = {*held[:_LOWEST], *held[-_HIGHEST:]}
        return [Span(each, start, stable) for each, (start, stable, _) in source.bounds(chosen).items()]

    def _widen(self, store: StoreLayout, sample: KeySample, spans: list[Span], depth: int) -> KeySample:
        wider, store_format = KeySample(set(sample.keys)), FORMATS.get(store.kind.value or "", FORMATS["key-value"])
        for span in spans:
            assert self.source
            wider.add(
                span.partition.partition, logged_keys(self.source, span, store_format, store.retention.value, depth)
            )
        return wider

    def _allow_for_inputs(self, store: StoreLayout, result: PlacementResult) -> PlacementResult:
        """A changelog has as many partitions as the largest input of its sub-topology. The store's may have fewer."""
        inputs = self._inputs(store)
        counts = {self.topics.get(topic) for topic in inputs or self._possible_inputs(store)}
        if not counts.issuperset(result.earlier_counts):
            return result
        if inputs and self.source and self.source.lists_everything:
            return PlacementResult(Placement.BY_KEY, result.count)
        return replace(result, placement=Placement.UNDECIDED, routing=None, may_be_of_an_input=True)

    def _inputs(self, store: StoreLayout) -> set[str]:
        """The topics whose records reach the store. Empty if neither the topology nor its position names them."""
        topology, prefix = self.topology, f"{self.application_id}-"
        described = frozenset[str]().union(*topology.users_of(store.name).values()) if topology else ()
        if described:
            return {prefix + name if prefix + name in self.topics else name for name in described}
        return {topic for _, copy in self._copies(store) for topic, _ in copy.position}

    def _possible_inputs(self, store: StoreLayout) -> set[str]:
        """All that the application reads, less those that a store of another sub-topology has seen."""
        own = store.subtopology.known
        others = [each for task in self.tasks for each in task.current_stores if own not in (None, task.id.subtopology)]
        return self._committed_topics - {topic for each in others for topic, _ in each.position}

    @cached_property
    def _committed_topics(self) -> set[str]:
        return {topic for topic, _ in self.source.commits(self.application_id)} if self.source else set()

    def _copies(self, store: StoreLayout) -> Iterator[tuple[int, LocalStore]]:
        for task in self.tasks:
            yield from ((task.id.partition, each) for each in task.current_stores if each.name == store.name)


def record_keys(store_format: StoreFormat, row_keys: Iterable[bytes]) -> Iterator[bytes]:
    """The input record's key for each row. Malformed rows are left out, as are index rows, which may be stale."""
    for key in row_keys:
        try:
            if store_format.indexed_key(key) is None:
                yield store_format.record_key(key)
        except MalformedError:
            continue


def logged_keys(
    source: LogSource, span: Span, store_format: StoreFormat, retention: Retention | None, depth: int
) -> Iterator[bytes]:
    """The record keys at both ends of a changelog partition, less those that are deleted or have expired.

    Keys that no longer get records gather at the start. `depth` records are read from there, for their tombstones.
    """
    live: set[bytes] = set()
    position = _follow(source, span, live, _KEYS_AT_EACH_END, depth)
    end = span._replace(start=max(position, span.stop - _KEYS_AT_EACH_END))
    _follow(source, end, live, 2 * _KEYS_AT_EACH_END, end.length)
    for key in _unexpired(live, store_format, retention):
        with suppress(MalformedError):
            yield store_format.logged_entries((key, None, 0, None, 0))[0].key


def _follow(source: LogSource, span: Span, live: set[bytes], most_keys: int, depth: int) -> int:
    """Applies up to `depth` records to `live`, and returns the next offset to read."""
    for read, (key, value, _, _, offset) in enumerate(committed_records(source, span)):
        if read == depth:
            return offset
        if value is None:
            live.discard(key)
        elif len(live) < most_keys:
            live.add(key)
    return span.stop


def _unexpired(keys: set[bytes], store_format: StoreFormat, retention: Retention | None) -> Iterable[bytes]:
    """A changelog keeps windows for at least a day longer than its store does."""
    if retention is None or not isinstance(store_format, Segmented):
        return keys
    times = {key: store_format.time_of(key) for key in keys if len(key) >= store_format.tail_size}
    oldest = store_format.oldest_visible(retention, max(times.values(), default=0))
    return [key for key, time in times.items() if time >= oldest]
