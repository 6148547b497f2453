"""Works out what each store is to be compared with."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from streamctl.application.saved import SavedState
from streamctl.errors import StaleError
from streamctl.log.scan import committed_records
from streamctl.model.names import changelog_topic
from streamctl.model.offsets import UNKNOWN_OFFSET, next_to_read
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo, TopicPartition
from streamctl.operations.verify.comparable import (
    NotComparedError,
    expiry_of,
    format_of,
    offsets_of,
    possible_causes,
    require_comparable,
    require_readable,
    unchecked,
)
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.scope import is_held, stores_of
from streamctl.operations.verify.values import StoreCheck, StoreVerdict
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask


@dataclass(frozen=True)
class Changelogs:
    """What the cluster or the log directory says of the stores' changelogs. It is asked once, for all of them."""

    source: LogSource
    topics: Mapping[str, int]
    cluster_id: str | None
    described: Mapping[str, TopicInfo]
    bounds: Mapping[TopicPartition, Bounds]
    """Of the partitions that exist, and can be read here."""

    @classmethod
    def read(cls, source: LogSource, stores: Collection[LocalStore]) -> Self:
        topics, wanted = source.topics(), {each for store in stores for each in store.partitions()}
        present = [each for each in wanted if each.partition < topics.get(each.topic, 0) and source.holds(each)]
        described = source.describe({topic for topic, _ in present})
        return cls(source, topics, source.cluster_id(), described, source.bounds(present))

    def bounds_of(self, store: LocalStore) -> dict[TopicPartition, Bounds]:
        """Raises NotComparedError unless the store's changelog is all there, and is the one that it was built from."""
        topic, partitions = store.topic or "", store.partitions()
        absent = [each for each in partitions if each not in self.bounds]
        if absent or not partitions:
            raise unchecked(
                f"The store's changelog {absent[0] if absent else topic} is not in {self.source.name}. "
                "If the topic was deleted by mistake, `streamctl republish` rebuilds it from the disk."
            )
        if reason := health.why_from_another_log(store, self.cluster_id, topic, self.described[topic]):
            raise unchecked(f"The store was not built from this changelog: {reason}.")
        return {each: self.bounds[each] for each in partitions}

    def require_unchanged(self) -> None:
        ids = self.source.topic_ids(self.described)
        if changed := sorted(topic for topic, info in self.described.items() if ids[topic] != info.id):
            raise StaleError(
                f"Topic {changed[0]} was deleted or recreated while it was being read.", "Run `streamctl verify` again."
            )


class Planned(NamedTuple):
    check: StoreCheck
    """The result, if there is no comparison to make."""
    comparison: Comparison | None = None
    is_reversed: bool = False
    """The store is the comparison's baseline, as it is behind the other copy."""
    causes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planner:
    state: SavedState
    other: SavedState | None
    logs: Changelogs | None

    def plan(self, task: LocalTask, store: LocalStore) -> Planned:
        check = StoreCheck(task.id, store.name, StoreVerdict.UNCHECKED, store.layout.kind.known, offsets_of(store))
        try:
            require_comparable(store, task, self.state)
            if self.other:
                return self._against_copy(check, store, _other_copy(store, self._other_tasks.get(task.id), self.other))
            return self._against_changelog(check, store)
        except NotComparedError as error:
            return Planned(replace(check, verdict=error.verdict, notes=(str(error),)))

    @cached_property
    def _other_tasks(self) -> dict[TaskId, LocalTask]:
        return {task.id: task for task in self.other.tasks} if self.other else {}

    def _against_changelog(self, check: StoreCheck, store: LocalStore) -> Planned:
        assert self.logs
        bounds = self.logs.bounds_of(store)
        positions = self._positions(check.task, store, bounds, "The store")
        comparison = self._comparison([store], positions, bounds)
        return Planned(replace(check, kind=comparison.kind), comparison, causes=tuple(possible_causes(store)))

    def _against_copy(self, check: StoreCheck, store: LocalStore, other_copy: LocalStore) -> Planned:
        bounds = self.logs.bounds_of(store) | self.logs.bounds_of(other_copy) if self.logs else {}
        ours, theirs = (
            self._positions(check.task, each, bounds, subject)
            for each, subject in ((store, "The store"), (other_copy, "The other copy"))
        )
        if not ours:
            raise unchecked(f"Neither copy of the store has a saved offset in {store.topic}.")
        if ours != theirs and self.logs is None:
            at = next(partition for partition in ours if ours[partition] != theirs[partition])
            raise unchecked(
                f"The store resumes at offset {ours[at]} of {at}, but the other copy at {theirs[at]}. "
                "Run again with --bootstrap-server or --from-log-dir, so that the records in between can be read."
            )
        is_reversed = sum(ours.values()) < sum(theirs.values())
        (behind, low), (ahead, high) = [(store, ours), (other_copy, theirs)][:: 1 if is_reversed else -1]
        comparison = replace(
            self._comparison([ahead, behind], high, bounds),
            baseline=behind.directory.databases,
            changes=tuple(Span(each, low[each], high[each]) for each in low if low[each] < high[each]),
        )
        causes = [*possible_causes(store), *(f"In the other copy: {each}" for each in possible_causes(other_copy))]
        return Planned(replace(check, kind=comparison.kind), comparison, is_reversed, tuple(causes))

    def _comparison(
        self, copies: list[LocalStore], positions: Mapping[TopicPartition, int], bounds: Mapping[TopicPartition, Bounds]
    ) -> Comparison:
        """Compares the first of `copies` with its changelog."""
        store, store_formats = copies[0], [format_of(each, self.state) for each in copies]
        store_format = max(store_formats, key=lambda each: len(each.envelopes))
        if any(
            each.shape != store_format.shape or not set(each.envelopes) <= set(store_format.envelopes)
            for each in store_formats
        ):
            raise unchecked(
                f"One copy is a {store_formats[0].kind} store, and the other a {store_formats[1].kind} store."
            )
        applied = tuple(Span(each, start, positions[each]) for each, (start, _, _) in bounds.items())
        return Comparison(
            store_format.kind,
            expiry_of(store_format, copies, self.state),
            store.directory.databases,
            baseline=None,
            changes=applied,
            applied=applied,
            pending=tuple(Span(each, positions[each], stable) for each, (_, stable, _) in bounds.items()),
            is_input=store.topic != changelog_topic(self.state.layout.application_id, store.name),
            may_have_skipped=any(each.keeps_offsets and not each.note for each in copies),
        )

    def _positions(
        self, task: TaskId, store: LocalStore, bounds: Mapping[TopicPartition, Bounds], subject: str
    ) -> dict[TopicPartition, int]:
        """The next offset to read in each partition."""
        saved, positions = offsets_of(store), {}
        if not saved and store.samples:
            raise unchecked(
                f"{subject} has rows but no saved offset, so it is not known which changelog records it should hold."
            )
        if not saved and self._has_values(bounds):
            raise unchecked(
                f"{subject} has neither rows nor an offset, though its changelog has records. "
                "Streams will restore the store at its next start. To do that now, run `streamctl restore`."
            )
        for partition in store.partitions():
            offset, limits = saved.get(partition, UNKNOWN_OFFSET), bounds.get(partition)
            positions[partition] = limits.start if limits and offset == UNKNOWN_OFFSET else next_to_read(task, offset)
            if limits and (problem := _why_outside_log(positions[partition], limits)):
                raise unchecked(f"{subject} resumes at offset {positions[partition]} of {partition}, {problem}.")
        return positions

    def _has_values(self, bounds: Mapping[TopicPartition, Bounds]) -> bool:
        spans = [Span(each, start, stable) for each, (start, stable, _) in bounds.items()]
        records = (record for span in spans if self.logs for record in committed_records(self.logs.source, span))
        return any(value is not None for _, value, _, _, _ in records)


def _why_outside_log(position: int, bounds: Bounds) -> str | None:
    if position > bounds.end:
        return (
            f"beyond the log's end at {bounds.end}. "
            "Either the topic was recreated, or this is another cluster or an older copy of the log. "
            "If the disk has what the changelog has lost, `streamctl republish` writes it back"
        )
    if position > bounds.stable:
        return f"but a transaction is still open at offset {bounds.stable}. Run again when the transaction has ended"
    return f"but the log now starts at {bounds.start}" if position < bounds.start else None


def _other_copy(store: LocalStore, task: LocalTask | None, other: SavedState) -> LocalStore:
    if task is None or not is_held(task):
        raise unchecked("The other copy does not have this task. Use --task to name the tasks that both copies have.")
    other_copy = next((each for each in stores_of(task, other) if each.name == store.name), None)
    if other_copy is None or not (other_copy.directory.path.exists() or offsets_of(other_copy)):
        raise unchecked("The other copy has this task, but not this store.")
    require_readable(other_copy)
    return replace(other_copy.task, known_stores={store.name: store.layout}).stores[store.name]
