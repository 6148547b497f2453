"""Applies the rule of placement to an application's stores. Verify and doctor both go by its answers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from streamctl.application.placement.rule import judge_placement
from streamctl.application.placement.samples import logged_keys, record_keys
from streamctl.application.placement.values import KeySample, Placement, PlacementResult
from streamctl.application.saved import SavedStore, SavedTask
from streamctl.application.topology import Topology
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.topics import LogSource, Span, TopicPartition

_LOWEST, _HIGHEST = 4, 2
"""The changelog partitions that are sampled. Every growth leaves keys behind in the lowest."""
_FIRST_LOOK, _SECOND_LOOK = 1_000, 250_000
"""Records that are read from the start of each."""


@dataclass(frozen=True)
class PlacementExaminer:
    application_id: str
    topology: Topology | None
    tasks: Sequence[SavedTask]
    source: LogSource | None
    topics: Mapping[str, int]

    def partitions_on_disk(self, store: StoreLayout) -> set[int]:
        return {partition for partition, _ in self._copies(store)}

    def sample_state(self, store: StoreLayout, oldest_segments: Mapping[int, int] | None = None) -> KeySample:
        """From the first and last rows of each database, which have been read already."""
        sample = KeySample()
        for partition, copy in self._copies(store):
            oldest = (oldest_segments or {}).get(partition, 0)
            rows = [row for row, times in copy.copy.samples if times.first >= oldest]
            if form := copy.form:
                sample.add(partition, record_keys(form, (form.as_written(row.key, row.value)[0] for row in rows)))
        return sample

    def judge(self, store: StoreLayout, sample: KeySample) -> PlacementResult:
        count = max([store.partitions.value or 1, *(partition + 1 for partition, _ in sample.keys)])
        result = judge_placement(sample, count, may_be_more=not store.partitions.settled)
        return self._allow_for_inputs(store, result) if result.is_suspect else result

    def judge_with_changelog(
        self, store: StoreLayout, sample: KeySample, *, without: Collection[int] = ()
    ) -> tuple[PlacementResult, KeySample]:
        """With keys from the changelog beside those of `sample`, but from none of the partitions in `without`."""
        spans = self._spans(store, without)
        wider = self._widen(store, sample, spans, _FIRST_LOOK)
        result = self.judge(store, wider)
        if result.is_suspect and any(span.length > _FIRST_LOOK for span in spans):
            wider = self._widen(store, sample, spans, _SECOND_LOOK)  # The strays may have been deleted since.
            result = self.judge(store, wider)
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
        wider, form = KeySample(set(sample.keys)), FORMATS.get(store.kind.value or "", FORMATS["key-value"])
        for span in spans:
            assert self.source
            wider.add(span.partition.partition, logged_keys(self.source, span, form, store.retention.value, depth))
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
        return {topic for _, copy in self._copies(store) for topic, _ in copy.copy.position}

    def _possible_inputs(self, store: StoreLayout) -> set[str]:
        """All that the application reads, less those that a store of another sub-topology has seen."""
        own = store.subtopology.known
        others = [each for task in self.tasks for each in task.stores if own not in (None, task.id.subtopology)]
        return self._committed_topics - {topic for each in others for topic, _ in each.copy.position}

    @cached_property
    def _committed_topics(self) -> set[str]:
        return {topic for topic, _ in self.source.commits(self.application_id)} if self.source else set()

    def _copies(self, store: StoreLayout) -> Iterator[tuple[int, SavedStore]]:
        for task in self.tasks:
            yield from ((task.id.partition, each) for each in task.stores if each.name == store.name)
