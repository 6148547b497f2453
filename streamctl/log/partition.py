"""One partition's log on disk, read as a read_committed consumer would see it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from streamctl.errors import StaleError
from streamctl.log.batch import Batch, damaged
from streamctl.log.segment import list_segments, read_segment
from streamctl.model.topics import Bounds, Chunk, Record

_CHUNK_RECORDS = 1_000


class PartitionLog:
    """Goes through the log once when made, since a transaction's fate is written after its records.

    The markers are the evidence, not the .txnindex files: a copy may lack those without showing it.
    """

    def __init__(self, directory: Path, checkpointed_start: int) -> None:
        self.directory = directory
        self._segments = list_segments(directory)
        self._aborted: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._open: dict[int, int] = {}
        end = 0
        for base_offset, path in self._segments.items():
            if base_offset < end:
                raise damaged(str(path), f"the segment before it already reaches offset {end - 1}")
            end = base_offset
            for batch in read_segment(path, base_offset):
                self._follow_transaction(batch)
                end = batch.next_offset
        start = min(max(checkpointed_start, min(self._segments)), end)
        self.bounds = Bounds(start, max(start, min(self._open.values(), default=end)), end)
        stats = [path.stat() for path in self._segments.values()]
        self.size = sum(stat.st_size for stat in stats)
        self.written_at = int(stats[-1].st_mtime * 1000)

    @property
    def open_producer(self) -> int | None:
        return min(self._open, key=self._open.__getitem__, default=None)

    def read(self, start: int, stop: int) -> Iterator[Chunk]:
        records: list[Record] = []
        for batch in self._batches(start, stop):
            if self._is_committed_data(batch):
                records += batch.records(start, stop)
            if len(records) >= _CHUNK_RECORDS:
                yield Chunk(records, min(batch.next_offset, stop))
                records = []
        yield Chunk(records, stop)

    def count_present(self, start: int, stop: int) -> int:
        return sum(batch.count(start, stop) for batch in self._batches(start, stop))

    def first_offset_after(self, time: int) -> int | None:
        start, _, end = self.bounds
        for batch in self._batches(start, end):
            later = batch.max_timestamp > time and self._is_committed_data(batch)
            if later and (offset := batch.first_offset_after(time, start)) is not None:
                return offset
        return None

    def _follow_transaction(self, batch: Batch) -> None:
        if batch.is_marker:
            first = self._open.pop(batch.producer_id, None)
            if first is not None and batch.is_abort_marker():
                self._aborted[batch.producer_id].append((first, batch.base_offset))
        # The cleaner may keep an emptied batch, for its producer's sake, and drop the marker after it.
        elif batch.is_transactional and not batch.is_empty:
            self._open.setdefault(batch.producer_id, batch.base_offset)

    def _is_committed_data(self, batch: Batch) -> bool:
        if batch.is_marker:
            return False
        aborted = self._aborted.get(batch.producer_id, [])
        begun = bisect_right(aborted, batch.base_offset, key=lambda transaction: transaction[0])
        return not (begun and batch.base_offset < aborted[begun - 1][1])

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        bases = list(self._segments)
        for base_offset in bases[max(bisect_right(bases, start) - 1, 0) :]:
            try:
                for batch in read_segment(self._segments[base_offset], base_offset):
                    if batch.base_offset < stop and batch.next_offset > start:
                        yield batch
                    if batch.next_offset >= stop:
                        return
            except FileNotFoundError as error:
                raise StaleError(
                    f"{error.filename} went away while the log was being read.",
                    "Stop the broker first, or read a copy of its log directory.",
                ) from error
