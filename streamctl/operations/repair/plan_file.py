"""A repair's plan as versioned JSON, and the checks that keep a plan to its own application."""

from pathlib import Path

import msgspec

from streamctl.application.internal_topics import internal_name
from streamctl.errors import UsageError
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import checked_name
from streamctl.model.task import TaskId
from streamctl.operations.repair.values import RepairPlan
from streamctl.state import files
from streamctl.textfile import LARGEST_FILE, TooLargeError, read_text

_VERSION = 1


class _Versioned(msgspec.Struct):
    repair_plan_version: int


class _PlanFile(_Versioned):
    plan: RepairPlan


def encode_plan(plan: RepairPlan) -> bytes:
    return msgspec.json.encode(_PlanFile(_VERSION, plan))


def decode_plan(data: bytes | str) -> RepairPlan:
    """Raises ValueError with the cause."""
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).repair_plan_version) != _VERSION:
            raise ValueError(f"its version {version} needs a newer streamctl")
        return _checked(msgspec.json.decode(data, type=_PlanFile).plan)
    except (msgspec.MsgspecError, RecursionError, UsageError) as error:
        raise ValueError(str(error).rstrip(".")) from error


def save_repair_plan(plan: RepairPlan, path: Path) -> None:
    """Writes the plan for review. The file holds no broker's address and no secret, but an edit's keys and values."""
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot save the plan as {path}.", "Name a file in a directory that exists.")
    if len(data := msgspec.json.format(encode_plan(plan)) + b"\n") > LARGEST_FILE:
        raise UsageError(
            f"The plan {path} could not be read again, so it was not saved: {TooLargeError(LARGEST_FILE)}.",
            "Run the command without --save-plan, or change fewer rows at a time.",
        )
    files.write_atomically(path, data)


def load_repair_plan(path: Path) -> RepairPlan:
    """Reads a saved plan. `apply_repair` checks that the plan still holds."""
    try:
        return decode_plan(read_text(path, "plan"))
    except ValueError as error:
        raise UsageError(
            f"{path} is not a usable plan: {error}.", "To make a new plan, run your command with `--save-plan FILE`."
        ) from error


def _checked(plan: RepairPlan) -> RepairPlan:
    """A plan can be edited, but not into one that reaches beyond its application."""
    application_id = checked_name(plan.application_id, "application id")
    changed = {*(each.topic for each in plan.writes), *(each.name for each in plan.new_topics), *plan.lasting_settings}
    changed |= {*plan.removed_topics, *plan.grown_topics, *plan.new_settings}
    if foreign := [each.name for each in plan.subjects if not each.name.startswith(f"{application_id}-")]:
        raise ValueError(f"{foreign[0]} is not a subject of {application_id}")
    for topic in sorted(changed):
        if internal_name(checked_name(topic, "topic name"), application_id) is None:
            raise ValueError(f"{topic} is not an internal topic of {application_id}")
    for path in map(Path, plan.application_dirs):
        if path.name != application_id or not path.is_absolute():
            raise ValueError(f"{path} is not the directory of {application_id}")
    _check_tasks(plan)
    for name in plan.undo.files if plan.undo else ():
        checked_name(name, "file name")
    return plan


def _check_tasks(plan: RepairPlan) -> None:
    for task in plan.tasks:
        TaskId.parse(task.task)
        for carried in task.carried or ():
            TaskId.parse(carried.from_task)
            checked_name(carried.store, "store name")
        kinds = {each.kind for each in task.stores if checked_name(each.store, "store name")}
        if task.application_dir not in plan.application_dirs or not kinds <= FORMATS.keys():
            raise ValueError(f"its entry for task {task.task} is not valid")
    for directory, name in plan.tasks_set_aside:
        if TaskId.match(name) is None or directory not in plan.application_dirs:
            raise ValueError(f"its entry for task {name} is not valid")
