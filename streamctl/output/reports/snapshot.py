"""A new snapshot, the snapshots of a repository, their check, and a prune."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamctl.errors import DamagedError, StreamctlError
from streamctl.model.names import listed
from streamctl.model.units import counted, now, show_size
from streamctl.operations.snapshot.check import RepositoryCheck, SnapshotListing
from streamctl.operations.snapshot.prune import PrunePlan, UnneededFiles
from streamctl.output.report import Age, Report, Row, Size, Table, Time
from streamctl.output.reports.metrics import snapshot_metrics
from streamctl.snapshots.manifest import Layer, Manifest, SavedStore, time_of_id
from streamctl.snapshots.markers import ABANDONED_AFTER
from streamctl.snapshots.repository import Snapshot

if TYPE_CHECKING:
    from streamctl.operations.snapshot.values import SnapshotPlan, SnapshotResult


class NewStoreRow(NamedTuple):
    store: str
    kind: str | None
    changelog: str | None
    partitions: int
    offsets_to_read: int
    layers_to_merge: int
    records_read: int | None
    records: int | None
    layers: int | None
    added: Size | None
    size: Size | None


class NotCoveredRow(NamedTuple):
    store: str
    reason: str


class ChangeRow(NamedTuple):
    store: str
    change: str


class QuestionRow(NamedTuple):
    store: str
    fact: str
    question: str


class SnapshotRow(NamedTuple):
    snapshot: str
    taken_at: Time
    age: Age
    application_id: str
    stores: int
    records: int
    size: Size
    added: Size
    layers: int
    rollback_point: bool
    why_no_rollback: str | None


class SavedStoreRow(NamedTuple):
    store: str
    kind: str | None
    changelog: str | None
    partitions: int
    records: int
    layers: int
    size: Size
    offsets: dict[str, int]


class CheckedRow(NamedTuple):
    snapshot: str
    status: str


class DamageRow(NamedTuple):
    file: str
    problem: str
    snapshots: Sequence[str]


class PruneRow(NamedTuple):
    snapshot: str
    taken_at: Time
    action: str
    reason: str | None


def create_report(plan: "SnapshotPlan", result: "SnapshotResult | None") -> Report:
    """Of a dry run, if there is no result."""
    manifest = result.snapshot.manifest if result else plan.outline
    stores = list(_new_store_rows(plan, result))
    planned, done = ("offsets_to_read", "layers_to_merge"), ("records_read", "records", "layers", "added", "size")
    tables = [
        Table.of("stores", NewStoreRow, stores, for_scripts=("changelog", *(planned if result else done))),
        Table.of("not_covered", NotCoveredRow, map(NotCoveredRow._make, plan.not_covered), "Not in the snapshot:"),
        Table.of("changes", ChangeRow, map(ChangeRow._make, plan.changes.items()), for_scripts=ChangeRow._fields),
        Table.of(
            "questions",
            QuestionRow,
            [QuestionRow(each.store, each.fact, each.text) for each in plan.questions],
            "Open questions, which a restore needs answered:",
            for_scripts=("fact",),
        ),
    ]
    added = sum(each.added or 0 for each in stores)
    facts: Row = {
        "repository": plan.repository.url,
        "application_id": manifest.application_id,
        "snapshot": manifest.id if result else None,
        "previous": plan.previous.id if plan.previous else None,
        "rollback_point": manifest.why_no_rollback is None,
        "why_no_rollback": manifest.why_no_rollback,
        "added": Size(added),
        "dry_run": result is None,
        "seconds": round(result.seconds, 3) if result else 0.0,
    }
    if result is None:
        offsets = counted(sum(each.offsets_to_read for each in stores), "offset")
        closing = [f"Would read {offsets} into a new snapshot in {plan.repository.url}. Nothing was written."]
    else:
        read = counted(sum(result.records.values()), "record")
        closing = [
            f"Saved {result.snapshot}: read {read} and added {show_size(added)} in {result.seconds:.1f} s.",
            f"The snapshot is not a rollback point, because {manifest.why_no_rollback}."
            if manifest.why_no_rollback
            else "The snapshot is a rollback point: the application was stopped while it was taken.",
        ]
    return Report("snapshot create", tables, facts, closing, plan.warnings)


def list_report(listing: SnapshotListing) -> Report:
    rows = [_snapshot_row(each) for each in listing.manifests.values()]
    table = Table.of("snapshots", SnapshotRow, rows, for_scripts=("taken_at", "application_id", "why_no_rollback"))
    owners = f" of application {listed(sorted({row.application_id for row in rows}))}" if rows else ""
    closing = f"{counted(len(rows), 'snapshot')}{owners} in {listing.repository.url}."
    facts: Row = {"repository": listing.repository.url, "unreadable": list(listing.unreadable)}
    failure = next(iter(listing.unreadable.values()), None)
    return Report("snapshot list", [table], facts, [closing], failure=failure, metrics=snapshot_metrics(listing))


def contents_report(snapshot: Snapshot, names: Sequence[str]) -> Report:
    """What inspect-store lists of a snapshot: these stores, or all."""
    rows = [
        SavedStoreRow(
            store.name,
            _kind(store.possible_kinds),
            store.changelog or None,
            len(store.partitions),
            sum(each.records for each in store.partitions),
            _most_layers([store]),
            Size(sum(layer.size for layer in _layers([store]))),
            {f"{store.changelog}-{each.partition}": each.offset for each in store.partitions},
        )
        for store in snapshot.manifest.stores
        if store.name in (names or [store.name])
    ]
    closing = f"{counted(len(rows), 'store')} in {snapshot}. To see a store's rows, add --store NAME."
    facts: Row = {"application_id": snapshot.manifest.application_id, "snapshot": snapshot.id}
    return Report(
        "inspect-store", [Table.of("stores", SavedStoreRow, rows, for_scripts=("offsets",))], facts, [closing]
    )


def check_report(check: RepositoryCheck) -> Report:
    listing, damaged = check.listing, check.damaged_snapshots
    ids = sorted({*listing.manifests, *listing.unreadable})
    rows = [CheckedRow(each, "damaged" if each in damaged else "whole") for each in ids]
    problems = [DamageRow(f"snapshots/{name}.json", each.message, [name]) for name, each in listing.unreadable.items()]
    problems += map(DamageRow._make, check.damaged)
    tables = [
        Table.of("snapshots", CheckedRow, rows),
        Table.of("damaged", DamageRow, problems, "Damaged files:", for_scripts=("snapshots",)),
    ]
    how = "Verified the checksums of" if check.has_read_files else "Checked the names and sizes, but not the bytes, of"
    closing = f"{how} {counted(check.files, 'data file')} ({show_size(check.size)}) in {listing.repository.url}."
    facts: Row = {
        "repository": listing.repository.url,
        "files": check.files,
        "size": Size(check.size),
        "quick": not check.has_read_files,
        "whole": not damaged,
    }
    return Report("snapshot check", tables, facts, [closing], failure=_check_failure(check, len(ids)))


def prune_report(plan: PrunePlan, deleted: UnneededFiles | None) -> Report:
    """Of a preview, if nothing has been deleted."""
    rows = [
        PruneRow(each, Time(time_of_id(each)), "keep" if each in plan.kept else "remove", plan.kept.get(each))
        for each in sorted([*plan.kept, *plan.removed])
    ]
    files, held_back = deleted or plan.unneeded
    size = sum(each.stored.size for each in files)
    what = f"{counted(len(plan.removed), 'snapshot')} and {counted(len(files), 'file')} ({show_size(size)})"
    closing = [f"Removed {what}." if deleted else f"Would remove {what}. Nothing was changed."]
    if held_back:
        closing.append(
            f"Left for now: {counted(len(held_back), 'file')} that a running `snapshot create` may need. A later prune "
            f"removes them once that create has ended, or {ABANDONED_AFTER // 60_000} minutes after it was killed."
        )
    facts: Row = {
        "repository": plan.repository.url,
        "files": len(files),
        "size": Size(size),
        "held_back_files": len(held_back),
        "dry_run": deleted is None,
    }
    table = Table.of("snapshots", PruneRow, rows, for_scripts=("taken_at",))
    return Report("snapshot prune", [table], facts, closing, plan.warnings)


def _new_store_rows(plan: "SnapshotPlan", result: "SnapshotResult | None") -> Iterator[NewStoreRow]:
    for store in (each for each in plan.stores if each.partitions):
        layout = store.layout
        saved = result.snapshot.manifest.store(layout.name) if result else None
        layers = list(_layers([saved])) if saved else []
        yield NewStoreRow(
            store=layout.name,
            kind=_kind(layout.possible_kinds),
            changelog=layout.changelog.known,
            partitions=len(store.partitions),
            offsets_to_read=sum(each.span.length for each in store.partitions),
            layers_to_merge=sum(len(each.merged) for each in store.partitions),
            records_read=result.records.get(layout.name, 0) if result else None,
            records=sum(layer.records for layer in layers) if saved else None,
            layers=_most_layers([saved]) if saved else None,
            added=Size(sum(each.size for each in layers if each.written_by == plan.outline.id)) if saved else None,
            size=Size(sum(layer.size for layer in layers)) if saved else None,
        )


def _snapshot_row(manifest: Manifest) -> SnapshotRow:
    layers = [layer for _, _, layer in manifest.layers()]
    return SnapshotRow(
        snapshot=manifest.id,
        taken_at=Time(manifest.taken_at),
        age=Age(max(now() - manifest.taken_at, 0)),
        application_id=manifest.application_id,
        stores=sum(bool(store.partitions) for store in manifest.stores),
        records=sum(layer.records for layer in layers),
        size=Size(sum(layer.size for layer in layers)),
        added=Size(sum(layer.size for layer in layers if layer.written_by == manifest.id)),
        layers=_most_layers(manifest.stores),
        rollback_point=manifest.why_no_rollback is None,
        why_no_rollback=manifest.why_no_rollback,
    )


def _check_failure(check: RepositoryCheck, total: int) -> StreamctlError | None:
    damaged, url = check.damaged_snapshots, check.listing.repository.url
    if newer := [each for each in check.listing.unreadable.values() if not isinstance(each, DamagedError)]:
        return newer[0]
    if not damaged:
        return None
    remove = f"Remove a damaged snapshot with `streamctl snapshot prune {url} --snapshot {damaged[-1]} --execute`."
    take = f"Take a new snapshot with `streamctl snapshot create --to {url} --full`."
    steps = [remove, take] if damaged[-1] in check.listing.unreadable else [take, remove]  # Create reads a manifest.
    message = f"{len(damaged):,} of {counted(total, 'snapshot')} cannot be restored whole: {listed(damaged, 3)}."
    return DamagedError(message, " ".join(steps))


def _kind(possible: Sequence[str]) -> str | None:
    return possible[0] if len(possible) == 1 else None


def _layers(stores: Sequence[SavedStore]) -> Iterator[Layer]:
    return (layer for store in stores for each in store.partitions for layer in each.layers)


def _most_layers(stores: Sequence[SavedStore]) -> int:
    return max((len(each.layers) for store in stores for each in store.partitions), default=0)
