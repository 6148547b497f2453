"""A restore's plan, and its outcome."""

from collections.abc import Iterator
from dataclasses import replace

from streamctl.fold.path import is_native, path_in_words
from streamctl.model.names import listed_tasks
from streamctl.model.offsets import OffsetStorage
from streamctl.model.units import counted, show_size
from streamctl.operations.restore.values import RestoreAction, RestorePlan, RestoreResult, StorePlan
from streamctl.output.report import Report, Row, Size, Table, as_size, as_text, offset_cells

_HOMES = {
    OffsetStorage.CHECKPOINT: "Kafka 3.0 to 4.2",
    OffsetStorage.STORE: "Kafka 4.3 and later",
    OffsetStorage.PORTABLE: "any Kafka 3.x or 4.x",
}
_TOLD = 3
_COLUMNS = (
    "task",
    "store",
    "kind",
    "action",
    "offsets_to_read",
    "log_size",
    "records",
    "offset",
    "offsets",
    "reason",
)


def plan_report(plan: RestorePlan) -> Report:
    offsets, size = sum(each.length for each in plan.stores), sum(each.size or 0 for each in plan.stores)
    work = f"{counted(offsets, 'offset')} (about {show_size(size)}) into {counted(len(plan.tasks), 'task')}"
    closing = [*_share(plan), *_rebuilds(plan), f"Would read {work}, for {_HOMES[plan.home]}. Nothing was changed."]
    report = _report(RestoreResult(plan), ("kind", "records", "offset"))
    return replace(report, facts={**report.facts, "dry_run": True}, closing=closing)


def result_report(result: RestoreResult) -> Report:
    plan = result.plan
    work = f"{counted(sum(result.records.values()), 'record')} to {counted(len(result.finished), 'task')}"
    closing = [
        *_share(plan),
        *_rebuilds(plan),
        f"Applied {work} in {result.seconds:.1f} s, for {_HOMES[plan.home]}, {path_in_words()}.",
    ]
    if result.backups:
        place, size = next(iter(result.backups)).parent, show_size(sum(result.backups.values()))
        closing.append(f"The replaced state ({size}) is kept in {place}. --purge keeps none.")
    return replace(_report(result, ("kind", "offsets_to_read", "log_size")), closing=closing)


def _report(result: RestoreResult, hidden: tuple[str, ...]) -> Report:
    plan = result.plan
    stores = [_store_row(store, result) for store in plan.stores]
    left = [vars(store) for store in plan.left]
    backups: list[Row] = [{"path": str(path), "size": Size(size)} for path, size in result.backups.items()]
    tables = [
        Table("stores", _COLUMNS, stores, for_scripts=(*hidden, "offsets", "reason")),
        Table("left", ("store", "kind", "reason"), left, "Left to Streams:"),
        Table("backups", ("path", "size"), backups, for_scripts=("path", "size")),
    ]
    facts: Row = {
        "application_id": plan.application_id,
        "application_dir": str(plan.application_dir),
        "offsets_in": "store" if plan.home is OffsetStorage.STORE else "checkpoint",
        "native": is_native(),
        "dry_run": False,
        "seconds": round(result.seconds, 3),
        **_share_facts(result),
    }
    return Report("restore", tables, facts, warnings=plan.warnings)


def _store_row(store: StorePlan, result: RestoreResult) -> Row:
    return {
        "task": str(store.task),
        "store": store.store,
        "kind": store.kind,
        "action": store.action.value,
        "offsets_to_read": store.length,
        "log_size": as_size(store.size),
        "records": result.records.get((store.task, store.store), 0),
        **offset_cells(store.offsets),
        "reason": store.reason or None,
    }


def _share_facts(result: RestoreResult) -> Row:
    share = result.plan.share
    return {
        "shard": str(share.shard) if share else None,
        "shard_tasks": [str(task) for task in share.tasks] if share else None,
        "shard_dealt": share.is_dealt if share else None,
        "process_id": as_text(result.process_id or share.process_id) if share else None,
    }


def _share(plan: RestorePlan) -> Iterator[str]:
    if share := plan.share:
        tasks = listed_tasks(share.tasks) if share.tasks else "no task"
        if share.is_dealt:
            yield f"Shard {share.shard} is dealt {tasks}."
        else:
            yield f"Shard {share.shard} is dealt nothing new, as its directory already holds {tasks}."


def _rebuilds(plan: RestorePlan) -> Iterator[str]:
    stores = [each for each in plan.stores if each.action is RestoreAction.REBUILD and not each.reason.startswith("--")]
    for store in stores[:_TOLD]:
        yield f"Store {store.store} of task {store.task} starts over: {store.reason}."
    if len(stores) > _TOLD:
        yield f"And {len(stores) - _TOLD} more, whose reasons --output json lists."
