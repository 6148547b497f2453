"""One partition's log on disk."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from streamctl.errors import DamagedError, StaleError, UnsupportedError
from streamctl.log.batch import PREFIX, Batch, damaged
from streamctl.log.scan import Transactions
from streamctl.model.topics import Bounds, RawChunk

_CHUNK_SIZE = 1 << 20

_SEGMENT_FILE = re.compile(r"([0-9]{20})\.(log|index|log\.swap)")


class PartitionLog:
    """Reads the whole log once when created, since a transaction's outcome is written after its records.

    The markers are the evidence, not the .txnindex files: a copy may lack those without showing it.
    """

    def __init__(self, directory: Path, checkpointed_start: int) -> None:
        self.directory = directory
        self._segments = _list_segments(directory)
        self._transactions = Transactions()
        self.first_segment = end = min(self._segments)
        self.gaps_between_segments: list[range] = []
        self.last_inner_gap = 0
        """The end of the last batch that lacks records, or that follows a gap in its segment."""
        for base_offset, path in self._segments.items():
            if base_offset < end:
                raise damaged(str(path), f"the segment before it already reaches offset {end - 1}")
            self.gaps_between_segments += [range(end, base_offset)] if end < base_offset else []
            end = base_offset
            for batch in _read_segment(path, base_offset):
                self._transactions.follow(batch)
                if batch.count(end, batch.next_offset) < batch.next_offset - end:
                    self.last_inner_gap = batch.next_offset
                end = batch.next_offset
        start = min(max(checkpointed_start, self.first_segment), end)
        self.bounds = Bounds(start, max(start, min(self._transactions.open.values(), default=end)), end)
        stats = [path.stat() for path in self._segments.values()]
        self.size = sum(stat.st_size for stat in stats)
        self.written_at = int(stats[-1].st_mtime * 1000)

    @property
    def open_producer(self) -> int | None:
        still_open = self._transactions.open
        return min(still_open, key=still_open.__getitem__, default=None)

    def raw(self, start: int, stop: int) -> Iterator[RawChunk]:
        bases = list(self._segments)
        for base_offset in bases[max(bisect_right(bases, start) - 1, 0) : bisect_right(bases, stop)]:
            path = self._segments[base_offset]
            try:
                yield from (self._chunk(run, base_offset) for run in _runs(path, base_offset, start, stop))
            except FileNotFoundError as error:
                raise StaleError(
                    f"{path} went away while the log was being read.",
                    "Stop the broker first, or read a copy of its log directory.",
                ) from error

    def _chunk(self, batches: list[Batch], segment: int) -> RawChunk:
        first, position = (batches[0].base_offset, batches[-1].next_offset) if batches else (segment, segment)
        chunk = RawChunk(b"".join(batch.data for batch in batches), str(self._segments[segment]), segment, position)
        return self._transactions.describe(chunk, first, position)


def _runs(path: Path, base_offset: int, start: int, stop: int) -> Iterator[list[Batch]]:
    """The batches that reach into the offsets, in at least one run, so that an empty segment shows too."""
    run: list[Batch] = []
    size = 0
    for batch in _read_segment(path, base_offset):
        if batch.base_offset >= stop:
            break
        if size >= _CHUNK_SIZE:
            yield run
            run, size = [], 0
        if batch.next_offset > start:
            run.append(batch)
            size += len(batch.data)
        if batch.next_offset >= stop:
            break  # What follows may be a write that a running broker has only begun.
    yield run


def _list_segments(directory: Path) -> dict[int, Path]:
    """The segment files by base offset, in order."""
    found = [match for path in sorted(directory.iterdir()) if (match := _SEGMENT_FILE.fullmatch(path.name))]
    segments = {int(match[1]): directory / match[0] for match in found if match[2] == "log"}
    for match in found:
        if match[2] == "log.swap":
            raise UnsupportedError(
                f"{directory / match[0]} shows that the broker stopped in the middle of a compaction.",
                "Start the broker once so that it finishes the compaction, or use the log of another replica.",
            )
        # Compaction leaves gaps between offsets, so a gap alone does not prove that a segment is lost.
        if int(match[1]) not in segments:
            raise damaged(str(directory), f"{match[0]} is there but its segment {match[1]}.log is not")
    if not segments:
        raise damaged(str(directory), "it holds no log segment")
    return segments


def _read_segment(path: Path, base_offset: int) -> Iterator[Batch]:
    next_offset = base_offset
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while (position := file.tell()) < size:
            where = f"The batch at byte {position} of {path}"
            prefix = file.read(PREFIX.size)
            if not any(prefix) and _only_zeros_follow(file):
                return  # log.preallocate pads the active segment.
            length = PREFIX.unpack(prefix)[1] if len(prefix) == PREFIX.size else size
            if not 0 <= length <= size - file.tell():
                raise _cut_short(path, position)
            batch = Batch(prefix + file.read(length), where)
            if batch.base_offset < next_offset:
                raise damaged(where, f"its offset {batch.base_offset} is out of order")
            next_offset = batch.next_offset
            yield batch


def _only_zeros_follow(file: BinaryIO) -> bool:
    position = file.tell()
    while block := file.read(1 << 20):
        if block.count(0) != len(block):
            file.seek(position)
            return False
    return True


def _cut_short(path: Path, position: int) -> DamagedError:
    return DamagedError(
        f"{path} is cut short or damaged in the batch at byte {position}.",
        "Copy the file again, or use the log of another replica. If this is the newest segment and the broker crashed "
        "while writing it, you can drop the incomplete batch, as the broker would. In a copy of the log directory, "
        f"run `truncate -s {position} {path.parent.name}/{path.name}`.",
    )
