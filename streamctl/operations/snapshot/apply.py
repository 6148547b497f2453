"""Takes a snapshot. Workers write the data files, and this process writes the manifest, last of all."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from streamctl.errors import StaleError, UndecidedError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext, Watcher
from streamctl.fold.packed import pack, pack_records
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.folding import Omitted
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import LogSource, Record, Span
from streamctl.operations.snapshot.rollback_point import why_no_longer
from streamctl.operations.snapshot.values import ChangelogPlan, PartitionPlan, SnapshotPlan, SnapshotResult, StoreChange
from streamctl.snapshots.layers import StoreLayers, write_layer
from streamctl.snapshots.manifest import Manifest, SavedPartition, SavedRule, SavedStore, Unprocessed
from streamctl.snapshots.markers import Marker, marked
from streamctl.snapshots.repository import DATA, Repository, Snapshot, files_of, manifest_name
from streamctl.snapshots.source import saved_layout
from streamctl.state.files import scratch_directory
from streamctl.stores.snapshot_rows import SnapshotStart
from streamctl.workers.pool import run_jobs

_AGAIN = "Run the command again."


def apply_snapshot(
    source: LogSource,
    plan: SnapshotPlan,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> SnapshotResult:
    """More than one job starts processes, so the calling script needs an `if __name__ == "__main__"` guard."""
    started, repository = time.monotonic(), plan.repository
    work = [_job(plan, store, each) for store in plan.stores for each in store.partitions if each.writes]
    partitions = [each for store in plan.stores for each in store.partitions]
    needs = {layer.written_by for each in partitions for layer in (*each.kept.layers, *each.merged)}
    with marked(repository, plan.outline.id, needs) as marker:
        ids = repository.ids()
        if plan.outline.id in ids:
            raise StaleError(f"This plan has already been saved as snapshot {plan.outline.id}.", "Make a new plan.")
        if needs and plan.previous and plan.previous.id not in ids:
            raise StaleError(f"Snapshot {plan.previous.id}, which the new one builds on, has just been pruned.", _AGAIN)
        with (
            scratch_directory(plan.scratch_dir) as scratch,
            closing(run_jobs(work, JobContext(source, scratch, memory), jobs, on_progress)) as ended,
        ):
            written = [each for _, each in ended]
        manifest = replace(plan.outline, stores=tuple(_saved_stores(plan, written)))
        manifest = _with_rollback_point(source, plan, manifest)
        _require_same_topics(source, manifest)
        _publish(repository, manifest, marker)
    records: Counter[str] = Counter()
    for each in written:
        records[each.store] += each.records
    return SnapshotResult(plan, Snapshot(repository, manifest), records, time.monotonic() - started)


class _Written(NamedTuple):
    store: str
    saved: SavedPartition
    records: int
    """How many were read from the changelog."""


@dataclass(frozen=True)
class _LayerJob:
    """Writes the new layer of one partition."""

    snapshot_id: str
    plan: PartitionPlan
    start: SnapshotStart
    """The layers that are merged into the new one."""
    kind: str | None
    """Set where records are dropped by the time in their keys, which must then be keys of this kind."""

    @property
    def length(self) -> int:
        return self.plan.span.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> _Written:
        kept, store, rule = self.plan.kept, self.start.layers.store, self.start.rule
        try:
            with self.start.fold_with([self.plan.span], job_context, Watcher(report, self._check)) as folded:
                blocks = pack(folded.blocks, rule.fold_rule, self._omitted(rule, folded.stream_time))
                layer = write_layer(self.start.layers.repository, self.snapshot_id, store, kept.partition, blocks)
        except MalformedError as error:
            raise UndecidedError(
                f"{self.plan.span.partition} does not fit store {store} as a {self.kind} store: {error}.",
                "If the store has changed, run the command again with --like, or with its `kind` in a --layout file.",
            ) from error
        layers = (*kept.layers, layer) if layer.records else kept.layers
        return _Written(store, replace(kept, layers=layers, stream_time=folded.stream_time), folded.records)

    def _omitted(self, rule: SavedRule, stream_time: int) -> Omitted:
        omitted = self.plan.omitted
        return Omitted() if omitted is None else omitted._replace(before_time=rule.expired_before(stream_time))

    def _check(self, record: Record) -> None:
        if self.kind:
            FORMATS[self.kind].check_record(record)


def _job(plan: SnapshotPlan, store: ChangelogPlan, partition: PartitionPlan) -> _LayerJob:
    merged = [(partition.kept.partition, layer) for layer in partition.merged]
    layers = StoreLayers(plan.repository, plan.previous.id if plan.previous else "", store.layout.name, merged)
    start = SnapshotStart(layers, store.rule, partition.kept.stream_time)
    return _LayerJob(plan.outline.id, partition, start, store.layout.kind.value if store.rule.key_time_at else None)


def _saved_stores(plan: SnapshotPlan, written: Sequence[_Written]) -> Iterator[SavedStore]:
    new = {(each.store, each.saved.partition): each.saved for each in written}
    recreated_at = {each.name: each.recreated_at for each in plan.previous.manifest.stores} if plan.previous else {}
    recreated_at |= {
        name: plan.outline.taken_at for name, each in plan.changes.items() if each is StoreChange.RECREATED
    }
    for store in plan.stores:
        partitions = tuple(new.get((store.layout.name, each.kept.partition), each.kept) for each in store.partitions)
        yield replace(
            saved_layout(store.layout),
            rule=store.rule,
            recreated_at=recreated_at.get(store.layout.name, 0),
            partitions=partitions,
        )


def _with_rollback_point(source: LogSource, plan: SnapshotPlan, manifest: Manifest) -> Manifest:
    unprocessed: tuple[Unprocessed, ...] = ()
    try:
        unprocessed = tuple(_save_unprocessed(source, plan, span) for span in plan.unprocessed)
    except StaleError:  # Streams has purged the records, if the application has started.
        if not why_no_longer(source, manifest, plan.ends):
            raise
    reason = why_no_longer(source, manifest, plan.ends)
    return replace(manifest, why_no_rollback=reason, unprocessed=() if reason else unprocessed)


def _save_unprocessed(source: LogSource, plan: SnapshotPlan, span: Span) -> Unprocessed:
    committed = (batch for batch, status in scan(source, span) if status is BatchStatus.COMMITTED)
    blocks = (pack_records(records) for batch in committed if (records := batch.all_records(span.start, span.stop)))
    return Unprocessed(*span.partition, write_layer(plan.repository, plan.outline.id, *span.partition, blocks))


def _require_same_topics(source: LogSource, manifest: Manifest) -> None:
    read = {store.changelog for store in manifest.stores if store.changelog}
    for topic, found in source.topic_ids(read).items():
        if manifest.topics[topic].id not in (None, found):
            raise StaleError(f"Topic {topic} was deleted while it was being read. No snapshot was saved.", _AGAIN)


def _publish(repository: Repository, manifest: Manifest, marker: Marker) -> None:
    stored = {each.stored.name: each.stored.size for each in repository.own_files(DATA)}
    for name, file in files_of(manifest).items():
        if stored.get(name) != file.size:
            message = f"The file {repository.url}/{name} was deleted or changed just now. No snapshot was saved."
            raise StaleError(message, _AGAIN)
    marker.require_held()
    repository.write_manifest(manifest)
    try:
        marker.require_held()
    except StaleError:
        repository.storage.delete([manifest_name(manifest.id)])
        raise
