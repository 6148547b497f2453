"""One store across its tasks, ready to be queried."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from streamctl.errors import DamagedError, StreamctlError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.table import Rows, Times
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.task import TaskId
from streamctl.state.database import Database, open_database
from streamctl.state.directory import DatabaseDir
from streamctl.state.failures import VanishedError
from streamctl.state.offsets_family import OFFSETS_FAMILY
from streamctl.stores.reading import with_times


@dataclass(frozen=True)
class TaskStore:
    """The store in one task."""

    task: TaskId | None
    partition: int | None
    databases: Sequence[DatabaseDir]
    horizon: int = 0
    """The time before which the application would find nothing, where that is known."""


class FoundEntry(NamedTuple):
    part: TaskStore
    segment: int | None
    entry: Entry


@dataclass(frozen=True)
class StoreView:
    """One store across its tasks. Databases are opened only while a query reads them."""

    application_id: str | None
    name: str
    format_or_reason: StoreFormat | StreamctlError
    """Raw rows can be read even where the store's kind is unknown."""
    parts: Sequence[TaskStore]
    warnings: Sequence[str] = ()
    scratch_dir: Path | None = None
    is_running: bool = False
    """A running application may have rows that are not on disk, and may drop a segment at any time."""
    is_local: bool = False
    """Whether the parts are only those that one instance has."""

    @property
    def store_format(self) -> StoreFormat:
        if isinstance(self.format_or_reason, StreamctlError):
            raise self.format_or_reason
        return self.format_or_reason

    form = store_format
    """Its name in release 0.1."""

    def entries(self, query: Query) -> Iterator[FoundEntry]:
        """Task by task, each in the order of the store. Memory use does not grow with the answer."""
        self._check(query)
        return self._entries(query)

    def count(self, query: Query) -> int:
        return sum(1 for _ in self.entries(query))

    def raw_rows(self, query: Query) -> Iterator[tuple[TaskStore, int | None, StoredRow]]:
        """Every row as it is stored, index rows too; or, for a narrower query, those that hold its answer."""
        if query == Query(reverse=query.reverse):
            return self._every_row(query.reverse)
        stored = ((part, segment, entry.stored) for part, segment, entry in self.entries(query) if entry.stored)
        return (row for row, _ in groupby(stored))

    def _entries(self, query: Query) -> Iterator[FoundEntry]:
        for part, directory, times in self._databases(query.reverse):
            with self._unless_expired(directory), self._opened(directory) as database:
                visible = self.store_format.unexpired(query, part.horizon)
                for entry in self.store_format.entries(Rows(database, self.store_format.envelopes), times, visible):
                    yield FoundEntry(part, directory.segment, entry)

    def _every_row(self, reverse: bool) -> Iterator[tuple[TaskStore, int | None, StoredRow]]:
        for part, directory, _ in self._databases(reverse):
            with self._unless_expired(directory), self._opened(directory) as database:
                for family in sorted(set(database.families) - {OFFSETS_FAMILY}, reverse=reverse):
                    yield from ((part, directory.segment, row) for row in database.scan(family, reverse=reverse))

    def _databases(self, reverse: bool) -> list[tuple[TaskStore, DatabaseDir, Times]]:
        found = [(part, *database) for part in self.parts for database in with_times(part.databases)]
        return found[::-1] if reverse else found

    @contextmanager
    def _unless_expired(self, directory: DatabaseDir) -> Iterator[None]:
        """The rows of a segment that the application has dropped are no longer in the store."""
        try:
            yield
        except VanishedError:
            has_expired = (
                directory.segment is not None and directory.path.parent.exists() and not directory.path.exists()
            )
            if not (self.is_running and has_expired):
                raise

    @contextmanager
    def _opened(self, directory: DatabaseDir) -> Iterator[Database]:
        try:
            with open_database(directory.path, self.scratch_dir) as database:
                yield database
        except MalformedError as error:
            raise DamagedError(
                f"A row of {directory.path} does not have the form of a {self.store_format.kind} store: {error}.",
                "To see the stored bytes, run `streamctl inspect-store` with --raw.",
            ) from error

    def _check(self, query: Query) -> None:
        store_format, subject = self.store_format, f"Store {self.name} is of kind {self.store_format.kind}"
        if (query.history or query.as_of is not None) and not store_format.has_versions:
            raise UsageError(
                f"{subject}, which keeps no versions, so --history and --as-of cannot be used.",
                "To list the changelog records of one key, use `--from-changelog --key KEY --history`.",
            )
        if query.limits_time and not (store_format.has_time or query.history):
            hint = (
                "Add --history to see the versions in that time, or use --as-of for one moment."
                if store_format.has_versions
                else ""
            )
            raise UsageError(f"{subject}, so --from-time and --to-time do not apply.", hint)
