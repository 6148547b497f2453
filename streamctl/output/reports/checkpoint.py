"""Saved offsets, and their migration."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.offsets import is_valid_offset
from streamctl.model.units import counted, show_size
from streamctl.operations.checkpoint.show import SavedOffset, SavedOffsets
from streamctl.operations.checkpoint.values import MigrationPlan, StoreMigration, TaskMigration
from streamctl.output.report import Offset, Report, Row, Size, Table, offsets_by_partition, only_offset
from streamctl.output.reports.metrics import offset_metrics


class OffsetRow(NamedTuple):
    task: str
    store: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    saved_in: str | None
    line: int | None
    status: str | None
    log_start: int | None
    log_end: int | None
    lag: int | None
    position: Mapping[str, int]
    other_copies: Mapping[str, int]
    note: str | None


class PositionRow(NamedTuple):
    task: str
    store: str | None
    topic: str
    partition: int
    offset: int


class MigrationRow(NamedTuple):
    task: str
    store: str
    action: str
    offset: Offset | None
    offsets: Mapping[str, int]
    rewrite_size: Size
    note: str | None


def offsets_report(saved: SavedOffsets) -> Report:
    rows = saved.offsets
    hidden = ["topic", "line", "position", "other_copies", "note"]
    hidden += [] if any(each.task.is_global for each in rows) else ["partition"]
    hidden += [] if any(each.bounds for each in rows) else ["log_start", "log_end", "lag"]
    positions = [
        PositionRow(str(task), store, topic, number, offset)
        for (task, store), position in {(each.task, each.store): each.position for each in rows}.items()
        for (topic, number), offset in position.items()
    ]
    tables = [
        Table.of("offsets", OffsetRow, map(_offset_row, rows), for_scripts=hidden, optional=("status",)),
        Table.of("positions", PositionRow, positions, "Input positions:"),
    ]
    failure = None
    if saved.damage:
        causes = "\n".join(map(str, saved.damage))
        failure = (
            DamagedError(causes, "To see what Streams will do at the next start, run `streamctl doctor`.")
            if any(isinstance(each, DamagedError) for each in saved.damage)
            else UnsupportedError(causes, saved.damage[0].hint)
        )
    facts = {"application_id": saved.application_id}
    return Report(
        "checkpoint show", tables, facts, list(_remarks(saved)), saved.warnings, failure, offset_metrics(saved)
    )


def migration_report(plan: MigrationPlan, *, is_done: bool) -> Report:
    rows = [_migration_row(task, store) for task in plan.tasks for store in task.stores]
    table = Table.of("stores", MigrationRow, rows, for_scripts=("offsets",), optional=("rewrite_size", "note"))
    tasks, target = counted(len(plan.changing), "task"), f"Kafka {plan.version}"
    if not plan.changing:
        closing = f"The state already fits {target}."
    elif is_done:
        closing = f"Migrated {tasks} for {target}."
    else:
        closing = f"Would migrate {tasks} for {target}. That needs {show_size(plan.space_needed)} of free space."
    facts: Row = {
        "application_id": plan.application_id,
        "kafka_version": str(plan.version),
        "dry_run": not is_done,
        "changed_tasks": [str(task.task) for task in plan.changing],
        "space_needed": plan.space_needed,
    }
    return Report("checkpoint migrate", [table], facts, [closing], plan.warnings)


def _offset_row(row: SavedOffset) -> OffsetRow:
    used, bounds = row.believed, row.bounds
    return OffsetRow(
        task=str(row.task),
        store=row.store,
        topic=row.partition.topic if row.partition else None,
        partition=row.partition.partition if row.partition else None,
        offset=used.offset if used else None,
        saved_in=("store" if used.line is None else used.path.name) if used else None,
        line=used.line if used else None,
        status={True: "open", False: "closed", None: None}[row.is_open],
        log_start=bounds.start if bounds else None,
        log_end=bounds.end if bounds else None,
        lag=row.lag,
        position=offsets_by_partition(row.position),
        other_copies={each.path.name: each.offset for each in row.others},
        note=row.note or None,
    )


def _remarks(saved: SavedOffsets) -> Iterator[str]:
    for row in saved.offsets:
        subject = f"{row.task} {row.store}" if row.store else str(row.task)
        if row.note:
            yield f"{subject}: {row.note}."
        if row.others and row.believed:
            others = "; ".join(f"{each.offset} ({each})" for each in row.others)
            yield f"{subject}: Streams will use {row.believed.offset} ({row.believed}), not {others}."
        # A store's invalid offset is already named in the note.
        elif row.others and (row.store is None or is_valid_offset(row.others[0].offset)):
            yield f"{subject}: Streams will not use {row.others[0].offset} ({row.others[0]})."


def _migration_row(task: TaskMigration, store: StoreMigration) -> MigrationRow:
    changes = store.changes or (task.checkpoint is not None and bool(store.offsets))
    return MigrationRow(
        task=str(task.task),
        store=store.store,
        action="rewrite" if store.rewrite_size else "migrate" if changes else "none",
        offset=only_offset(store.offsets),
        offsets=offsets_by_partition(store.offsets),
        rewrite_size=Size(store.rewrite_size),
        note=store.note or None,
    )
