"""Builds one store of one task, or brings a staged copy of it up to date."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from streamctl.errors import FREE_SPACE, NoSpaceError, UndecidedError, lack_of_space
from streamctl.fold.context import JobContext
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.retention import Retention
from streamctl.model.topics import Span, TopicPartition
from streamctl.state import files
from streamctl.state.directory import DatabaseDir, database_path, read_store_dir
from streamctl.state.writer import DatabaseWriter
from streamctl.stores.rows import Recipe, find_stream_time, replay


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
    levels: int | None = None
    """Those of the application's RocksDB, if they are known."""

    @property
    def length(self) -> int:
        return sum(span.length for span in self.spans)

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> "Built":
        return build_store(self, job_context, report)


@dataclass(frozen=True)
class Built:
    records: int
    stream_time: int


def build_store(job: StoreJob, job_context: JobContext, report: Callable[[int], None]) -> Built:
    """`report` is told how many offsets have been read so far."""
    try:
        return _build(job, FORMATS[job.kind], job_context, report)
    except MalformedError as error:
        raise UndecidedError(
            f"{job.spans[0].partition} does not fit store {job.path.name} as a {job.kind} store: {error}.",
            "Check the store's kind with streamctl discover, and correct it in a --layout file.",
        ) from error
    except OSError as error:
        if cause := lack_of_space(error):  # A sort's file has no name.
            raise NoSpaceError(f"Cannot write in {job_context.scratch}: {cause}.", FREE_SPACE) from error
        raise


def _build(job: StoreJob, store_format: StoreFormat, job_context: JobContext, report: Callable[[int], None]) -> Built:
    existing = read_store_dir(job.path).databases if job.path.exists() else ()
    stream_time = job.stream_time
    if stream_time is None:
        stream_time = find_stream_time(store_format, existing, job_context.scratch)
    with replay(Recipe(store_format, job.retention, job.spans, existing, stream_time), job_context, report) as replayed:
        writers = _Writers(job, store_format, job_context.scratch)
        for segment, rows in replayed.blocks:
            writers.of(segment).add(rows)
    writers.finish(existing, replayed.stream_time)
    return Built(replayed.records, replayed.stream_time)


class _Writers:
    """A writer for each database of the store."""

    def __init__(self, job: StoreJob, store_format: StoreFormat, scratch: Path) -> None:
        self._job, self._form, self._scratch = job, store_format, scratch
        self._writers: dict[int | None, DatabaseWriter] = {}

    def of(self, segment: int | None) -> DatabaseWriter:
        if segment not in self._writers:
            families = [envelope.family for envelope in self._form.envelopes]
            path = database_path(self._job.path, segment)
            self._writers[segment] = DatabaseWriter(path, families, self._scratch, self._job.levels)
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
