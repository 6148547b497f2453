"""How to undo a reset: commands that work as printed, or a statement that it cannot be undone."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.offsets_file import topic_list_text
from streamctl.operations.reset.values import LocalPlan, ResetPlan, ResetResult
from streamctl.state.staging import backup_path

ADD_PROPERTIES = "Add the same -X settings to that command. They are not printed, because they may be secret."


class Access(NamedTuple):
    """How the command line reached the cluster."""

    servers: str | None
    settings_file: Path | None
    has_properties: bool
    """Whether -X was given. Its values may be secrets, and so are never repeated."""

    def flags(self) -> list[str]:
        settings_file = self.settings_file and self.settings_file.absolute()
        return _words({"-b": self.servers, "--command-config": settings_file})


@dataclass
class Undo:
    lines: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def offer(self, purpose: str, command: str) -> None:
        self.lines.append(f"To put the {purpose} back: {command}")
        self.commands.append(command)


def undo_of(result: ResetResult, access: Access) -> Undo:
    plan, cleared = result.plan, [each for each in result.cleared if each.tasks]
    if plan.deletes_state and plan.backup_dir and result.can_roll_back:
        return _rollback(plan, plan.backup_dir, access)
    if plan.deletes_state:
        return Undo(list(_what_is_left(result, [] if plan.purge else cleared)))
    back = Undo()
    moved = [seek.partition for seek in plan.seeks]
    if result.saved_offsets and (saved := [each for each in moved if each in result.old_offsets]):
        back.offer("offsets", _commit_again(plan, saved, result.saved_offsets, access))
        if access.has_properties:
            back.lines.append(ADD_PROPERTIES)
    for local in [] if plan.purge else cleared:
        back.offer("local state", _move_back(local))
    if back.commands:
        back.lines.append("The reset can be undone only until the application starts again.")
    if uncommitted := [each for each in moved if each not in result.old_offsets]:
        back.lines.append(
            f"The offsets of {listed(uncommitted)} cannot be put back, because the group had no committed "
            "offset there before the reset."
        )
    if cleared and plan.purge:
        back.lines.append(
            "The local state is deleted, and cannot be brought back. "
            "Streams rebuilds each store from its changelog, and a store that has no changelog starts empty."
        )
    elif cleared:
        back.lines.append("If another reset has deleted the changelogs, the state cannot be brought back.")
    return back


def _rollback(plan: ResetPlan, backup_dir: Path, access: Access) -> Undo:
    flags = _words({"--application-id": plan.application_id, "--to": backup_dir})
    flags += [word for path in plan.application_dirs for word in ("--state-dir", str(path.parent))]
    back = Undo()
    back.offer("state and the offsets", shlex.join(["streamctl", "rollback", *access.flags(), *flags, "--execute"]))
    back.lines += [ADD_PROPERTIES] * access.has_properties
    back.lines.append(
        f"The changelogs are saved in {backup_dir}, where --from-log-dir reads them. A store that has no changelog "
        "is not in that backup."
    )
    return back


def _what_is_left(result: ResetResult, set_aside: list[LocalPlan]) -> Iterator[str]:
    plan = result.plan
    cause = (
        "its topics are deleted"
        if plan.topics_to_delete
        else "an earlier try of this reset may have deleted its topics"
    )
    yield f"The state cannot be brought back, as {cause}. The application rebuilds the state from its input."
    if result.saved_offsets:
        yield (
            f"The old offsets are in {result.saved_offsets}. Offsets alone do not bring the changelogs back: "
            "from the old offsets, the application would go on without its state."
        )
    if plan.backup_dir:
        yield (
            f"The changelogs are saved in {plan.backup_dir}, where --from-log-dir reads them. "
            "An earlier try had already moved the offsets, so that directory lacks the commits from before the reset."
        )
    for local in set_aside:
        yield (
            f"The old local state is in {_backups(local)}, where inspect-store reads it. Do not move that state "
            "back: no changelog has its rows, so Streams may wipe it at any start."
        )


def _commit_again(plan: ResetPlan, partitions: list[TopicPartition], saved_offsets: Path, access: Access) -> str:
    """Names the partitions, since the file alone would also move others, and would leave repartition topics."""
    flags = {
        "--application-id": plan.application_id,
        "--input-topics": topic_list_text(partitions, plan.inputs or {}),
        "--from-file": saved_offsets,
        "--offsets-dir": None if saved_offsets.parent == Path.cwd() else saved_offsets.parent,
    }
    return shlex.join(["streamctl", "reset", "--offsets-only", *access.flags(), *_words(flags), "--execute"])


def _words(flags: Mapping[str, object]) -> list[str]:
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


def _move_back(local: LocalPlan) -> str:
    """A task of a named topology has another name in the backup than in its place."""
    tasks, home = [each.task for each in local.tasks], Path("../..")
    plain = [str(task) for task in tasks if not task.named_topology]
    moves = [["mv", *plain, str(home)]] if plain else []
    moves += [["mv", "-T", "--", str(task), str(home / task.directory)] for task in tasks if task.named_topology]
    return " && ".join(map(shlex.join, [["cd", str(_backups(local))], *moves]))


def _backups(local: LocalPlan) -> Path:
    return backup_path(local.application_dir, local.tasks[0].task).parent
