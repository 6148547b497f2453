"""The part of a reset that lies on this machine."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from streamctl.errors import NotFoundError, UsageError
from streamctl.model.names import suggestion
from streamctl.model.task import TaskId
from streamctl.operations.reset.ownership_evidence import save_local_evidence
from streamctl.operations.reset.values import LocalPlan, ResetPlan, ResetRequest, TaskToClear
from streamctl.state.directory import list_tasks, size_of
from streamctl.state.notes import read_reset_notes, write_reset_notes
from streamctl.state.staging import Staging, check_own_directory


def plan_local(application_id: str, request: ResetRequest) -> tuple[LocalPlan, ...]:
    plans = []
    for path in dict.fromkeys(state_dir.resolve() / application_id for state_dir in request.state_dirs):
        if not request.offsets_only:
            _require_not_misplaced(path)
        if not (path.is_dir() or request.missing_ok or request.offsets_only):
            raise NotFoundError(
                f"{path.parent} holds no state of application {application_id}.",
                "--state-dir must be Streams' state.dir, the parent of the application's directory. If this "
                "machine may have no state, pass --missing-ok.",
            )
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is not a directory.")
        check_own_directory(path)
        # A token is noted even where there is nothing to clear, or the next start would clear new state.
        if path.is_dir() if request.once is None else request.once not in read_reset_notes(path).tokens:
            plans.append(_tasks_to_clear(path, request.tasks, is_clearing=not request.offsets_only))
    present = [each.task for plan in plans for each in plan.tasks]
    if plans and not request.missing_ok and (absent := [task for task in request.tasks if task not in present]):
        known = [str(task) for plan in plans for task in list_tasks(plan.application_dir)]
        raise NotFoundError(f"There is no local task {absent[0]}.", suggestion(str(absent[0]), known))
    return tuple(plans)


def clear_local(path: Path, staging: Staging, plan: ResetPlan) -> LocalPlan:
    is_due = not plan.offsets_only and (plan.once is None or plan.once not in read_reset_notes(path).tokens)
    cleared = _tasks_to_clear(path, plan.only_tasks, is_clearing=is_due)
    if cleared.tasks:
        save_local_evidence(path)
    for each in cleared.tasks:
        staging.clear(each.task, keep_backup=not plan.purge)
        if plan.purge:
            staging.drop_backup(each.task)
    if plan.purge and not plan.only_tasks:
        staging.drop_backups()
    if plan.once and is_due:
        notes = read_reset_notes(path)
        write_reset_notes(path, replace(notes, tokens=[*notes.tokens, plan.once]))
    return cleared


def _require_not_misplaced(path: Path) -> None:
    """--missing-ok excuses state that does not exist, and not state that is merely out of sight."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        if path.is_symlink():
            raise UsageError(
                f"{path} is a link to {path.readlink()}, which does not exist.", "Mount the volume that has the state."
            ) from None
        if path.parent.name == path.name and list_tasks(path.parent):
            raise NotFoundError(
                f"{path.parent} is the application's own directory. --state-dir takes its parent.",
                f"Pass --state-dir {path.parent.parent}.",
            ) from None


def _tasks_to_clear(path: Path, only: Collection[TaskId], *, is_clearing: bool) -> LocalPlan:
    tasks = [task for task in list_tasks(path) if is_clearing and (not only or task in only)]
    return LocalPlan(path, tuple(TaskToClear(task, size_of(path / task.directory)) for task in tasks))
