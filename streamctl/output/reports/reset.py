"""A reset's plan, before or after it is carried out."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streamctl.model.units import counted
from streamctl.operations.reset.values import LocalPlan, ResetPlan, ResetResult, Seek
from streamctl.output.report import Report, Row, Size, Table, as_size, as_text
from streamctl.output.reports.reset_undo import ADD_PROPERTIES, Access, undo_of
from streamctl.state.staging import backup_path


class OffsetRow(NamedTuple):
    topic: str
    partition: int
    current: int | None
    new: int
    end: int
    reprocess: int | None
    skip: int | None
    note: str | None


class TopicRow(NamedTuple):
    topic: str
    action: str
    size: Size | None
    reason: str


class SubjectRow(NamedTuple):
    subject: str
    action: str


class LocalRow(NamedTuple):
    task: str
    path: str
    size: Size
    backup: str | None


def plan_report(plan: ResetPlan) -> Report:
    closing = [f"Would {_summary(plan, plan.local, ('move', 'delete', 'clear'))}."]
    if plan.backup_dir:
        closing.append(f"Would first save the changelogs and commits in {plan.backup_dir}, for `streamctl rollback`.")
    if plan.force:
        closing.append("Would first evict any stopped instances that are still members of the group.")
    if plan.deletes_state and not plan.backup_dir:
        closing.append("This cannot be undone: the state cannot be brought back once its topics are deleted.")
        closing.append("To be able to undo the reset with `streamctl rollback`, add `--backup-dir DIR`.")
    report = _report(plan, plan.local, None)
    return replace(report, facts={**report.facts, "dry_run": True}, closing=[*closing, *_other_instances(plan)])


def saved_plan_report(plan: ResetPlan, path: Path, access: Access) -> Report:
    connection = [] if plan.local_only else access.flags()
    command = shlex.join(["streamctl", "reset", *connection, "--plan", str(path), "--execute"])
    lines = [f"Saved the plan. To apply it: {command}"]
    if access.has_properties and not plan.local_only:
        lines.append(ADD_PROPERTIES)
    if plan.delete_subjects and plan.subjects:
        lines.append("If you passed --schema-registry, add it to that command.")
    report = plan_report(plan)
    return replace(report, closing=[*report.closing, *lines])


def result_report(result: ResetResult, access: Access) -> Report:
    plan, back = result.plan, undo_of(result, access)
    summary = _summary(plan, result.cleared, ("moved", "deleted", "cleared"))
    closing = [f"{summary[0].upper()}{summary[1:]}.", *back.lines, *_other_instances(plan)]
    report = _report(plan, result.cleared, result.saved_offsets)
    facts = {**report.facts, "undo": back.commands}
    return replace(report, facts=facts, closing=closing, warnings=[*plan.warnings, *result.warnings])


def _report(plan: ResetPlan, local: Sequence[LocalPlan], saved_offsets: Path | None) -> Report:
    topics = [TopicRow(each.topic, each.action.value, as_size(each.size), each.reason) for each in plan.topics]
    subjects = [SubjectRow(name, "delete" if plan.delete_subjects else "keep") for name in plan.subjects]
    tables = [
        Table.of("offsets", OffsetRow, map(_offset_row, plan.seeks), "Input offsets:", optional=("skip", "note")),
        Table.of("topics", TopicRow, topics, "Topics with the application's prefix:"),
        Table.of("subjects", SubjectRow, subjects, "Subjects of the deleted topics (--delete-subjects deletes them):"),
        Table.of("local", LocalRow, _local_rows(local, plan.purge), "Local state:", for_scripts=("backup",)),
    ]
    facts: Row = {
        "application_id": plan.application_id,
        "dry_run": False,
        "delete_group": plan.delete_group,
        "saved_offsets": as_text(saved_offsets),
        "backup_dir": as_text(plan.backup_dir),
        "unread_input": [str(each) for each in plan.unread],
        "irreversible": plan.deletes_state or (plan.purge and any(each.tasks for each in local)),
        "undo": [],
    }
    return Report("reset", tables, facts, warnings=plan.warnings)


def _other_instances(plan: ResetPlan) -> list[str]:
    """Where only offsets move, the state is meant to stay."""
    if plan.offsets_only:
        return []
    if plan.local or plan.local_only:
        advice = "Other instances keep their local state. To clear that state too, run on each instance:"
    else:
        advice = "No local state is cleared here. Before any instance starts, run on each instance:"
    only = "".join(f" --task {task}" for task in plan.only_tasks)
    command = f"streamctl reset --local-only --application-id {plan.application_id} --state-dir DIR{only} --execute"
    return [f"{advice} {command}"]


def _offset_row(seek: Seek) -> OffsetRow:
    """The counts are of offsets, which on a compacted or transactional topic are more than its records."""
    back = None if seek.current is None else seek.current - seek.target
    reprocess, skip = (None, None) if back is None else (max(back, 0), max(-back, 0))
    return OffsetRow(*seek.partition, seek.current, seek.target, seek.end, reprocess, skip, seek.note or None)


def _local_rows(local: Sequence[LocalPlan], purge: bool) -> Iterator[LocalRow]:
    for plan in local:
        for each in plan.tasks:
            backup = None if purge else str(backup_path(plan.application_dir, each.task))
            path = str(plan.application_dir / each.task.directory)
            yield LocalRow(str(each.task), path, Size(each.size), backup)


def _summary(plan: ResetPlan, local: Sequence[LocalPlan], verbs: tuple[str, str, str]) -> str:
    move, delete, clear = verbs
    cleared = f"{clear} {counted(sum(len(each.tasks) for each in local), 'task')}"
    if plan.local_only:
        return cleared + (f", because token {plan.once} has been used before" if plan.once and not plan.local else "")
    deleted = [counted(len(plan.topics_to_delete), "topic")]
    deleted += [counted(len(plan.subjects), "subject")] if plan.delete_subjects else []
    deleted += ["the group"] if plan.delete_group else []
    return f"{move} {counted(len(plan.seeks), 'offset')}, {delete} {' with '.join(deleted)} and {cleared}"
