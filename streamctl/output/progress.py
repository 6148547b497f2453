"""A progress bar with the rate and the time left."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.text import Text

from streamctl.model.progress import OnProgress


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(f"{task.speed or 0:,.0f} {task.fields['unit']}/s")


@contextmanager
def progress_bar(label: str, unit: str) -> Iterator[OnProgress]:
    columns = (
        label,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        _Rate(),
        progress.TimeRemainingColumn(),
        "left",
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None, unit=unit)
        yield lambda event: bar.update(task, completed=event.done, total=event.total)
