"""The one way in which a task directory changes: a new one is made aside and swapped in whole."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

from streamctl.errors import StaleError
from streamctl.model.task import TaskId
from streamctl.state import files
from streamctl.state.directory import OWN_DIRECTORY, list_tasks
from streamctl.state.lock import hold_lock
from streamctl.state.notes import TaskNotes, notes_path, notes_text

_STAGING, _BACKUP = "staging", "backup"

OnSwap: TypeAlias = Callable[[TaskId, Path | None], None]
"""Is told a task that is now in place, and where its previous state went, if that was kept."""


def backup_path(application_dir: Path, task: TaskId) -> Path:
    return application_dir / OWN_DIRECTORY / _BACKUP / str(task)


def check_own_directory(application_dir: Path) -> None:
    own = application_dir / OWN_DIRECTORY
    for path in (own, own / _STAGING, own / _BACKUP, own / "notes"):
        files.refuse_symlink(path)


def task_fingerprints(application_dir: Path) -> dict[TaskId, str]:
    """A plan takes them before it reads anything, and holds only while they stay the same."""
    return {task: files.fingerprint(application_dir / task.directory) for task in list_tasks(application_dir)}


def require_unchanged(application_dir: Path, fingerprints: Mapping[TaskId, str]) -> None:
    for task, fingerprint in fingerprints.items():
        if files.fingerprint(application_dir / task.directory) != fingerprint:
            raise StaleError(f"Task {task} has changed on disk since the plan was made.", "Run the command again.")


class Staged(NamedTuple):
    """A task that is ready to be published."""

    task: TaskId
    keep_backup: bool
    keep_time: bool
    """Whether the task's directory keeps its mtime."""
    notes: TaskNotes | None = None
    """To replace the task's notes."""


class Staging:
    """Exists only while the application's lock is held."""

    def __init__(self, application_dir: Path) -> None:
        self.application_dir = application_dir
        self.root = application_dir / OWN_DIRECTORY / _STAGING
        self.scratch = self.root / "scratch"

    def path(self, task: TaskId) -> Path:
        return self.root / str(task)

    def live_path(self, task: TaskId) -> Path:
        return self.application_dir / task.directory

    def begin(self, task: TaskId, without: Collection[Path]) -> Path:
        """A copy of the task's directory, less the given paths in it."""
        live = self.live_path(task)
        if live.exists():
            files.clone(live, self.path(task), without)
        else:
            self.path(task).mkdir()
        return self.path(task)

    def publish(self, tasks: Sequence[Staged], on_swap: OnSwap) -> None:
        """Swaps each task in, once all of them are on disk."""
        for each in tasks:
            if each.keep_time:
                before = self.live_path(each.task).stat()
                os.utime(self.path(each.task), ns=(before.st_atime_ns, before.st_mtime_ns))
        # An offset may only become visible after the rows that it covers are on disk.
        paths = [path for each in tasks for path in files.walk(self.path(each.task))]
        notes = {each.task: self._stage_notes(each.task, each.notes) for each in tasks if each.notes}
        paths += notes.values()
        files.give_each_to_owner(paths, self.application_dir)
        files.sync_together(paths)
        changed, swapped = {self.live_path(each.task).parent for each in tasks}, []
        try:
            for each in tasks:
                if backup := self._swap(each):
                    changed.add(backup.parent)
                swapped.append(each.task)
                on_swap(each.task, backup)
        finally:
            files.sync_together(changed)
            # Only now, since notes that were ahead of the state could name the wrong topic id.
            moved = [notes[task].replace(notes_path(self.application_dir, task)) for task in swapped if task in notes]
            files.sync_together({path.parent for path in moved})
        files.remove_together([self.path(each.task) for each in tasks])

    def can_link(self) -> bool:
        """If not, the copy of a task takes as much space as the task."""
        (probe := self.scratch / "probe").touch()
        return files.link(probe, self.scratch / "link")

    def clear(self, task: TaskId, *, keep_backup: bool) -> None:
        """Takes a task directory away in one step."""
        live = self.live_path(task)
        if task.named_topology:
            files.refuse_symlink(live.parent)
        target = self._make_room_for_backup(task) if keep_backup else self.path(task)
        live.rename(target)
        files.sync(live.parent)
        files.remove(notes_path(self.application_dir, task))

    def drop_backup(self, task: TaskId) -> None:
        self._discard(backup_path(self.application_dir, task))

    def drop_backups(self) -> None:
        self._discard(self.application_dir / OWN_DIRECTORY / _BACKUP)

    def remove(self) -> None:
        """Nothing can be staged afterwards. The lock stays held."""
        try:
            files.remove(self.root)
        except KeyboardInterrupt:
            files.remove(self.root)  # A run that is interrupted leaves no staging, even at its very end.
            raise

    def _stage_notes(self, task: TaskId, notes: TaskNotes) -> Path:
        files.make_directory(notes_path(self.application_dir, task).parent)
        (path := self.root / f"{task}.json").write_text(notes_text(notes), encoding="utf-8")
        return path

    def _swap(self, task: Staged) -> Path | None:
        staged, live, backup = self.path(task.task), self.live_path(task.task), None
        if not live.exists():
            staged.rename(live)
        elif task.keep_backup:
            # By way of the backup's place, so that the old state is never in staging, which reruns clear.
            backup = self._make_room_for_backup(task.task)
            staged.rename(backup)
            files.exchange(backup, live)
        else:
            files.exchange(staged, live)
        return backup

    def _discard(self, path: Path) -> None:
        """By way of staging, so that half of a backup never passes for one."""
        if path.exists() or path.is_symlink():
            files.remove(path.rename(self.root / "discarded"))

    def _make_room_for_backup(self, task: TaskId) -> Path:
        self.drop_backup(task)
        backup = backup_path(self.application_dir, task)
        files.make_directory(backup.parent)
        return backup


@contextmanager
def staging_area(application_dir: Path) -> Iterator[Staging]:
    """Takes the lock, and clears whatever a killed run left in staging."""
    with hold_lock(application_dir):
        check_own_directory(application_dir)
        staging = Staging(application_dir)
        try:
            staging.remove()
            files.make_directory(staging.scratch)
            yield staging
        finally:
            staging.remove()
