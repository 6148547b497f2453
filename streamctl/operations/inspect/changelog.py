"""Stores as their changelogs or a snapshot give them, with no local state."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, Evidence, read_clues, read_tasks
from streamctl.application.questions import assume_defaults
from streamctl.errors import NotFoundError, UndecidedError, UnsupportedError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry, Query
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.model.topics import LogSource, Record, Span
from streamctl.snapshots.repository import Snapshot
from streamctl.state.directory import read_store_dir, store_path
from streamctl.state.files import scratch_directory
from streamctl.stores.build import StoreJob
from streamctl.stores.end_offsets import EndOffsets, Until
from streamctl.stores.query import StoreView, TaskStore
from streamctl.stores.snapshot_check import has_saved_records, snapshot_in_use, why_too_little_kept
from streamctl.stores.snapshot_rows import SnapshotStart, rows_from
from streamctl.workers.pool import run_jobs


@dataclass(frozen=True, kw_only=True)
class ChangelogRequest:
    store: str
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    state_dir: Path | None = None
    """Serves as `clues.like` if that is not given and the application has state there."""
    tasks: Collection[TaskId] = ()
    partitions: Collection[int] = ()
    until: Until = field(default_factory=Until)
    assume_defaults: bool = False
    include_expired: bool = False
    scratch_dir: Path | None = None


class LoggedEntry(NamedTuple):
    partition: int
    offset: int
    entry: Entry
    """A tombstone has no value."""


@dataclass(frozen=True)
class Changelog:
    application_id: str
    store: StoreLayout
    store_format: StoreFormat
    spans: Sequence[Span]
    warnings: Sequence[str]
    snapshot: Snapshot | None = None
    """Holds the records from before the spans."""

    def snapshot_start(self, spans: Sequence[Span]) -> SnapshotStart | None:
        if self.snapshot is None:
            return None
        saved = self.snapshot.manifest.store(self.store.name)
        partitions = [saved.partition(span.partition.partition) for span in spans] if saved else []
        if saved is None or saved.changelog != spans[0].partition.topic or None in partitions:
            raise NotFoundError(f"The changelog of store {self.store.name} is not in {self.snapshot}.")
        if reason := why_too_little_kept(saved.rule, self.store_format):
            raise UndecidedError(f"Cannot read store {self.store.name} from {self.snapshot}: {reason}.")
        return SnapshotStart.of(self.snapshot, saved, list(filter(None, partitions)))


def store_layouts(source: LogSource, request: ChangelogRequest) -> list[StoreLayout]:
    """Of all stores that are in any of the request's tasks."""
    stores = discover_layout(_evidence(source, request), source).stores
    subtopologies = {task.subtopology for task in request.tasks}
    return [each for each in stores if not request.tasks or each.subtopology.known in (None, *subtopologies)]


def _evidence(source: LogSource, request: ChangelogRequest) -> Evidence:
    snapshot = snapshot_in_use(source, None, request.until)
    evidence = read_clues(request.application_id, request.clues, request.scratch_dir, request.state_dir, snapshot)
    evidence.remember(snapshot, source)
    if request.state_dir and not evidence.tasks:
        evidence.tasks = read_tasks(request.state_dir / evidence.application_id, request.scratch_dir)
    return evidence


def find_changelog(source: LogSource, request: ChangelogRequest) -> Changelog:
    snapshot, evidence = snapshot_in_use(source, None, request.until), _evidence(source, request)
    (store,) = discover_layout(evidence, source, [request.store]).stores
    warnings: list[str] = []
    if request.assume_defaults:
        store, warnings = assume_defaults(store)
    if store.changelog.known == UNLOGGED:
        raise NotFoundError(
            f"Store {store.name} has no changelog.",
            "Read the store from a state directory instead: pass --state-dir without --from-changelog.",
        )
    if not store.changelog.settled:
        raise UndecidedError(
            f"The changelog of store {store.name} is not known: {store.changelog.source}.",
            "Supply --like, --topology or --layout, or pass --assume-defaults.",
        )
    offsets = EndOffsets(source, evidence.application_id, request.until).range_of(store, _partitions(store, request))
    if unbounded := set(offsets.bounds) - set(offsets.stops):
        raise UndecidedError(
            f"Store {store.name} is restored from the source topic partition {min(unbounded)}, for which the "
            "application's group has no committed offset. So it is not known which records the store has applied.",
            "Choose other partitions with --partition, or read the store from a state directory.",
        )
    has_records = offsets.has_records or has_saved_records(snapshot, store.name)
    store_format = _choose_format(store, request.assume_defaults or not has_records)
    if store_format.expires and not store.retention.settled and request.assume_defaults and store.retention.value:
        store = replace(store, retention=replace(store.retention, settled=True))
    if store.is_global and not store.verbatim.known:
        warnings.append(
            f"These are the records of topic {store.changelog.value}. If the application's processor changes them "
            f"on their way into global store {store.name}, the store has other rows."
        )
    if not (store.partitions.settled or request.partitions or request.tasks):
        warnings.append(
            f"Only the partitions up to {max(offsets.bounds).partition} of {store.changelog.value} are read. "
            "Other brokers may hold more: add their log directories, or give the number in a --layout file."
        )
    spans = [offsets.whole(partition) for partition in offsets.bounds]
    return Changelog(evidence.application_id, store, store_format, spans, [*warnings, *offsets.warnings], snapshot)


@contextmanager
def replay_store(
    source: LogSource,
    request: ChangelogRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> Iterator[StoreView]:
    """Restores the store into a scratch directory, which lasts as long as the context."""
    with replay_changelog(source, find_changelog(source, request), request, jobs, memory, on_progress) as view:
        yield view


@contextmanager
def replay_changelog(
    source: LogSource, log: Changelog, request: ChangelogRequest, jobs: int, memory: int, on_progress: OnProgress
) -> Iterator[StoreView]:
    store, store_format, warnings = log.store, log.store_format, list(log.warnings)
    retention = KEEP_EVERYTHING if request.include_expired else store.retention.known or KEEP_EVERYTHING
    if store_format.expires and not (store.retention.settled or request.include_expired):
        warnings.append(f"The retention of store {store.name} is not known, so rows that have expired are shown too.")
    groups = [tuple(log.spans)] if store.is_global else [(span,) for span in log.spans]
    with scratch_directory(request.scratch_dir) as scratch:
        paths = [
            store_path(Path(scratch, str(n)), store.name, segmented=store_format.segmented) for n in range(len(groups))
        ]
        work = [
            StoreJob(path, rows_from(log.snapshot_start(spans), store_format, retention, spans))
            for path, spans in zip(paths, groups, strict=True)
        ]
        with closing(run_jobs(work, JobContext(source, scratch, memory), jobs, on_progress)) as ended:
            built = dict(ended)
        parts = [
            TaskStore(
                *_task_and_partition(store, groups[index][0]),
                read_store_dir(job.path).databases,
                store_format.oldest_visible(retention, built[index].stream_time),
            )
            for index, job in enumerate(work)
        ]
        yield StoreView(log.application_id, store.name, store_format, parts, warnings, request.scratch_dir)


def key_history(source: LogSource, log: Changelog, *queries: Query) -> Iterator[LoggedEntry]:
    """The committed records of the queries' keys that the log still has, tombstones too, oldest first."""
    # Every kind's changelog key contains the key itself, and that is far quicker to test than to decode.
    contains_a_key = re.compile(b"|".join(re.escape(query.key or b"") for query in queries)).search
    for span in log.spans if queries else ():
        for records, _ in source.read(span, headers=True):
            for record in (each for each in records if contains_a_key(each[0])):
                entries = _decoded(log.store_format, record)
                wanted = (entry for entry in entries if any(_is_wanted(entry, query) for query in queries))
                yield from (LoggedEntry(span.partition.partition, record[4], entry) for entry in wanted)


def logged_entries(source: LogSource, log: Changelog) -> Iterator[Entry]:
    """What the log's records say, whether or not later ones have replaced them. Tombstones are left out."""
    return (each.entry for each in key_history(source, log, Query()) if each.entry.value is not None)


def _is_wanted(entry: Entry, query: Query) -> bool:
    """Times mean what they do in the store. Where its keys have none, they are those of the records."""
    bounds = [entry.details.get(name) for name in ("window_start", "session_start", "session_end")]
    times = [time for time in bounds if isinstance(time, int)] or [max(entry.timestamp or 0, 0)]
    return query.wants_key(entry.key) and times[-1] >= query.from_time and times[0] <= query.to_time


def _decoded(store_format: StoreFormat, record: Record) -> list[Entry]:
    try:
        return store_format.logged_entries(record)
    except MalformedError:
        return [Entry(record[0], record[1], record[2], record[3])]


def _choose_format(store: StoreLayout, take_default: bool) -> StoreFormat:
    """Kinds of one shape read alike, and the in-memory one shows all that a record has."""
    formats = [FORMATS[kind] for kind in store.possible_kinds if kind in FORMATS]
    if not formats:
        raise UnsupportedError(
            f"Store {store.name} is a custom store, so the format of its changelog is not known.",
            "To read the changelog as that of a built-in store, give that store's `kind` in a --layout file.",
        )
    if len(formats) == 1:
        return formats[0]
    shapes = list(dict.fromkeys(store_format.shape for store_format in formats))
    if len(shapes) > 1 and not take_default:
        raise UndecidedError(
            f"The changelog of store {store.name} fits several kinds of store: {listed(shapes)}.",
            f"Supply --like or --layout, or pass --assume-defaults to read it as {shapes[0]}.",
        )
    return next((each for each in FORMATS.values() if each.in_memory and each.shape == shapes[0]), formats[0])


def _partitions(store: StoreLayout, request: ChangelogRequest) -> list[int]:
    every = range(store.partitions.value or 0)
    tasks = [task for task in request.tasks if store.subtopology.known in (None, task.subtopology)]
    if request.tasks and not tasks:
        raise NotFoundError(f"Store {store.name} is in none of the tasks {listed(request.tasks)}.")
    wanted = {*request.partitions, *(task.partition for task in tasks if not task.is_global)}
    return sorted(wanted) or list(every)


def _task_and_partition(store: StoreLayout, span: Span) -> tuple[TaskId | None, int | None]:
    if store.is_global:
        return GLOBAL_TASK, None
    subtopology, partition = store.subtopology.known, span.partition.partition
    return None if subtopology is None else TaskId(subtopology, partition), partition
