"""Which stores of a restore start from the snapshot, and why the others cannot."""

from collections import defaultdict
from collections.abc import Iterator

from streamctl.errors import UndecidedError
from streamctl.model.layout import Layout
from streamctl.model.names import listed
from streamctl.model.offsets import next_to_read
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.topics import Span
from streamctl.model.units import now, show_age
from streamctl.snapshots.repository import Snapshot
from streamctl.snapshots.source import SnapshotLog
from streamctl.stores import health
from streamctl.stores.local import LocalStore
from streamctl.stores.resumption import RebuildReason, RestoreContext, RestoreTarget, Resumable
from streamctl.stores.snapshot_check import SnapshotCheck, why_too_little_kept
from streamctl.stores.snapshot_rows import SnapshotStart


class SnapshotUse:
    def __init__(self, snapshot: Snapshot, context: RestoreContext, *, allow_rebuild: bool) -> None:
        self._snapshot, self._context, self._allow_rebuild = snapshot, context, allow_rebuild
        self._check = SnapshotCheck(snapshot.manifest, context.source, context.topics)
        self._unused: dict[str, list[tuple[RestoreTarget, str]]] = defaultdict(list)
        self.has_cluster = not isinstance(context.source, SnapshotLog)
        """Or log directories."""

    def start_of(self, target: RestoreTarget) -> tuple[SnapshotStart, tuple[Span, ...], bool] | None:
        """The layers, the offsets that follow them, and whether nothing shows that both are of one topic.

        None if the store is to be built from its changelog alone.
        """
        store = self._snapshot.manifest.store(target.layout.name)
        if store is None:
            self._go_without(target, RebuildReason("the snapshot does not have the store"))
            return None
        found = [self._check.of(store, each, at, target.stops[each]) for each, at in target.bounds.items()]
        reasons = [each for each in found if isinstance(each, RebuildReason)]
        retention = target.layout.retention.known or KEEP_EVERYTHING
        if target.store_format and (reason := why_too_little_kept(store.rule, target.store_format, retention)):
            reasons.append(RebuildReason(reason))
        if reasons:
            self._go_without(target, max(reasons, key=lambda each: each.last_good_copy))
            return None
        saved = {each: held for each in target.bounds if (held := store.partition(each.partition))}
        spans = tuple(Span(each, held.offset, max(held.offset, target.stops[each])) for each, held in saved.items())
        is_unconfirmed = self.has_cluster and Resumable(unconfirmed=True) in found
        return SnapshotStart.of(self._snapshot, store, list(saved.values())), spans, is_unconfirmed

    def why_replaced(self, store: LocalStore, target: RestoreTarget) -> RebuildReason | None:
        """With no changelog to read, a store on disk is kept only if it is at the snapshot's very offsets."""
        if self.has_cluster:
            return None
        saved, info = store.applied_offsets(target.topic), self._context.topics[target.topic]
        ahead = [next_to_read(target.task, saved[each]) - stop for each, stop in target.stops.items() if each in saved]
        is_other = health.why_from_another_log(store, self._context.cluster_id, target.topic, info)
        if is_other or max(ahead, default=0) > 0:
            raise UndecidedError(
                f"Store {store.name} of task {store.task.id} is newer than {self._snapshot}, or is of another topic.",
                "To catch the store up from its changelog, add --bootstrap-server. To replace the store with the "
                "snapshot's, add --rebuild.",
            )
        return RebuildReason("the store is older than the snapshot") if any(ahead) else None

    def warnings(self, layout: Layout) -> Iterator[str]:
        """Once every store has been planned."""
        current = {store.name for store in layout.stores}
        if lost := [
            each.name for each in self._snapshot.manifest.stores if each.partitions and each.name not in current
        ]:
            yield (
                f"These stores of snapshot {self._snapshot.id} are not restored, because the application no longer has "
                f"them or their changelogs are gone: {listed(lost)}. The snapshots may be the last copy of their data."
            )
        for store, unused in self._unused.items():
            tasks = listed([target.task for target, _ in unused], 4)
            yield (
                f"Snapshot {self._snapshot.id} is not used for store {store} (tasks: {tasks}), which is built from "
                f"its whole changelog instead: {unused[0][1]}."
            )
        if not self.has_cluster:
            yield self._unchecked_warning()

    def _go_without(self, target: RestoreTarget, why: RebuildReason) -> None:
        subject = f"store {target.layout.name} of task {target.task}"
        if not self.has_cluster:
            raise UndecidedError(
                f"Cannot build {subject} from {self._snapshot}: {why.reason}.",
                "To build the store from its changelog, add --bootstrap-server.",
            )
        if why.last_good_copy and not self._allow_rebuild:
            raise UndecidedError(
                f"Snapshot {self._snapshot.id} does not belong to today's changelog of {subject}: {why.reason}. "
                "The snapshot may be the last good copy of that data.",
                "Check that this is the right cluster. To build the store from what the changelog has now, pass "
                "--allow-rebuild. To read the snapshot's data, run `streamctl inspect-store --from-snapshot`.",
            )
        if any(bounds.stable for bounds in target.bounds.values()) or why.last_good_copy:  # Else it never had a record.
            self._unused[target.layout.name].append((target, why.reason))

    def _unchecked_warning(self) -> str:
        age = now() - self._snapshot.manifest.taken_at
        warning = (
            f"No cluster was given, so the stores are as snapshot {self._snapshot.id} has them, from {show_age(age)} "
            "ago. Streams will replay what follows, and cannot tell if a changelog has been created again since."
        )
        kept_for = {name: info.tombstone_retention for name, info in self._context.topics.items() if info.compacts}
        if exceeded := sorted(name for name, limit in kept_for.items() if limit is not None and age > limit):
            warning += (
                f" The snapshot is older than the delete.retention.ms of {listed(exceeded, 3)}, so Streams may miss "
                "tombstones and keep deleted keys."
            )
        return f"{warning} Before you start the application, run this command again with --bootstrap-server."
