"""A restore's plan, and its outcome."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from streamctl.fold.path import is_native, path_in_words
from streamctl.model.names import listed_tasks
from streamctl.model.offsets import OffsetStorage
from streamctl.model.units import counted, show_size
from streamctl.operations.restore.values import RestorePlan, RestoreResult
from streamctl.output.report import (
    Offset,
    Report,
    Row,
    Size,
    Table,
    as_size,
    as_text,
    offsets_by_partition,
    only_offset,
)
from streamctl.stores.install import RestoreAction, StorePlan

_VERSIONS = {
    OffsetStorage.CHECKPOINT: "Kafka 3.0 to 4.2",
    OffsetStorage.STORE: "Kafka 4.3 and later",
    OffsetStorage.PORTABLE: "any Kafka 3.x or 4.x",
}
_MOST_REASONS = 3


class StoreRow(NamedTuple):
    task: str
    store: str
    kind: str
    action: str
    offsets_to_read: int
    log_size: Size | None
    records: int
    offset: Offset | None
    offsets: dict[str, int]
    reason: str | None
    snapshot_records: int | None
    snapshot_size: Size | None


class SkippedRow(NamedTuple):
    store: str
    kind: str | None
    reason: str


class BackupRow(NamedTuple):
    path: str
    size: Size


def plan_report(plan: RestorePlan) -> Report:
    offsets, size = sum(each.length for each in plan.stores), sum(each.size or 0 for each in plan.stores)
    work = f"{counted(offsets, 'offset')} (about {show_size(size)}) into {counted(len(plan.tasks), 'task')}"
    closing = [
        *_shard_lines(plan),
        *_rebuild_lines(plan),
        *_snapshot_lines(plan, "Would take"),
        f"Would read {work}, for {_VERSIONS[plan.offset_storage]}. Nothing was changed.",
    ]
    report = _report(RestoreResult(plan), ("kind", "records", "offset"))
    return replace(report, facts={**report.facts, "dry_run": True}, closing=closing)


def result_report(result: RestoreResult) -> Report:
    plan = result.plan
    noun = "changelog record" if plan.snapshot_id else "record"
    work = f"{counted(sum(result.records.values()), noun)} to {counted(len(result.finished), 'task')}"
    closing = [
        *_shard_lines(plan),
        *_rebuild_lines(plan),
        *_snapshot_lines(plan, "Took"),
        f"Applied {work} in {result.seconds:.1f} s, for {_VERSIONS[plan.offset_storage]}, {path_in_words()}.",
    ]
    if result.backups:
        place, size = next(iter(result.backups)).parent, show_size(sum(result.backups.values()))
        closing.append(f"The replaced state ({size}) is kept in {place}. To keep no backup, pass --purge.")
    return replace(_report(result, ("kind", "offsets_to_read", "log_size")), closing=closing)


def _report(result: RestoreResult, hidden: tuple[str, ...]) -> Report:
    plan = result.plan
    stores = [_store_row(store, result) for store in plan.stores]
    left = [SkippedRow(each.store, each.kind, each.reason) for each in plan.left]
    backups = [BackupRow(str(path), Size(size)) for path, size in result.backups.items()]
    tables = [
        Table.of(
            "stores",
            StoreRow,
            stores,
            for_scripts=(*hidden, "offsets", "reason", "snapshot_size"),
            optional=["snapshot_records"],
        ),
        Table.of("left", SkippedRow, left, "Left to Streams:"),
        Table.of("backups", BackupRow, backups, for_scripts=BackupRow._fields),
    ]
    facts: Row = {
        "application_id": plan.application_id,
        "application_dir": str(plan.application_dir),
        "offsets_in": "store" if plan.offset_storage is OffsetStorage.STORE else "checkpoint",
        "native": is_native(),
        "dry_run": False,
        "seconds": round(result.seconds, 3),
        **_shard_facts(result),
        "snapshot": plan.snapshot_id,
    }
    return Report("restore", tables, facts, warnings=plan.warnings)


def _store_row(store: StorePlan, result: RestoreResult) -> StoreRow:
    return StoreRow(
        task=str(store.task),
        store=store.store,
        kind=store.kind,
        action=store.action.value,
        offsets_to_read=store.length,
        log_size=as_size(store.size),
        records=result.records.get((store.task, store.store), 0),
        offset=only_offset(store.offsets),
        offsets=offsets_by_partition(store.offsets),
        reason=store.reason or None,
        snapshot_records=store.snapshot.records if store.snapshot else None,
        snapshot_size=Size(store.snapshot.size) if store.snapshot else None,
    )


def _shard_facts(result: RestoreResult) -> Row:
    assignment = result.plan.assignment
    return {
        "shard": str(assignment.shard) if assignment else None,
        "shard_tasks": [str(task) for task in assignment.tasks] if assignment else None,
        "shard_dealt": assignment.is_new if assignment else None,
        "process_id": as_text(result.process_id or assignment.process_id) if assignment else None,
    }


def _shard_lines(plan: RestorePlan) -> Iterator[str]:
    if assignment := plan.assignment:
        tasks = listed_tasks(assignment.tasks) if assignment.tasks else "no task"
        if assignment.is_new:
            yield f"Shard {assignment.shard} is assigned {tasks}."
        else:
            yield (
                f"Shard {assignment.shard} keeps what is already in {plan.application_dir}: {tasks}. "
                "No new tasks were assigned."
            )


def _snapshot_lines(plan: RestorePlan, verb: str) -> Iterator[str]:
    if starts := [store.snapshot for store in plan.stores if store.snapshot]:
        records, size = sum(each.records for each in starts), sum(each.size for each in starts)
        yield f"{verb} {counted(records, 'record')} ({show_size(size)}) from snapshot {plan.snapshot_id}."


def _rebuild_lines(plan: RestorePlan) -> Iterator[str]:
    stores = [each for each in plan.stores if each.action is RestoreAction.REBUILD and not each.rebuild_requested]
    for store in stores[:_MOST_REASONS]:
        origin = "the snapshot" if store.snapshot else "its changelog"
        yield f"Store {store.store} of task {store.task} is rebuilt from {origin}: {store.reason}."
    if (more := len(stores) - _MOST_REASONS) > 0:
        yield f"The same goes for {counted(more, 'more store')}. `--output json` gives the reason for each."
