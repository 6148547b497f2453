"""Builds one store of one task, or brings a staged copy of it up to date."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from streamctl.errors import UndecidedError
from streamctl.fold.bench import Workbench
from streamctl.fold.records import Watcher, fold
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import Replay, RowBlock, StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Rows
from streamctl.model.retention import Retention
from streamctl.model.topics import Span, TopicPartition
from streamctl.state import files
from streamctl.state.database import open_database
from streamctl.state.directory import DatabaseDir, database_path, read_store_dir
from streamctl.state.writer import DatabaseWriter


@dataclass(frozen=True)
class StoreJob:
    path: Path
    """The store's directory in staging. What it already holds is caught up."""
    kind: str
    retention: Retention
    spans: tuple[Span, ...]
    """One for a task's store; one per partition for a global store."""
    offsets: Mapping[TopicPartition, int] | None = None
    """To be saved in each database."""
    stream_time: int | None = None
    """That of the rows already there, if it is known."""
    needs_a_segment: bool = False
    """4.3 and later keep a segmented store's offset in its segments, and wipe a task that has none."""

    @property
    def length(self) -> int:
        return sum(span.length for span in self.spans)

    def run(self, bench: Workbench, report: Callable[[int], None]) -> "Built":
        return build_store(self, bench, report)


@dataclass(frozen=True)
class Built:
    records: int
    stream_time: int


def build_store(job: StoreJob, bench: Workbench, report: Callable[[int], None]) -> Built:
    """`report` is told how many offsets have been read so far."""
    try:
        return _build(job, FORMATS[job.kind], bench, report)
    except MalformedError as error:
        raise UndecidedError(
            f"{job.spans[0].partition} does not fit store {job.path.name} as a {job.kind} store: {error}.",
            "Check the store's kind with streamctl discover, and correct it in a --layout file.",
        ) from error


def _build(job: StoreJob, form: StoreFormat, bench: Workbench, report: Callable[[int], None]) -> Built:
    existing = read_store_dir(job.path).databases if job.path.exists() else ()
    stream_time = job.stream_time
    if stream_time is None:
        stream_time = _find_stream_time(form, existing, bench.scratch)
    memory = bench.memory if form.rows_come_sorted else bench.memory // 2
    rule = replace(form.fold_rule(job.retention), headers=form.reads_headers)
    watcher = Watcher(report, form.check_record)
    with ExitStack() as stack:
        folded = stack.enter_context(fold(job.spans, rule, replace(bench, memory=memory), watcher, stream_time))
        before = None
        if existing and form.has_versions:
            before = stack.enter_context(open_database(existing[0].path, bench.scratch))
        blocks = form.rows(folded.blocks, Replay(job.retention, folded.stream_time, before))
        if not form.rows_come_sorted:
            blocks = _sorted(blocks, bench.scratch, memory)
        writers = _Writers(job, form, bench.scratch)
        for segment, rows in blocks:
            writers.of(segment).add(rows)
    writers.finish(existing, folded.stream_time)
    return Built(folded.records, folded.stream_time)


class _Writers:
    """A writer for each database of the store."""

    def __init__(self, job: StoreJob, form: StoreFormat, scratch: Path) -> None:
        self._job, self._form, self._scratch = job, form, scratch
        self._writers: dict[int | None, DatabaseWriter] = {}

    def of(self, segment: int | None) -> DatabaseWriter:
        if segment not in self._writers:
            families = [envelope.family for envelope in self._form.envelopes]
            self._writers[segment] = DatabaseWriter(database_path(self._job.path, segment), families, self._scratch)
        return self._writers[segment]

    def finish(self, existing: Iterable[DatabaseDir], stream_time: int) -> None:
        retention = self._job.retention
        oldest = retention.oldest_live_segment(stream_time) * retention.segment_interval
        for segment, path in existing:
            if segment is not None and segment < oldest:
                files.remove(path)
            else:
                self.of(segment)
        if not self._form.segmented:
            self.of(None)
        elif not self._writers and self._job.needs_a_segment:
            self.of(0)
        for writer in self._writers.values():
            writer.finish(self._job.offsets)
        self._job.path.mkdir(parents=True, exist_ok=True)


def _find_stream_time(form: StoreFormat, existing: tuple[DatabaseDir, ...], scratch: Path) -> int:
    if not existing or not form.expires:
        return -1
    newest = existing[-1]
    with open_database(newest.path, scratch) as database:
        return max(form.find_stream_time(Rows(database, form.envelopes)), newest.segment or -1)


def _sorted(blocks: Iterable[RowBlock], scratch: Path, memory: int) -> Iterator[RowBlock]:
    """The second sort, for formats whose rows are ordered otherwise than their changelog keys."""
    with Sorter[tuple[bytes, bytes | None, int | None]](scratch, memory, latest_only=False) as sorter:
        for segment, rows in blocks:
            sorter.add([(key, value, segment) for key, value in rows])
        for block in sorter.blocks():
            for segment, run in groupby(block, itemgetter(2)):
                yield RowBlock(segment, [(key, value) for key, value, _ in run])
