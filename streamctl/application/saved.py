"""An instance's state directory, together with the layout of its application."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, Evidence, read_clues, read_tasks
from streamctl.application.layout_file import read_layout
from streamctl.errors import NotFoundError
from streamctl.model.layout import Layout
from streamctl.model.names import suggestion
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.model.topics import LogSource
from streamctl.state.directory import find_application
from streamctl.state.locate import TaskDir
from streamctl.stores.local import LocalTask
from streamctl.stores.reading import read_task


@dataclass(frozen=True)
class SavedState:
    """The tasks in an instance's state directory, each with the layout of its stores."""

    application_dir: Path
    evidence: Evidence
    layout: Layout
    tasks: tuple[LocalTask, ...]

    def with_global_task(self) -> Self:
        """Every instance has the global stores, whether or not it has their directory yet."""
        if not any(store.is_global for store in self.layout.stores) or any(task.id.is_global for task in self.tasks):
            return self
        directory = TaskDir(self.application_dir, GLOBAL_TASK, self.application_dir / GLOBAL_TASK.directory, [])
        return replace(self, tasks=(read_task(directory, None).with_layout(self.layout), *self.tasks))

    def chosen(self, wanted: Collection[TaskId]) -> list[LocalTask]:
        """All the tasks, if none is wanted in particular."""
        present = [task.id for task in self.tasks]
        if lacking := [task for task in wanted if task not in present]:
            hint = suggestion(str(lacking[0]), map(str, present))
            raise NotFoundError(f"There is no task {lacking[0]} in {self.application_dir}.", hint)
        return [task for task in self.tasks if not wanted or task.id in wanted]


def locate_state(
    state_dir: Path, application_id: str | None, clues: Clues, scratch: Path | None
) -> tuple[Path, Evidence]:
    """The application's directory, and the evidence that does not lie in it."""
    if application_id is None and clues.layout:
        application_id = read_layout(clues.layout).application_id
    application_dir = find_application(state_dir, application_id)
    return application_dir, read_clues(application_dir.resolve().name, clues, scratch)


def read_saved_state(application_dir: Path, evidence: Evidence, source: LogSource | None) -> SavedState:
    copies = read_tasks(application_dir, evidence.scratch)
    evidence = replace(evidence, tasks=[*copies, *evidence.tasks])
    layout = discover_layout(evidence, source, must_exist=False)
    tasks = [task.with_layout(layout) for task in copies]
    return SavedState(application_dir, evidence, layout, tuple(tasks))
