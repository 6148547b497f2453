"""The plan of a repair, before or after it is carried out."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.model.units import counted
from streamctl.operations.repair.sources import Edits, KeyChange, Logged
from streamctl.operations.repair.values import RepairPlan, RepairResult, Stage, TaskUpdate, Write, noun_for
from streamctl.output.report import Report, Row, Size, Table
from streamctl.output.reports.inspect import Decoding
from streamctl.output.reports.reset_undo import ADD_PROPERTIES, Access
from streamctl.state.staging import backup_path

_TIMES = ("window_start", "session_start", "session_end")


class NewTopicRow(NamedTuple):
    topic: str
    partitions: int
    replication_factor: int | None
    settings: list[str]


class TopicChangeRow(NamedTuple):
    topic: str
    change: str
    partitions: int | None
    settings: list[str]


class RenameRow(NamedTuple):
    what: str
    old: str
    new: str | None
    reason: str | None


class SizeRow(NamedTuple):
    store: str
    partition: int
    records: int
    size: Size
    partitioner: str


class SubjectRow(NamedTuple):
    subject: str
    schema_ids: list[str]


class WriteRow(NamedTuple):
    store: str | None
    topic: str
    partition: int
    method: str
    records: int | None
    read_from: str | None


class OffsetRow(NamedTuple):
    topic: str
    partition: int
    current: int | None
    new: int | None


class LocalRow(NamedTuple):
    task: str
    path: str
    action: str
    stores: list[str]
    reason: str | None
    backup: str | None


class LeftOutRow(NamedTuple):
    store: str
    partition: int | None
    reason: str


def plan_report(plan: RepairPlan, decoding: Decoding | None) -> Report:
    closing = [f"Would {_summary(plan, {}, ('create', 'write', 'move', 'update'))}."]
    if plan.stage is not Stage.PLANNED:
        closing.insert(0, f"An earlier run has begun this {noun_for(plan.command)}, and this run would finish it.")
    elif plan.undo and not plan.is_preview:
        closing.append(f"Would first save what is overwritten in {plan.undo.directory}.")
    return _report(plan, decoding, {}, closing, {"dry_run": True, "undo": []})


def saved_plan_report(plan: RepairPlan, decoding: Decoding | None, path: Path, access: Access) -> Report:
    command = shlex.join(["streamctl", plan.command, *access.flags(), "--plan", str(path), "--execute"])
    lines = [f"Saved the plan. To apply it: {command}", *[ADD_PROPERTIES] * access.has_properties]
    report = plan_report(plan, decoding)
    return replace(report, closing=[*report.closing, *lines])


def result_report(result: RepairResult, decoding: Decoding | None, access: Access) -> Report:
    plan = result.plan
    summary = _summary(plan, result.records, ("created", "wrote", "moved", "updated"))
    closing, commands = [f"{summary[0].upper()}{summary[1:]}."], []
    if plan.undo:
        name, *flags = plan.undo.arguments
        commands = [shlex.join(["streamctl", name, *access.flags(), *flags, "--execute"])]
        closing += [f"To undo the {noun_for(plan.command)}: {commands[0]}", *[ADD_PROPERTIES] * access.has_properties]
    else:
        closing.append("No record was overwritten, so there is nothing to undo.")
    return _report(plan, decoding, result.records, closing, {"dry_run": False, "undo": commands})


def _report(
    plan: RepairPlan, decoding: Decoding | None, written: Mapping[TopicPartition, int], closing: list[str], facts: Row
) -> Report:
    topics = [
        NewTopicRow(each.name, each.partitions, each.replication_factor, [f"{k}={v}" for k, v in each.settings.items()])
        for each in plan.new_topics
    ]
    writes = [_write_row(each, written) for each in plan.writes]
    offsets = [OffsetRow(*each.partition, each.current, each.target) for each in plan.moves]
    renames = [RenameRow(each.what, each.old, each.new or None, each.reason or None) for each in plan.renames]
    sizes = [SizeRow(each.store, each.number, each.records, Size(each.size), each.partitioner) for each in plan.sizes]
    subjects = [SubjectRow(each.name, [str(version.id) for version in each.versions]) for each in plan.subjects]
    tables = [
        Table.of("renames", RenameRow, renames, "New names:", optional=("reason",)),
        Table.of("partitions", SizeRow, sizes, "Each partition afterwards:"),
        Table.of(
            "topic_changes",
            TopicChangeRow,
            _topic_changes(plan),
            "Topics to change:",
            optional=("partitions", "settings"),
        ),
        Table.of("new_topics", NewTopicRow, topics, "Topics to create:", optional=("replication_factor",)),
        Table.of(
            "writes",
            WriteRow,
            writes,
            "Writes:",
            for_scripts=("topic",) * all(e.store for e in writes),
            optional=("read_from",),
        ),
        Table.of("subjects", SubjectRow, subjects, "Schema subjects:"),
        Table.of("offsets", OffsetRow, offsets, "Committed offsets:"),
        Table.of(
            "local",
            LocalRow,
            _local_rows(plan),
            "Local state:",
            for_scripts=("backup",),
            optional=("reason",),
        ),
        Table.of("left_out", LeftOutRow, map(LeftOutRow._make, plan.left_out), "Left out:", optional=("partition",)),
    ]
    facts = {
        "application_id": plan.application_id,
        **facts,
        "changed": not plan.is_empty,
        "backup_dir": plan.undo.directory if plan.undo else None,
        "outdated_stores": plan.outdated_stores,
        "limits": plan.limits,
    }
    closing = ["Nothing needs to change."] if plan.is_empty else [*closing, *_other_disks(plan), *plan.limits]
    return Report(plan.command, [_keys_table(plan, decoding)] if decoding else tables, facts, closing, plan.warnings)


def _topic_changes(plan: RepairPlan) -> Iterator[TopicChangeRow]:
    yield from (TopicChangeRow(topic, "delete", None, []) for topic in plan.removed_topics)
    yield from (TopicChangeRow(topic, "add-partitions", count, []) for topic, count in plan.grown_topics.items())
    for topic, settings in plan.new_settings.items():
        yield TopicChangeRow(topic, "configure", None, [f"{name}={value or ''}" for name, value in settings.items()])


def _local_rows(plan: RepairPlan) -> Iterator[LocalRow]:
    for home, name in plan.tasks_set_aside:
        task = TaskId.parse(name)
        backup = str(backup_path(Path(home), task))
        yield LocalRow(name, str(Path(home, task.directory)), "set-aside", [], None, backup)
    yield from map(_local_row, plan.tasks)


def _write_row(write: Write, written: Mapping[TopicPartition, int]) -> WriteRow:
    records = written.get(write.partition, write.records)
    return WriteRow(write.store, *write.partition, write.method.value, records, getattr(write.source, "path", None))


def _local_row(update: TaskUpdate) -> LocalRow:
    task, home = TaskId.parse(update.task), Path(update.application_dir)
    keeps_rows = bool(update.stores) and all(each.keeps_rows for each in update.stores)
    action = "clear" if update.why_cleared else "set-offsets" if keeps_rows else "rebuild"
    backup = None if keeps_rows else str(backup_path(home, task))
    stores, reason = [each.store for each in update.stores], update.why_cleared
    if update.carried:
        rebuilt = [each.store for each in update.stores if not each.keeps_rows]
        stores = list(dict.fromkeys([*(each.store for each in update.carried), *stores]))
        reason = f"from task {listed(sorted({each.from_task for each in update.carried}))}"
        reason += f", and {listed(rebuilt)} from the changelog" * bool(rebuilt)
        action = "move"
    backup = backup if update.carried is None else None
    return LocalRow(update.task, str(home / task.directory), action, stores, reason, backup)


def _keys_table(plan: RepairPlan, decoding: Decoding) -> Table:
    def row(write: Write, kind: str, change: KeyChange) -> Row:
        old, new = (
            decoding.cells(FORMATS[kind].logged_entries(each.record(change.key))[0], FORMATS[kind])
            for each in (change.old or Logged(None, 0), change.new)
        )
        action = "delete" if change.new.value is None else "put"
        return {
            **new,
            "store": write.store,
            "partition": write.number,
            "action": action,
            "old": old["value"],
            "new": new["value"],
        }

    rows = (
        row(write, write.source.kind, change)
        for write in plan.writes
        if isinstance(write.source, Edits)
        for change in write.source.changes
    )
    columns = ("store", "partition", "key", *_TIMES, "action", "old", "new", "timestamp")
    return Table("keys", columns, rows, for_scripts=("store",), optional=_TIMES, decoded=("key", "old", "new"))


def _other_disks(plan: RepairPlan) -> Iterator[str]:
    if plan.outdated_stores:
        only = "".join(f" --task {task}" for task in plan.outdated_tasks)
        yield (
            f"A disk {'that is not listed above ' * bool(plan.tasks)}cannot catch up on these stores, and may come "
            f"back with wrong rows: {listed(plan.outdated_stores)}. Before any instance starts, run this on every "
            f"{'other ' * bool(plan.application_dirs)}disk, standbys included: streamctl reset --local-only "
            f"--application-id {plan.application_id} --state-dir DIR{only} --missing-ok --execute"
        )
    elif plan.writes and plan.command != "clone":
        yield "Each instance applies the new records as it starts. Until then its disk shows the old rows."


def _summary(plan: RepairPlan, written: Mapping[TopicPartition, int], verbs: tuple[str, str, str, str]) -> str:
    create, write, move, update = verbs
    counts = [written.get(each.partition, each.records) for each in plan.writes]
    records = "" if None in counts else f"{counted(sum(filter(None, counts)), 'record')} "
    partitions = len(plan.writes)
    parts = [f"{create} {counted(len(plan.new_topics), 'topic')}"] * bool(plan.new_topics)
    changed = len({*plan.removed_topics, *plan.grown_topics, *plan.new_settings} - {e.name for e in plan.new_topics})
    parts += [f"{update} {counted(changed, 'topic')}"] * bool(changed)
    parts += [f"{write} {records}to {counted(partitions, 'partition')}"]
    parts += [f"{move} {counted(len(plan.moves), 'offset')}"] * bool(plan.moves)
    parts += [f"{update} {counted(len(plan.tasks), 'local task')}"] * bool(plan.tasks)
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
