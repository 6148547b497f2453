"""A reset's plan, before or after it is carried out."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from streamctl.model.units import counted
from streamctl.operations.reset.values import LocalPlan, ResetPlan, ResetResult, Seek
from streamctl.output.report import Report, Row, Size, Table, as_size, as_text
from streamctl.output.reports.reset_undo import Access, undo_of
from streamctl.state.staging import backup_path

_OFFSET_COLUMNS = ("topic", "partition", "current", "new", "end", "reprocess", "skip", "note")
_OTHERS = "Other instances keep their local state until it is cleared too: run reset --local-only on each."
_EVERY = "No local state is cleared here. Before any instance starts, run reset --local-only on each."


def plan_report(plan: ResetPlan, saved_as: Path | None = None) -> Report:
    closing = [f"Would {_summary(plan, plan.local, ('move', 'delete', 'clear'))}."]
    if plan.backup_dir:
        closing.append(f"Would first save the changelogs in {plan.backup_dir}.")
    if plan.force:
        closing.append("Would first evict any members that linger in the group.")
    if plan.deletes_state:
        closing.append("This cannot be undone: the state cannot be brought back once its topics are deleted.")
    if saved_as:
        closing.append(f"Saved the plan. To apply it: streamctl reset --plan {shlex.quote(str(saved_as))} --execute")
    report = _report(plan, plan.local, None)
    return replace(report, facts={**report.facts, "dry_run": True}, closing=[*closing, *_others(plan)])


def result_report(result: ResetResult, access: Access) -> Report:
    plan, back = result.plan, undo_of(result, access)
    summary = _summary(plan, result.cleared, ("moved", "deleted", "cleared"))
    closing = [f"{summary[0].upper()}{summary[1:]}.", *back.lines, *_others(plan)]
    report = _report(plan, result.cleared, result.saved_offsets)
    facts = {**report.facts, "undo": back.commands}
    return replace(report, facts=facts, closing=closing, warnings=[*plan.warnings, *result.warnings])


def _report(plan: ResetPlan, local: Sequence[LocalPlan], saved_offsets: Path | None) -> Report:
    topics: list[Row] = [
        {"topic": each.topic, "action": each.action.value, "size": as_size(each.size), "reason": each.reason}
        for each in plan.topics
    ]
    subjects = [{"subject": name, "action": "delete" if plan.delete_subjects else "keep"} for name in plan.subjects]
    tables = [
        Table("offsets", _OFFSET_COLUMNS, map(_seek_row, plan.seeks), "Input offsets:", optional=("skip", "note")),
        Table("topics", ("topic", "action", "size", "reason"), topics, "Topics with the application's prefix:"),
        Table("subjects", ("subject", "action"), subjects, "Subjects of the deleted topics (--delete-subjects):"),
        Table("local", ("task", "path", "size", "backup"), _local_rows(local, plan.purge), "Local state:", ("backup",)),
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


def _others(plan: ResetPlan) -> list[str]:
    """Where only offsets move, the state is meant to stay."""
    if plan.offsets_only:
        return []
    return [_OTHERS if plan.local or plan.local_only else _EVERY]


def _seek_row(seek: Seek) -> Row:
    """The counts are of offsets, which on a compacted or transactional topic are more than its records."""
    back = None if seek.current is None else seek.current - seek.target
    counts = {"reprocess": None, "skip": None} if back is None else {"reprocess": max(back, 0), "skip": max(-back, 0)}
    offsets = {"current": seek.current, "new": seek.target, "end": seek.end}
    return {**seek.partition._asdict(), **offsets, **counts, "note": seek.note or None}


def _local_rows(local: Sequence[LocalPlan], purge: bool) -> Iterator[Row]:
    for plan in local:
        for each in plan.tasks:
            backup = None if purge else str(backup_path(plan.application_dir, each.task))
            path = str(plan.application_dir / each.task.directory)
            yield {"task": str(each.task), "path": path, "size": Size(each.size), "backup": backup}


def _summary(plan: ResetPlan, local: Sequence[LocalPlan], verbs: tuple[str, str, str]) -> str:
    move, delete, clear = verbs
    cleared = f"{clear} {counted(sum(len(each.tasks) for each in local), 'task')}"
    if plan.local_only:
        return cleared + (f", as token {plan.once} has been used" if plan.once and not plan.local else "")
    deleted = [counted(len(plan.topics_to_delete), "topic")]
    deleted += [counted(len(plan.subjects), "subject")] if plan.delete_subjects else []
    deleted += ["the group"] if plan.delete_group else []
    return f"{move} {counted(len(plan.seeks), 'offset')}, {delete} {' with '.join(deleted)} and {cleared}"
