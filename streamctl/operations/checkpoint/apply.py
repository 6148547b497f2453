"""Carries out a migration, on staged copies of the tasks."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from streamctl.errors import DamagedError, PartlyAppliedError, StreamctlError, explain
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, Progress, ignore_progress
from streamctl.model.task import TaskId
from streamctl.operations.checkpoint.plan import require_space, space_to_stage
from streamctl.operations.checkpoint.stage import StagedGroup, stage_group, stage_in_worker
from streamctl.operations.checkpoint.values import MigrationPlan, TaskMigration
from streamctl.state import files
from streamctl.state.notes import read_notes, write_notes_together
from streamctl.state.staging import Staged, Staging, require_unchanged, staging_area

_MOST_TOGETHER, _MOST_BYTES_TOGETHER = 128, 64 << 20
_FEWEST_GROUPS_FOR_A_WORKER = 4


def apply_migration(plan: MigrationPlan, *, jobs: int = 1, on_progress: OnProgress = ignore_progress) -> list[TaskId]:
    """Returns the tasks that were changed.

    More than one job may start a process, so the calling script needs an `if __name__ == "__main__"` guard.
    """
    finished: list[TaskId] = []
    total = len(plan.changing)

    def report(staged: int) -> None:
        on_progress(Progress(len(finished) + staged, total))

    with staging_area(plan.application_dir) as staging:
        require_unchanged(plan.application_dir, {task.task: task.fingerprint for task in plan.changing})
        try:
            with closing(_staged_groups(plan, staging, jobs, report)) as groups:
                for staged, failure in groups:
                    if failure:
                        with suppress(StreamctlError, OSError):  # The first failure is the one to report.
                            _publish(staged, staging, finished)
                        raise failure
                    _publish(staged, staging, finished)
        except (StreamctlError, OSError) as error:
            if not finished:
                raise
            cause = explain(error)
            raise PartlyAppliedError(
                f"{cause.message}\nThese tasks are migrated, and the other tasks are unchanged: {listed(finished)}.",
                cause.hint or "Run the command again to migrate the other tasks.",
            ) from error
    return finished


def _staged_groups(
    plan: MigrationPlan, staging: Staging, jobs: int, report: Callable[[int], None]
) -> Generator[StagedGroup]:
    """A worker keeps one group ahead, so it is used only for small tasks, and where two groups fit into spare space."""
    needed = plan.space_needed
    if not (can_link := staging.can_link()):  # A plan writes nothing, and so could not try.
        needed = require_space(plan.application_dir, plan.tasks, can_link=False)
    spare = files.free_space(plan.application_dir) - needed
    sizes = [space_to_stage(plan.application_dir, task, can_link=can_link) for task in plan.changing]
    groups = list(_groups(plan.changing, sizes, min(spare, _MOST_BYTES_TOGETHER)))
    two_groups_fit = max(sizes, default=0) <= _MOST_BYTES_TOGETHER <= spare // 2
    if jobs > 1 and len(groups) >= _FEWEST_GROUPS_FOR_A_WORKER and two_groups_fit:
        with closing(stage_in_worker(groups, plan.version, staging)) as staged:
            for group in staged:
                report(len(group.tasks))
                yield group
    else:
        yield from (stage_group(tasks, plan.version, staging, report) for tasks in groups)


def _groups(tasks: Sequence[TaskMigration], sizes: Sequence[int], room: int) -> Iterator[list[TaskMigration]]:
    """Small tasks are synced together, as far as their sizes fit into `room` bytes."""
    group: list[TaskMigration] = []
    taken = 0
    for task, size in zip(tasks, sizes, strict=True):
        if group and (len(group) == _MOST_TOGETHER or taken + size > room):
            yield group
            group, taken = [], 0
        group.append(task)
        taken += size
    yield group


def _publish(tasks: Sequence[TaskId], staging: Staging, finished: list[TaskId]) -> None:
    """Each task is added to `finished` as it is swapped in."""
    before = len(finished)
    try:
        staged = [Staged(task, keep_backup=False, keep_time=True) for task in tasks]
        staging.publish(staged, lambda task, _: finished.append(task))
    finally:
        _note_version(staging.application_dir, finished[before:])


def _note_version(application_dir: Path, tasks: Sequence[TaskId]) -> None:
    """State that was restored for any version now belongs to one version."""
    changed = {}
    for task in tasks:
        with suppress(DamagedError):
            notes = read_notes(application_dir, task)
            if notes and any(note.portable for note in notes.stores.values()):
                stores = {name: replace(note, portable=False) for name, note in notes.stores.items()}
                changed[task] = replace(notes, stores=stores)
    write_notes_together(application_dir, changed)
