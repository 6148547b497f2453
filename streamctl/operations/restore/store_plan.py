"""What is to happen to one store of one task: build, rebuild, catch up or nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from streamctl.application.questions import rests_on_assumption
from streamctl.errors import UndecidedError, UnsupportedError
from streamctl.model.offsets import OffsetStorage, offset_to_save
from streamctl.model.task import TaskId
from streamctl.model.topics import Span, TopicPartition
from streamctl.operations.restore.from_snapshot import SnapshotUse
from streamctl.operations.restore.values import RestoreRequest
from streamctl.stores.install import RestoreAction, StorePlan
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.resumption import RebuildReason, RestoreContext, RestoreTarget, check_resumption, resume_positions
from streamctl.stores.snapshot_rows import SnapshotStart

_EMPTY_SEGMENTED_KIND = "window"
"""It has only the default family, so a store of any segmented kind can open its empty segment."""


class _Choice(NamedTuple):
    action: RestoreAction
    spans: tuple[Span, ...]
    """What is to be read."""
    reason: str = ""
    unconfirmed: bool = False
    snapshot: SnapshotStart | None = None


@dataclass(frozen=True)
class StorePlanner:
    request: RestoreRequest
    context: RestoreContext
    existing: Mapping[TaskId, LocalTask]
    sizes: Mapping[TopicPartition, int]
    """The bytes of each changelog partition, where they are known."""
    levels: Mapping[str, int | None]
    """RocksDB's `num_levels`, by store."""
    snapshot: SnapshotUse | None = None

    def plan(self, target: RestoreTarget) -> StorePlan:
        task, layout, context = target.task, target.layout, self.context
        existing = self.existing[task].stores.get(layout.name) if task in self.existing else None
        action, spans, reason, unconfirmed, start = self._with_snapshot(self._choose_action(existing, target), target)
        note = existing.current_note if existing and action in (RestoreAction.CATCH_UP, RestoreAction.NONE) else None
        return StorePlan(
            task=task,
            store=layout.name,
            kind=target.store_format.kind if target.store_format else _EMPTY_SEGMENTED_KIND,
            action=action,
            reason=reason,
            spans=spans,
            offsets={span.partition: offset_to_save(task, span.stop) for span in spans},
            size=self._size_of(spans, target),
            retention=layout.retention.known,
            stream_time=note.stream_time if note else None,
            topic_id=context.topics[target.topic].id,
            current_at=0 if self.request.until else min(context.source.current_at(span.partition) for span in spans),
            assumed=rests_on_assumption(layout),
            unconfirmed=unconfirmed,
            levels=self.levels[layout.name],
            rebuild_requested=self.request.rebuild and action is RestoreAction.REBUILD,
            snapshot=start,
        )

    def _with_snapshot(self, choice: _Choice, target: RestoreTarget) -> _Choice:
        is_built = choice.action in (RestoreAction.BUILD, RestoreAction.REBUILD)
        if self.snapshot and is_built and (found := self.snapshot.start_of(target)):
            start, spans, unconfirmed = found
            return choice._replace(spans=spans, unconfirmed=unconfirmed, snapshot=start)
        return choice

    def _choose_action(self, existing: LocalStore | None, target: RestoreTarget) -> _Choice:
        whole = tuple(Span(each, bounds.start, target.stops[each]) for each, bounds in target.bounds.items())
        if existing is None:
            return _Choice(RestoreAction.BUILD, whole)
        if self.request.rebuild:
            return _Choice(RestoreAction.REBUILD, whole, "--rebuild was given")
        if isinstance(existing.damage, UnsupportedError):
            raise UnsupportedError(existing.damage.message, "To rebuild the store from its changelog, pass --rebuild.")
        outdated = self.snapshot.why_replaced(existing, target) if self.snapshot else None
        found = outdated or check_resumption(existing, target, self.context)
        if isinstance(found, RebuildReason):
            return self._rebuild(existing, whole, found)
        if existing.has_more_levels_than(self.levels[existing.name]):
            reason = RebuildReason("the store has more RocksDB levels than the application allows")
            return self._rebuild(existing, whole, reason)
        positions = resume_positions(existing, target)
        # A store can be ahead of the stop: at-least-once applies records that are not committed yet.
        spans = tuple(Span(each, positions[each], max(stop, positions[each])) for each, _, stop in whole)
        if self.snapshot and not existing.samples and spans == whole and any(span.length for span in spans):
            return _Choice(RestoreAction.BUILD, whole)  # As where the application was started once on an empty disk.
        is_current = not any(span.length for span in spans) and self._has_offsets_in_place(existing, target)
        action = RestoreAction.NONE if is_current else RestoreAction.CATCH_UP
        return _Choice(action, spans, unconfirmed=found.unconfirmed)

    def _rebuild(self, store: LocalStore, whole: tuple[Span, ...], why: RebuildReason) -> _Choice:
        if why.last_good_copy and not self.request.allow_rebuild:
            raise UndecidedError(
                f"Store {store.name} of task {store.task.id} may be the last good copy of its data: {why.reason}.",
                "Check that this is the right cluster. To replace the store with what the changelog has now, "
                "pass --allow-rebuild.",
            )
        if not (store.samples or store.damage or store.unlisted_files or store.directory.is_foreign):
            return _Choice(RestoreAction.BUILD, whole)  # Nothing is lost, so the task's backup need not be replaced.
        return _Choice(RestoreAction.REBUILD, whole, why.reason)

    def _has_offsets_in_place(self, store: LocalStore, target: RestoreTarget) -> bool:
        """Whether its offsets are already saved as this restore would save them."""
        storage = self.context.offset_storage
        if storage is not OffsetStorage.STORE:
            return storage is OffsetStorage.CHECKPOINT or bool(store.directory.databases)
        return not store.is_open and set(target.bounds) <= set(store.offsets) - set(store.task.checkpoint)

    def _size_of(self, spans: tuple[Span, ...], target: RestoreTarget) -> int | None:
        if any(span.partition not in self.sizes for span in spans):
            return None
        return sum(target.bounds[span.partition].share(span, self.sizes[span.partition]) for span in spans)
