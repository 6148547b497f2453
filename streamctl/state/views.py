"""Directories of symbolic links that stand in for a database, because rocksdict writes even on a read-only open."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from streamctl.state.files import blaming_scratch

_TARGET, _ROCKSDICT_FILE = "database", "rocksdict-config.json"


class View:
    """Each file's link leads through one link to the database, so showing a similar database changes few of them."""

    def __init__(self, scratch: Path | None) -> None:
        with blaming_scratch(scratch, any_failure=True):
            self.path = Path(tempfile.mkdtemp(prefix="streamctl-", dir=scratch))
        self._links: dict[str, str] = {}

    def show(self, database: Path, names: set[str]) -> None:
        wanted = {_TARGET: str(database), _ROCKSDICT_FILE: os.devnull} | {name: f"{_TARGET}/{name}" for name in names}
        for name, _ in self._links.items() - wanted.items():
            (self.path / name).unlink()
            del self._links[name]
        for name, target in wanted.items() - self._links.items():
            (self.path / name).symlink_to(target)
            self._links[name] = target

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


_spare: ContextVar[tuple[Path | None, list[View]] | None] = ContextVar("spare views", default=None)


@contextmanager
def reusing_views(scratch: Path | None) -> Iterator[None]:
    """For opening many databases in turn: making and removing a view takes longer than opening a small database."""
    views: list[View] = []
    before = _spare.get()
    _spare.set((scratch, views))
    try:
        yield
    finally:
        _spare.set(before)
        for each in views:
            each.remove()


@contextmanager
def view_in(scratch: Path | None) -> Iterator[View]:
    """Nobody else has the view while the block lasts."""
    spare = _spare.get()
    views = spare[1] if spare and spare[0] == scratch else None
    view, is_kept = views.pop() if views else View(scratch), False
    try:
        with blaming_scratch(scratch):
            yield view
        if views is not None and _spare.get() is spare:
            views.append(view)
            is_kept = True
    finally:
        if not is_kept:
            view.remove()
