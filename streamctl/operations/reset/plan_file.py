"""A reset's plan as versioned JSON, for review and for applying later."""

import json
from pathlib import Path
from typing import Any, TypeVar

from streamctl.application.internal_topics import internal_name
from streamctl.errors import UsageError
from streamctl.model.names import checked_name
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.ownership import TopicAction
from streamctl.operations.reset.values import LocalPlan, ResetPlan, Seek, TaskToClear, TopicPlan
from streamctl.state import files
from streamctl.textfile import read_text

T = TypeVar("T")

_VERSION = 1
_SWITCHES = ("local_only", "offsets_only", "rests_on_commits", "delete_group", "delete_subjects", "purge", "force")
_LATER_SWITCHES = ("knows_every_input", "is_rerun")
_LATER_FIELDS: dict[str, Any] = {"inputs": None, "unread": [], **dict.fromkeys(_LATER_SWITCHES, False)}
"""A plan may lack these, and they then have the values given here."""


def save_plan(plan: ResetPlan, path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot save the plan as {path}.", "Name a file in a directory that exists.")
    document = {
        "reset_plan_version": _VERSION,
        **{name: getattr(plan, name) for name in ("application_id", "cluster_id", "token", "once", *_SWITCHES)},
        "offsets": [
            {
                **each.partition._asdict(),
                "current": each.current,
                "new": each.target,
                "end": each.end,
                "note": each.note,
            }
            for each in plan.seeks
        ],
        "topics": [
            {"topic": each.topic, "action": each.fate, "reason": each.reason, "size": each.size, "chosen": each.chosen}
            for each in plan.topics
        ],
        "topic_ids": dict(sorted(plan.topic_ids.items())),
        "local": [
            {"path": str(each.application_dir), "tasks": {str(task.task): task.size for task in each.tasks}}
            for each in plan.local
        ],
        "only_tasks": list(map(str, plan.only_tasks)),
        "subjects": plan.subjects,
        "backup_dir": plan.backup_dir and str(plan.backup_dir),
        "warnings": plan.warnings,
    }
    document |= {name: True for name in _LATER_SWITCHES if getattr(plan, name)}
    if plan.inputs is not None:
        document["inputs"] = dict(sorted(plan.inputs.items()))
    if plan.unread:
        document["unread"] = [each._asdict() for each in plan.unread]
    files.write_atomically(path, json.dumps(document, indent=2) + "\n")


def load_plan(path: Path) -> ResetPlan:
    text = read_text(path, "plan")
    try:
        document = _typed(json.loads(text), dict, "the file")
        if _field(document, "reset_plan_version", int) != _VERSION:
            raise ValueError(f"its version {document['reset_plan_version']!r} needs a newer streamctl")
        return _checked(_plan(_LATER_FIELDS | document))
    except (ValueError, KeyError, RecursionError, UsageError) as error:
        cause = f"it lacks the field {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        cause = f"it is not JSON ({cause})" if isinstance(error, json.JSONDecodeError) else cause
        raise UsageError(f"{path} is not a usable plan: {cause}.", "Make one with reset --save-plan.") from error


def _plan(document: dict[str, Any]) -> ResetPlan:
    def items(name: str, kind: type[T]) -> list[T]:
        return [_typed(each, kind, name) for each in _field(document, name, list)]

    backup_dir = _optional(document, "backup_dir", str)
    topic_ids = _field(document, "topic_ids", dict)
    inputs = _optional(document, "inputs", dict)
    switches: dict[str, Any] = {name: _field(document, name, bool) for name in (*_SWITCHES, *_LATER_SWITCHES)}
    return ResetPlan(
        application_id=checked_name(_field(document, "application_id", str), "application id"),
        cluster_id=_optional(document, "cluster_id", str),
        token=_field(document, "token", str),
        once=_optional(document, "once", str),
        seeks=tuple(map(_seek, items("offsets", dict))),
        inputs=inputs and {checked_name(topic, "topic name"): _field(inputs, topic, int) for topic in inputs},
        unread=tuple(map(_partition, items("unread", dict))),
        topics=tuple(map(_topic, items("topics", dict))),
        topic_ids={topic: _optional(topic_ids, topic, str) for topic in topic_ids},
        local=tuple(map(_local, items("local", dict))),
        only_tasks=tuple(map(TaskId.parse, items("only_tasks", str))),
        subjects=tuple(items("subjects", str)),
        backup_dir=Path(backup_dir) if backup_dir else None,
        warnings=tuple(items("warnings", str)),
        **switches,
    )


def _partition(row: dict[str, Any]) -> TopicPartition:
    return TopicPartition(checked_name(_field(row, "topic", str), "topic name"), _field(row, "partition", int))


def _seek(row: dict[str, Any]) -> Seek:
    return Seek(
        _partition(row),
        _optional(row, "current", int),
        _field(row, "new", int),
        _field(row, "end", int),
        _field(row, "note", str),
    )


def _topic(row: dict[str, Any]) -> TopicPlan:
    topic = checked_name(_field(row, "topic", str), "topic name")
    return TopicPlan(
        topic,
        TopicAction(_field(row, "action", str)),
        _field(row, "reason", str),
        _optional(row, "size", int),
        _field(row, "chosen", bool),
    )


def _local(row: dict[str, Any]) -> LocalPlan:
    tasks = [
        TaskToClear(TaskId.parse(task), _typed(size, int, "tasks")) for task, size in _field(row, "tasks", dict).items()
    ]
    return LocalPlan(Path(_field(row, "path", str)), tuple(tasks))


def _checked(plan: ResetPlan) -> ResetPlan:
    """A plan can be edited, but not into one that reaches beyond its application."""
    if plan.offsets_only and (plan.doomed or plan.delete_group or plan.delete_subjects or plan.purge):
        raise ValueError("it is offsets_only, and yet deletes")
    for topic in plan.doomed:
        if internal_name(topic, plan.application_id) is None:
            raise ValueError(f"{topic} is no internal topic of {plan.application_id}")
    if unknown := {*plan.doomed, *(seek.partition.topic for seek in plan.seeks)} - set(plan.topic_ids):
        raise ValueError(f"it has no topic id for {min(unknown)}")
    if foreign := [name for name in plan.subjects if not name.startswith(f"{plan.application_id}-")]:
        raise ValueError(f"{foreign[0]} is no subject of {plan.application_id}")
    for path in plan.application_dirs:
        if path.name != plan.application_id or not path.is_absolute():
            raise ValueError(f"{path} is not the directory of {plan.application_id}")
    return plan


def _typed(value: object, kind: type[T], place: str) -> T:
    is_offset = not isinstance(value, int) or 0 <= value < 2**63
    if not (isinstance(value, kind) and type(value) is kind and is_offset):
        raise ValueError(f"in {place}, {json.dumps(value)[:60]} stands where a value of type {kind.__name__} should")
    return value


def _field(row: dict[str, Any], name: str, kind: type[T]) -> T:
    return _typed(row[name], kind, name)


def _optional(row: dict[str, Any], name: str, kind: type[T]) -> T | None:
    return None if row[name] is None else _field(row, name, kind)
