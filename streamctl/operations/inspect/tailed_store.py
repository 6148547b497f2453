"""One store of a running application, with the tail of its changelog laid over the rows on disk."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, Evidence, read_clues
from streamctl.errors import StreamctlError
from streamctl.fold.context import JobContext
from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED, Fact, StoreLayout
from streamctl.model.names import listed
from streamctl.model.progress import OnProgress
from streamctl.model.retention import KEEP_EVERYTHING
from streamctl.model.topics import LogSource, Span, TopicInfo
from streamctl.state.directory import read_store_dir, store_path
from streamctl.state.locate import task_dirs
from streamctl.stores.build import StoreJob
from streamctl.stores.end_offsets import ChangelogRange, EndOffsets, Until
from streamctl.stores.local import LocalStore, partitions_of
from streamctl.stores.query import StoreView, TaskStore
from streamctl.stores.reading import read_task
from streamctl.stores.tail import TailRows, flushed_to
from streamctl.workers.pool import run_jobs

_SHORT = 200_000
"""Fewer offsets than this are read sooner than workers start."""


class NoTailError(Exception):
    """Why a store's changelog cannot be added. The rows on disk are then shown, as they are with no cluster."""


@dataclass(frozen=True)
class TailReader:
    source: LogSource
    clues: Clues
    assume_defaults: bool
    jobs: int
    memory: int

    def current(self, view: StoreView, application_dir: Path, scratch: Path, on_progress: OnProgress) -> StoreView:
        directories, source = task_dirs(application_dir), self.source
        if any(each.task and each.task.named_topology for each in directories):
            raise NoTailError("The changelogs of named topologies cannot be added.")
        tasks = [read_task(each, view.scratch_dir, {view.name}) for each in directories]
        evidence = replace(read_clues(application_dir.name, self.clues, view.scratch_dir), tasks=tasks)
        (store,) = discover_layout(evidence, source, [view.name], must_exist=False).stores
        store = _doubting_unlogged(store, evidence)
        if self.assume_defaults and not store.changelog.settled and store.changelog.value not in (None, UNLOGGED):
            store = replace(store, changelog=replace(store.changelog, settled=True))
            assumed = f"Assumed that topic {store.changelog.value} is the changelog of store {store.name}."
            view = replace(view, warnings=[*view.warnings, assumed])
        _require_changelog(store)
        held = {each.task.id: each for each in evidence.copies_of(view.name, None)}
        if not all(part.task in held for part in view.parts):
            raise NoTailError(f"The tasks of store {view.name} have just moved. Run the command again.")
        copies = [held[part.task] for part in view.parts if part.task]
        store_format = self._format_of(view, store, copies)
        numbers = {each.partition for copy in copies for each in partitions_of(store, copy.task.id)}
        ends = EndOffsets(source, evidence.application_id, Until(), explains_open_transactions=False)
        offsets, topic = ends.range_of(store, numbers), store.changelog.value or ""
        if set(offsets.bounds) - set(offsets.stops):
            raise NoTailError(f"The group has not committed an offset in {topic}, the source of store {view.name}.")
        info = source.describe([topic])[topic]
        tails = [self._tail(copy, store, store_format, offsets, info, view.scratch_dir) for copy in copies]
        work = [
            StoreJob(store_path(scratch / str(number), view.name, segmented=store_format.segmented), tail)
            for number, tail in enumerate(tails)
        ]
        needed = [job for job, tail in zip(work, tails, strict=True) if tail.length or not tail.is_overlay]
        workers = self.jobs if sum(job.length for job in needed) > _SHORT else 1
        with closing(run_jobs(needed, JobContext(source, scratch, self.memory), workers, on_progress)) as ended:
            list(ended)
        return replace(
            view,
            format_or_reason=store_format,
            parts=list(map(_with_tail, view.parts, copies, tails, (job.path for job in work))),
            warnings=[*view.warnings, *offsets.warnings, *_doubts(store, tails, offsets)],
        )

    def _format_of(self, view: StoreView, store: StoreLayout, copies: list[LocalStore]) -> StoreFormat:
        """A store with no row on disk shows its kind only in its column families and its changelog."""
        if isinstance(view.format_or_reason, StreamctlError):
            raise NoTailError(f"The kind of store {view.name} is not known.")
        formats = [FORMATS[kind] for kind in store.possible_kinds if kind in FORMATS and not FORMATS[kind].in_memory]
        if any(copy.samples for copy in copies) or not formats:
            return view.format_or_reason
        shapes = list(dict.fromkeys(each.shape for each in formats))
        if len(shapes) > 1 and not self.assume_defaults and self._has_records(store, copies):
            raise NoTailError(
                f"Store {view.name} has no row on disk yet, and its changelog fits several kinds: {listed(shapes)}. "
                f"Give the store's kind in a --layout file, or pass --assume-defaults to read it as {shapes[0]}."
            )
        return formats[0]

    def _has_records(self, store: StoreLayout, copies: list[LocalStore]) -> bool:
        partitions = [each for copy in copies for each in partitions_of(store, copy.task.id)]
        return ChangelogRange(self.source.bounds(partitions)).has_records

    def _tail(
        self,
        copy: LocalStore,
        store: StoreLayout,
        store_format: StoreFormat,
        offsets: ChangelogRange,
        info: TopicInfo,
        scratch: Path | None,
    ) -> TailRows:
        bounds = {each: offsets.bounds[each] for each in partitions_of(store, copy.task.id)}
        # Listed again now that the ends are fixed, so that every record before them has its segment.
        databases = read_store_dir(copy.directory.path).databases
        is_unchanged = databases == copy.directory.databases
        flushed = flushed_to(copy, store_format, info, bounds, self.source, scratch) if is_unchanged else None
        starts = {each: max((flushed or {}).get(each, 0), bounds[each].start) for each in bounds}
        spans = [Span(each, start, max(start, offsets.stops[each])) for each, start in starts.items()]
        retention = (store_format.has_versions and store.retention.known) or KEEP_EVERYTHING
        segments = [segment for segment, _ in databases if segment is not None]
        return TailRows(store_format, retention, spans, segments, is_overlay=flushed is not None)


def _doubting_unlogged(store: StoreLayout, evidence: Evidence) -> StoreLayout:
    """From 4.3, a store that has never flushed has no offsets, just like one that has no changelog."""
    is_stated = evidence.declared(store.name).facts(evidence.application_id).changelog.settled
    has_flushed = any(copy.samples for copy in evidence.copies_of(store.name, None))
    if store.changelog.known != UNLOGGED or is_stated or has_flushed:
        return store
    feeding = evidence.topology.feeding_topic(store.name) if evidence.topology else None
    return replace(store, changelog=Fact(feeding, "it has no changelog topic of its own"))


def _require_changelog(store: StoreLayout) -> None:
    if store.changelog.known == UNLOGGED:
        raise NoTailError(f"Store {store.name} has no changelog to take them from.")
    if not store.changelog.settled:
        topic = store.changelog.value
        guess = f" To take topic {topic} for it, pass --assume-defaults." if topic not in (None, UNLOGGED) else ""
        raise NoTailError(
            f"The changelog of store {store.name} is not known: {store.changelog.source}. "
            "Check the cluster. If a source topic serves as the changelog, give its `source_topic` in a --layout file."
            + guess
        )
    if store.is_global and store.verbatim.value is False:
        raise NoTailError(f"The rows of global store {store.name} are not the records of its topic.")


def _with_tail(part: TaskStore, copy: LocalStore, tail: TailRows, path: Path) -> TaskStore:
    built = read_store_dir(path).databases if path.exists() else ()
    current_to = {span.partition: span.stop - 1 for span in tail.spans}
    if tail.is_overlay:
        return replace(part, databases=copy.directory.databases, changes=dict(built), current_to=current_to)
    return replace(part, databases=built, current_to=current_to)


def _doubts(store: StoreLayout, tails: list[TailRows], offsets: ChangelogRange) -> Iterator[str]:
    if store.is_global and not store.verbatim.known:
        yield (
            f"The records of topic {store.changelog.value} were added as they are. If the application's processor "
            f"changes them on their way into global store {store.name}, the store has other rows."
        )
    spans = [span for tail in tails if not tail.store_format.expires for span in tail.spans]
    if cut := [span.partition for span in spans if 0 < span.start == offsets.bounds[span.partition].start]:
        yield f"The oldest records of {listed(cut)} have been deleted, so store {store.name} may have more rows."
