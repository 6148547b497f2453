"""Detects missing segments in a copy of a partition, from the offsets that the broker records in other files.

Offsets alone do not show it: retention removes a log's first segments, and compaction leaves gaps between the others.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from streamctl.errors import DamagedError
from streamctl.log.checkpoint import CLEANED, HIGH_WATERMARKS, LOG_STARTS, read_checkpoint
from streamctl.log.partition import PartitionLog
from streamctl.model.topics import TopicPartition
from streamctl.textfile import read_or_refuse

_EPOCH_START = re.compile(r"^[0-9]+ ([0-9]{1,19})\n", re.MULTILINE)
_SNAPSHOT = re.compile(r"([0-9]{20})\.snapshot")


@dataclass(frozen=True)
class RecordedOffsets:
    """Where the broker's files say that the log starts and ends. Read before the log, which may still be growing."""

    start: int | None
    end: int

    @classmethod
    def of(cls, replica: Path, partition: TopicPartition) -> Self:
        epochs = replica / "leader-epoch-checkpoint"
        text = read_or_refuse(epochs).decode(errors="replace") if epochs.exists() else ""
        epoch_starts = list(map(int, _EPOCH_START.findall(text)))
        snapshots = [int(match[1]) for path in replica.iterdir() if (match := _SNAPSHOT.fullmatch(path.name))]
        # Both files lag behind a start that moves, so the higher is right.
        starts = [
            each for each in (checkpointed(replica, LOG_STARTS, partition), *epoch_starts[:1]) if each is not None
        ]
        watermark = checkpointed(replica, HIGH_WATERMARKS, partition) or 0
        return cls(max(starts, default=None), max([watermark, *epoch_starts, *snapshots]))


def require_whole(log: PartitionLog, partition: TopicPartition, recorded: RecordedOffsets) -> None:
    for cause in _losses(log, partition, recorded):
        raise DamagedError(
            f"{log.directory} lacks records: {cause}.",
            "Copy the whole log directory again, use the leader's log directory, or read the topic from the cluster "
            "with --bootstrap-server.",
        )


def checkpointed(replica: Path, file_name: str, partition: TopicPartition) -> int | None:
    path = replica.parent / file_name
    # A broker creates these files empty, and fills them some time later.
    return read_checkpoint(path).get(partition) if path.exists() and path.stat().st_size else None


def _losses(log: PartitionLog, partition: TopicPartition, recorded: RecordedOffsets) -> Iterator[str]:
    if log.bounds.end < recorded.end:
        yield f"the log ends at offset {log.bounds.end}, but the broker had reached {recorded.end}"
    if recorded.start is not None and recorded.start < log.first_segment:
        yield (
            f"the log starts at offset {recorded.start}, but its first segment at {log.first_segment}. "
            "The segments before that are lost, or lie in tiered storage"
        )
    # A follower copies the gaps that its leader's cleaner made. Those also show inside segments.
    cleaned_to = checkpointed(log.directory, CLEANED, partition) or 0
    if (log.directory.parent / CLEANED).exists() and log.last_inner_gap <= cleaned_to:
        for gap in (each for each in log.gaps_between_segments if each.stop > max(cleaned_to, log.bounds.start)):
            yield f"no segment has the offsets from {gap.start} to {gap.stop - 1}, which the cleaner has not reached"
