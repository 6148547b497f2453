"""Builds one store of one task, or brings a staged copy of it up to date."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamctl.errors import FREE_SPACE, NoSpaceError, StreamctlError, UndecidedError, hint_for, lack_of_space
from streamctl.fold.context import JobContext
from streamctl.formats.base import RowBlock
from streamctl.formats.binary import MalformedError
from streamctl.model.topics import Span, TopicPartition
from streamctl.state import files
from streamctl.state.directory import DatabaseDir, database_path, read_store_dir
from streamctl.state.writer import DatabaseWriter
from streamctl.stores.rows import KernelRows, RowSource, find_stream_time


@dataclass(frozen=True)
class Built:
    records: int
    stream_time: int


@dataclass(frozen=True)
class StoreJob:
    path: Path
    """The store's directory in staging. What it already holds is caught up."""
    source: RowSource
    offsets: Mapping[TopicPartition, int] | None = None
    """To be saved in each database."""
    stream_time: int | None = None
    """That of the rows already there, if it is known."""
    needs_a_segment: bool = False
    """4.3 and later keep a segmented store's offset in its segments, and wipe a task that has none."""
    levels: int | None = None
    """The application's RocksDB `num_levels`, if it is known."""

    @property
    def length(self) -> int:
        return self.source.length

    @property
    def spans(self) -> Sequence[Span]:
        return self.source.spans

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Built:
        try:
            return self._build(job_context, report)
        except MalformedError as error:
            raise UndecidedError(
                f"{self.source.name} does not fit store {self.path.name} as a {self.source.store_format.kind} store: "
                f"{error}.",
                "Check the store's kind with `streamctl discover`, and give the right `kind` in a --layout file.",
            ) from error
        except OSError as error:
            if cause := lack_of_space(error):  # A sort's file has no name.
                raise NoSpaceError(f"Cannot write in {job_context.scratch}: {cause}.", FREE_SPACE) from error
            if error.filename:  # The kernel's errors name no file.
                raise
            raise StreamctlError(f"Cannot build the store {self.path}: {error}.", hint_for(str(error))) from error

    def _build(self, job_context: JobContext, report: Callable[[int], None]) -> Built:
        existing = read_store_dir(self.path).databases if self.path.exists() else ()
        stream_time = self.stream_time
        if stream_time is None:
            stream_time = find_stream_time(self.source.store_format, existing, job_context.scratch)
        writers = _Writers(self, job_context.scratch)
        with self.source.read(job_context, report, existing, stream_time) as changes:
            writers.add(changes.blocks)
        writers.finish(existing, changes.stream_time)
        return Built(changes.records, changes.stream_time)


class _Writers:
    """A writer for each database of the store."""

    def __init__(self, job: StoreJob, scratch: Path) -> None:
        self._job, self._format, self._scratch = job, job.source.store_format, scratch
        self._writers: dict[int | None, DatabaseWriter] = {}

    def add(self, blocks: Iterable[RowBlock]) -> None:
        if isinstance(blocks, KernelRows):
            blocks.write(lambda segment: self.of(segment).files)
            return
        for segment, rows in blocks:
            self.of(segment).add(rows)

    def of(self, segment: int | None) -> DatabaseWriter:
        if segment not in self._writers:
            families = [envelope.family for envelope in self._format.envelopes]
            path = database_path(self._job.path, segment)
            self._writers[segment] = DatabaseWriter(path, families, self._scratch, self._job.levels)
        return self._writers[segment]

    def finish(self, existing: Iterable[DatabaseDir], stream_time: int) -> None:
        retention = self._job.source.retention
        oldest = retention.oldest_live_segment(stream_time) * retention.segment_interval
        for segment, path in existing:
            if segment is not None and segment < oldest:
                files.remove(path)
            else:
                self.of(segment)
        if not self._format.segmented:
            self.of(None)
        elif not self._writers and self._job.needs_a_segment:
            self.of(0)
        for writer in self._writers.values():
            writer.finish(self._job.offsets)
        self._job.path.mkdir(parents=True, exist_ok=True)
