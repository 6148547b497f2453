"""The segment files of one partition."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from streamctl.errors import DamagedError, UnsupportedError
from streamctl.log.batch import PREFIX, Batch, damaged

_SEGMENT_FILE = re.compile(r"([0-9]{20})\.(log|index|log\.swap)")


def list_segments(directory: Path) -> dict[int, Path]:
    """The segment files by base offset, in order."""
    found = [match for path in sorted(directory.iterdir()) if (match := _SEGMENT_FILE.fullmatch(path.name))]
    segments = {int(match[1]): directory / match[0] for match in found if match[2] == "log"}
    for match in found:
        if match[2] == "log.swap":
            raise UnsupportedError(
                f"{directory / match[0]} shows that the broker stopped in the middle of a compaction.",
                "Start the broker once so that it finishes, or use the log of another replica.",
            )
        # Compaction leaves gaps between offsets, so only its index can give a lost segment away.
        if int(match[1]) not in segments:
            raise damaged(str(directory), f"{match[0]} is there but its segment {match[1]}.log is not")
    if not segments:
        raise damaged(str(directory), "it holds no log segment")
    return segments


def read_segment(path: Path, base_offset: int) -> Iterator[Batch]:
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
        "Copy it again, or use another replica. If a crash tore the last write of the newest segment, "
        f"cutting a copy to {position} bytes drops that write, as the broker would.",
    )
