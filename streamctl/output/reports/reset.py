"""A reset's plan, before or after it is carried out."""

from streamctl.model.units import counted
from streamctl.operations.reset.values import LocalTask, ResetPlan, Seek
from streamctl.output.report import Report, Row, Size, Table, as_size, as_text


def reset_report(plan: ResetPlan, *, executed: bool) -> Report:
    topics: list[Row] = [
        {"topic": each.topic, "action": each.fate.value, "size": as_size(each.size), "reason": each.reason}
        for each in plan.topics
    ]
    tables = [
        Table(
            "offsets",
            ("topic", "partition", "current", "new", "end"),
            map(_seek_row, plan.seeks),
            "Input offsets:",
        ),
        Table("topics", ("topic", "action", "size", "reason"), topics, "Topics with the application's prefix:"),
        Table(
            "local",
            ("task", "path", "size", "backup"),
            map(_local_row, plan.local),
            "Local state:",
            ("backup",),
        ),
    ]
    facts: Row = {"application_id": plan.application_id, "dry_run": not executed}
    return Report("reset", tables, facts, _closing(plan, executed), plan.warnings)


def _seek_row(seek: Seek) -> Row:
    topic, partition = seek.partition
    return {
        "topic": topic,
        "partition": partition,
        "current": seek.current,
        "new": seek.target,
        "end": seek.end,
    }


def _local_row(local: LocalTask) -> Row:
    path = str(local.application_dir / local.task.directory)
    return {"task": str(local.task), "path": path, "size": Size(local.size), "backup": as_text(local.backup)}


def _closing(plan: ResetPlan, executed: bool) -> list[str]:
    moves, topics, tasks = (
        counted(len(plan.seeks), "offset"),
        counted(len(plan.doomed), "topic"),
        counted(len(plan.local), "task"),
    )
    lines = [
        f"Moved {moves}, deleted {topics} and cleared {tasks}."
        if executed
        else f"Would move {moves}, delete {topics} and clear {tasks}."
    ]
    for place in dict.fromkeys(each.backup.parent for each in plan.local if each.backup):
        lines.append(f"The cleared state {'is' if executed else 'would be'} kept in {place}. --purge keeps none.")
    lines.append("Other instances keep their local state. Clear it too before they start.")
    return lines
