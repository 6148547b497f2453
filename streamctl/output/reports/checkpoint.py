"""Saved offsets, and their migration."""

from collections.abc import Iterator, Mapping

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.model.topics import TopicPartition
from streamctl.model.units import counted, show_size
from streamctl.operations.checkpoint.show import SavedOffset, SavedOffsets
from streamctl.operations.checkpoint.values import MigrationPlan, StoreMigration, TaskMigration
from streamctl.output.report import Report, Row, Size, Table, offset_cells

_SHOWN = ("task", "store", "topic", "partition", "offset", "saved_in", "line", "status", "log_start", "log_end", "lag")
_DETAILS = ("position", "other_copies", "note")
_MIGRATED = ("task", "store", "action", "offset", "offsets", "rewrite_size", "note")


def offsets_report(saved: SavedOffsets) -> Report:
    rows = saved.offsets
    hidden = ["topic", "line", *_DETAILS]
    hidden += [] if any(each.task.is_global for each in rows) else ["partition"]
    hidden += [] if any(each.bounds for each in rows) else ["log_start", "log_end", "lag"]
    positions: list[Row] = [
        {"task": str(task), "store": store, "topic": topic, "partition": number, "offset": offset}
        for (task, store), position in {(each.task, each.store): each.position for each in rows}.items()
        for (topic, number), offset in position.items()
    ]
    tables = [
        Table("offsets", (*_SHOWN, *_DETAILS), map(_offset_row, rows), for_scripts=hidden, optional=("status",)),
        Table("positions", ("task", "store", "topic", "partition", "offset"), positions, "Input positions:"),
    ]
    failure = None
    if saved.damage:
        causes = "\n".join(map(str, saved.damage))
        failure = (
            DamagedError(causes, "streamctl doctor says what Streams will do about it.")
            if any(isinstance(each, DamagedError) for each in saved.damage)
            else UnsupportedError(causes, saved.damage[0].hint)
        )
    facts = {"application_id": saved.application_id}
    return Report("checkpoint show", tables, facts, list(_remarks(saved)), saved.warnings, failure)


def migration_report(plan: MigrationPlan, *, is_done: bool) -> Report:
    rows = [_migration_row(task, store) for task in plan.tasks for store in task.stores]
    table = Table("stores", _MIGRATED, rows, for_scripts=("offsets",), optional=("rewrite_size", "note"))
    tasks, target = counted(len(plan.changing), "task"), f"Kafka {plan.version}"
    if not plan.changing:
        closing = f"The state already fits {target}."
    elif is_done:
        closing = f"Migrated {tasks} for {target}."
    else:
        closing = f"Would migrate {tasks} for {target}, in {show_size(plan.space_needed)} of free space."
    facts: Row = {
        "application_id": plan.application_id,
        "kafka_version": str(plan.version),
        "dry_run": not is_done,
        "changed_tasks": [str(task.task) for task in plan.changing],
        "space_needed": plan.space_needed,
    }
    return Report("checkpoint migrate", [table], facts, [closing], plan.warnings)


def _offset_row(row: SavedOffset) -> Row:
    believed, bounds = row.believed, row.bounds
    return {
        "task": str(row.task),
        "store": row.store,
        **(row.partition._asdict() if row.partition else {}),
        "offset": believed.offset if believed else None,
        "saved_in": believed and ("store" if believed.line is None else believed.path.name),
        "line": believed.line if believed else None,
        "status": {True: "open", False: "closed", None: None}[row.is_open],
        **({"log_start": bounds.start, "log_end": bounds.end, "lag": row.lag} if bounds else {}),
        "position": _by_name(row.position),
        "other_copies": {each.path.name: each.offset for each in row.others},
        "note": row.note or None,
    }


def _remarks(saved: SavedOffsets) -> Iterator[str]:
    for row in saved.offsets:
        subject = f"{row.task} {row.store}" if row.store else str(row.task)
        if row.note:
            yield f"{subject}: {row.note}."
        if row.others and row.believed:
            others = "; ".join(f"{each.offset} ({each})" for each in row.others)
            yield f"{subject}: Streams will use {row.believed.offset} ({row.believed}), not {others}."
        elif row.others and not row.note.startswith(str(row.others[0].offset)):
            yield f"{subject}: Streams will not use {row.others[0].offset} ({row.others[0]})."


def _migration_row(task: TaskMigration, store: StoreMigration) -> Row:
    changes = store.changes or (task.checkpoint is not None and bool(store.offsets))
    return {
        "task": str(task.task),
        "store": store.store,
        "action": "rewrite" if store.rewrite_size else "migrate" if changes else "none",
        **offset_cells(store.offsets),
        "rewrite_size": Size(store.rewrite_size),
        "note": store.note or None,
    }


def _by_name(offsets: Mapping[TopicPartition, int]) -> dict[str, int]:
    return {str(partition): at for partition, at in offsets.items()}
