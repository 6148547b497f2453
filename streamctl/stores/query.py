"""One store across its tasks, ready to be queried."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Final, NamedTuple

from streamctl.errors import DamagedError, StreamctlError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.table import Rows, Times
from streamctl.model.query import Entry, Query, StoredRow
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.state.database import Database, open_database
from streamctl.state.directory import DatabaseDir
from streamctl.state.failures import VanishedError
from streamctl.state.offsets_family import OFFSETS_FAMILY
from streamctl.state.overlay import Overlay
from streamctl.stores.reading import with_times

SAMPLE_ENTRIES: Final = 2_000
_FROM_EACH_END = 100


@dataclass(frozen=True)
class TaskStore:
    """The store in one task."""

    task: TaskId | None
    partition: int | None
    databases: Sequence[DatabaseDir]
    horizon: int = 0
    """The time before which the application would find nothing, where that is known."""
    changes: Mapping[int | None, Path] = field(default_factory=dict)
    """By segment: the database that holds what a running application has not flushed to that one."""
    current_to: Mapping[TopicPartition, int] | None = None
    """If the changelog's tail was added, the last offset of each partition that the rows include."""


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
    application_dir: Path | None = None
    holder: str | None = None
    """Words for the process that has the application's lock."""

    @property
    def store_format(self) -> StoreFormat:
        if isinstance(self.format_or_reason, StreamctlError):
            raise self.format_or_reason
        return self.format_or_reason

    form = store_format
    """Its name in release 0.1."""

    @property
    def current_to(self) -> dict[TopicPartition, int]:
        """Empty unless the changelog's tail was added."""
        return {partition: offset for part in self.parts for partition, offset in (part.current_to or {}).items()}

    def sample(self) -> list[Entry]:
        """Entries from both ends of each task. Damage ends it, and is left for a query to report."""
        found: list[Entry] = []
        with suppress(DamagedError):
            for part in self.parts:
                first = self._first_entries(part, Query())
                found += first + (
                    self._first_entries(part, Query(reverse=True)) if len(first) == _FROM_EACH_END else []
                )
                if len(found) >= SAMPLE_ENTRIES:
                    break
        return found

    def _first_entries(self, part: TaskStore, query: Query) -> list[Entry]:
        return [each.entry for each in islice(replace(self, parts=[part]).entries(query), _FROM_EACH_END)]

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
        for part, directory, times in self.databases(reverse=query.reverse):
            with self.unless_expired(directory), self.opened(part, directory) as database:
                visible = self.store_format.unexpired(query, part.horizon)
                for entry in self.store_format.entries(Rows(database, self.store_format.envelopes), times, visible):
                    yield FoundEntry(part, directory.segment, entry)

    def _every_row(self, reverse: bool) -> Iterator[tuple[TaskStore, int | None, StoredRow]]:
        for part, directory, _ in self.databases(reverse=reverse):
            with self.unless_expired(directory), self.opened(part, directory) as database:
                for family in sorted(set(database.families) - {OFFSETS_FAMILY}, reverse=reverse):
                    yield from ((part, directory.segment, row) for row in database.scan(family, reverse=reverse))

    def databases(self, *, reverse: bool = False) -> list[tuple[TaskStore, DatabaseDir, Times]]:
        found = [
            # A tail puts any rows beyond the segments on disk into the last of them.
            (part, directory, Times(times.first) if part.current_to and directory == part.databases[-1] else times)
            for part in self.parts
            for directory, times in with_times(part.databases)
        ]
        return found[::-1] if reverse else found

    @contextmanager
    def unless_expired(self, directory: DatabaseDir) -> Iterator[None]:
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
    def opened(self, part: TaskStore, directory: DatabaseDir) -> Iterator[Database | Overlay]:
        try:
            with ExitStack() as stack:
                database = stack.enter_context(open_database(directory.path, self.scratch_dir))
                if path := part.changes.get(directory.segment):
                    changes = stack.enter_context(open_database(path, self.scratch_dir))
                    yield Overlay(database, changes, self.store_format.envelope.family)
                else:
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
