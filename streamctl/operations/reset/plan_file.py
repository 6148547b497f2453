"""A reset's plan as versioned JSON, and the checks that keep a saved plan to its own application and machine.

The json module handles the text, since it also keeps a path that is not valid UTF-8. msgspec handles the fields.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import msgspec

from streamctl.application.internal_topics import internal_name
from streamctl.errors import UsageError
from streamctl.model.names import checked_name
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.ownership import TopicAction
from streamctl.operations.reset.values import LocalPlan, ResetPlan, Seek, TaskToClear, TopicPlan
from streamctl.state import files
from streamctl.textfile import read_text

NEW_PLAN = "To make a new plan, run your `streamctl reset` command with `--save-plan FILE`."

_VERSION = 1
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Partition(msgspec.Struct):
    topic: str
    partition: _Number

    def checked(self) -> TopicPartition:
        return TopicPartition(checked_name(self.topic, "topic name"), self.partition)


class _Offset(_Partition):
    current: _Number | None
    new: _Number
    end: _Number
    note: str


class _Topic(msgspec.Struct):
    topic: str
    action: TopicAction
    reason: str
    size: _Number | None
    chosen: bool


class _Local(msgspec.Struct):
    path: str
    tasks: dict[str, _Number]


class _Versioned(msgspec.Struct):
    reset_plan_version: _Number


class _PlanFile(_Versioned, omit_defaults=True):
    """The fields with a default came later, and a file may lack them."""

    application_id: str
    cluster_id: str | None
    token: str
    once: str | None
    local_only: bool
    offsets_only: bool
    rests_on_commits: bool
    delete_group: bool
    delete_subjects: bool
    purge: bool
    force: bool
    offsets: list[_Offset]
    topics: list[_Topic]
    topic_ids: dict[str, str | None]
    local: list[_Local]
    only_tasks: list[str]
    subjects: tuple[str, ...]
    backup_dir: str | None
    warnings: tuple[str, ...]
    knows_every_input: bool = False
    is_rerun: bool = False
    inputs: dict[str, _Number] | None = None
    unread: list[_Partition] = msgspec.field(default_factory=list)


_SAME_IN_BOTH = (
    *("cluster_id", "token", "once", "local_only", "offsets_only", "rests_on_commits", "delete_group"),
    *("delete_subjects", "purge", "force", "subjects", "warnings", "knows_every_input", "is_rerun"),
)


def save_plan(plan: ResetPlan, path: Path) -> None:
    """Writes the plan for review. The file holds no address and no secret."""
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"Cannot save the plan as {path}.", "Name a file in a directory that exists.")
    saved = _PlanFile(
        reset_plan_version=_VERSION,
        application_id=plan.application_id,
        offsets=[_Offset(*each.partition, each.current, each.target, each.end, each.note) for each in plan.seeks],
        topics=[_Topic(each.topic, each.action, each.reason, each.size, each.chosen) for each in plan.topics],
        topic_ids=dict(sorted(plan.topic_ids.items())),
        local=[_Local(str(each.application_dir), {str(t.task): t.size for t in each.tasks}) for each in plan.local],
        only_tasks=list(map(str, plan.only_tasks)),
        backup_dir=str(plan.backup_dir) if plan.backup_dir else None,
        inputs=None if plan.inputs is None else dict(sorted(plan.inputs.items())),
        unread=[_Partition(*each) for each in plan.unread],
        **{name: getattr(plan, name) for name in _SAME_IN_BOTH},
    )
    files.write_atomically(path, json.dumps(msgspec.to_builtins(saved), indent=2) + "\n")


def load_plan(
    path: Path, *, application_id: str | None = None, state_dirs: Collection[Path] = (), local_only: bool = False
) -> ResetPlan:
    """Reads a saved plan, on any machine. The keywords say what the caller expects, and another plan is refused.

    `state_dirs` are those whose state of the application, if they have any, the plan must cover.
    """
    plan = _read(path)
    if application_id not in (None, plan.application_id):
        raise UsageError(
            f"The plan {path} is for application {plan.application_id}, not {application_id}.",
            "Check that --plan names the right file, and that the settings are those of the same application.",
        )
    expected = {state_dir.resolve() / plan.application_id for state_dir in state_dirs}
    if left_out := sorted(each for each in expected - set(plan.application_dirs) if each.is_dir()):
        raise UsageError(f"The plan {path} does not cover the local state in {left_out[0]}.", NEW_PLAN)
    if local_only and not plan.local_only:
        raise UsageError(f"The plan {path} was made without --local-only, and would change the cluster.", NEW_PLAN)
    return plan


def require_on_this_machine(plan: ResetPlan) -> None:
    """With `once`, a plan also names directories that do not exist yet, in order to note its token there."""
    if absent := [path for path in plan.application_dirs if not path.is_dir() and not plan.once]:
        raise UsageError(
            f"The plan was made for the local state in {absent[0]}, which is not on this machine.",
            "Apply the plan on the machine where it was made, or make a new plan here.",
        )


def _read(path: Path) -> ResetPlan:
    text = read_text(path, "plan")
    try:
        document = json.loads(text)
        if (version := msgspec.convert(document, _Versioned).reset_plan_version) != _VERSION:
            raise ValueError(f"its version {version} needs a newer streamctl")
        return _checked(_plan_of(msgspec.convert(document, _PlanFile)))
    except (msgspec.ValidationError, ValueError, RecursionError, UsageError) as error:
        cause = f"it is not JSON ({error})" if isinstance(error, json.JSONDecodeError) else str(error).rstrip(".")
        raise UsageError(f"{path} is not a usable plan: {cause}.", NEW_PLAN) from error


def _plan_of(saved: _PlanFile) -> ResetPlan:
    return ResetPlan(
        application_id=checked_name(saved.application_id, "application id"),
        seeks=tuple(Seek(each.checked(), each.current, each.new, each.end, each.note) for each in saved.offsets),
        topics=tuple(
            TopicPlan(checked_name(each.topic, "topic name"), each.action, each.reason, each.size, each.chosen)
            for each in saved.topics
        ),
        topic_ids=saved.topic_ids,
        local=tuple(
            LocalPlan(Path(each.path), tuple(TaskToClear(TaskId.parse(t), size) for t, size in each.tasks.items()))
            for each in saved.local
        ),
        only_tasks=tuple(map(TaskId.parse, saved.only_tasks)),
        backup_dir=Path(saved.backup_dir) if saved.backup_dir else None,
        inputs=saved.inputs and {checked_name(topic, "topic name"): count for topic, count in saved.inputs.items()},
        unread=tuple(each.checked() for each in saved.unread),
        **{name: getattr(saved, name) for name in _SAME_IN_BOTH},
    )


def _checked(plan: ResetPlan) -> ResetPlan:
    """A plan can be edited, but not into one that reaches beyond its application."""
    if plan.offsets_only and (plan.topics_to_delete or plan.delete_group or plan.delete_subjects or plan.purge):
        raise ValueError("it sets offsets_only, and yet deletes something")
    for topic in plan.topics_to_delete:
        if internal_name(topic, plan.application_id) is None:
            raise ValueError(f"{topic} is not an internal topic of {plan.application_id}")
    if unknown := {*plan.topics_to_delete, *(seek.partition.topic for seek in plan.seeks)} - set(plan.topic_ids):
        raise ValueError(f"it has no topic id for {min(unknown)}")
    if foreign := [name for name in plan.subjects if not name.startswith(f"{plan.application_id}-")]:
        raise ValueError(f"{foreign[0]} is not a subject of {plan.application_id}")
    for path in plan.application_dirs:
        if path.name != plan.application_id or not path.is_absolute():
            raise ValueError(f"{path} is not the directory of {plan.application_id}")
    return plan
