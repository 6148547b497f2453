"""Works out what each store is to be compared with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from streamctl.application import trust
from streamctl.application.saved import SavedState, SavedStore, SavedTask
from streamctl.model.names import changelog_topic
from streamctl.model.offsets import UNKNOWN_OFFSET, next_to_read
from streamctl.model.task import TaskId
from streamctl.model.topics import Bounds, LogSource, Span, TopicPartition
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.copies import (
    NotComparedError,
    expiry_of,
    form_of,
    offsets_of,
    possible_causes,
    require_comparable,
    stores_of,
    unchecked,
)
from streamctl.operations.verify.values import StoreCheck, Verdict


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
    source: LogSource | None
    topics: Mapping[str, int]

    def plan(self, task: SavedTask, store: SavedStore) -> Planned:
        check = StoreCheck(task.id, store.name, Verdict.UNCHECKED, store.layout.kind.known, offsets_of(store))
        try:
            require_comparable(store, task, self.state)
            if self.other:
                return self._pair(check, store, _twin(store, task.id, self.other))
            return self._alone(check, store)
        except NotComparedError as error:
            return Planned(replace(check, verdict=error.verdict, notes=(str(error),)))

    def _alone(self, check: StoreCheck, store: SavedStore) -> Planned:
        bounds = self._bounds(store)
        positions = self._positions(check.task, store, bounds, "It")
        comparison = self._comparison([store], positions, bounds)
        check = replace(check, kind=comparison.kind)
        if not check.offsets:
            check = replace(check, notes=("It has neither rows nor an offset, so Streams will restore it.",))
        return Planned(check, comparison, causes=tuple(possible_causes(store)))

    def _pair(self, check: StoreCheck, store: SavedStore, twin: SavedStore) -> Planned:
        bounds = self._bounds(store) if self.source else {}
        ours, theirs = (
            self._positions(check.task, each, bounds, subject)
            for each, subject in ((store, "It"), (twin, "The other copy"))
        )
        if not ours:
            raise unchecked(f"Neither copy has an offset in {store.topic}.")
        if ours != theirs and self.source is None:
            at = next(partition for partition in ours if ours[partition] != theirs[partition])
            raise unchecked(
                f"It goes on from offset {ours[at]} of {at}, and the other copy from {theirs[at]}. "
                "With --bootstrap-server or --from-log-dir, the records between are allowed for."
            )
        is_reversed = sum(ours.values()) < sum(theirs.values())
        (behind, low), (ahead, high) = [(store, ours), (twin, theirs)][:: 1 if is_reversed else -1]
        comparison = replace(
            self._comparison([ahead, behind], high, bounds),
            baseline=behind.copy.directory.databases,
            changes=tuple(Span(each, low[each], high[each]) for each in low if low[each] < high[each]),
        )
        causes = [*possible_causes(store), *(f"The other copy: {each}" for each in possible_causes(twin))]
        return Planned(replace(check, kind=comparison.kind), comparison, is_reversed, tuple(causes))

    def _comparison(
        self, copies: list[SavedStore], positions: Mapping[TopicPartition, int], bounds: Mapping[TopicPartition, Bounds]
    ) -> Comparison:
        """Of the first of `copies` with its changelog."""
        store, forms = copies[0], [form_of(each, self.state) for each in copies]
        form = max(forms, key=lambda each: len(each.envelopes))
        if any(each.shape != form.shape or not set(each.envelopes) <= set(form.envelopes) for each in forms):
            raise unchecked(f"One copy is a {forms[0].kind} store, and the other a {forms[1].kind} store.")
        applied = tuple(Span(each, start, positions[each]) for each, (start, _, _) in bounds.items())
        return Comparison(
            form.kind,
            expiry_of(form, copies, self.state),
            store.copy.directory.databases,
            baseline=None,
            changes=applied,
            applied=applied,
            pending=tuple(Span(each, positions[each], stable) for each, (_, stable, _) in bounds.items()),
            is_input=store.topic != changelog_topic(self.state.layout.application_id, store.name),
            may_have_skipped=any(each.copy.keeps_offsets and not each.task.note(each.name) for each in copies),
        )

    def _bounds(self, store: SavedStore) -> Mapping[TopicPartition, Bounds]:
        source, topic, partitions = self.source, store.topic or "", store.partitions()
        assert source
        absent = [each for each in partitions if each.partition >= self.topics.get(topic, 0) or not source.holds(each)]
        if absent or not partitions:
            raise unchecked(f"Its changelog {absent[0] if absent else topic} is not in {source.name}.")
        if store.task.note(store.name):
            info = source.describe([topic])[topic]
            if reason := trust.why_from_another_log(store.task, store.name, source.cluster_id(), topic, info):
                raise unchecked(f"This is not its log: {reason}.")
        return source.bounds(partitions)

    def _positions(
        self, task: TaskId, store: SavedStore, bounds: Mapping[TopicPartition, Bounds], subject: str
    ) -> dict[TopicPartition, int]:
        """The next offset to read in each partition."""
        saved, positions = offsets_of(store), {}
        if not saved and store.copy.samples:
            raise unchecked(f"{subject} has rows but no saved offset, so no point in the changelog to compare with.")
        for partition in store.partitions():
            offset, limits = saved.get(partition, UNKNOWN_OFFSET), bounds.get(partition)
            positions[partition] = limits.start if limits and offset == UNKNOWN_OFFSET else next_to_read(task, offset)
            if limits and (problem := _why_out_of_reach(positions[partition], limits)):
                raise unchecked(f"{subject} goes on from offset {positions[partition]} of {partition}, {problem}.")
        return positions


def _why_out_of_reach(position: int, bounds: Bounds) -> str | None:
    if position > bounds.end:
        return f"beyond the log's end at {bounds.end}. The topic was made anew, or this is another or an older log"
    if position > bounds.stable:
        return f"but a transaction is still open at {bounds.stable}"
    return f"but the log now starts at {bounds.start}" if position < bounds.start else None


def _twin(store: SavedStore, task_id: TaskId, other: SavedState) -> SavedStore:
    task = next((each for each in other.tasks if each.id == task_id), None)
    if task is None:
        raise NotComparedError(Verdict.SKIPPED, "The other copy does not have this task.")
    twin = next((each for each in stores_of(task, other) if each.name == store.name), None)
    if twin is None:
        raise unchecked("The other copy has this task, but not this store.")
    if damage := twin.copy.damage or twin.task.checkpoint_damage:
        raise NotComparedError(Verdict.DAMAGED, damage.message)
    return replace(twin, layout=store.layout)
