"""Log directories of brokers, as a source of changelogs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import javaproperties

from streamctl.errors import DamagedError, NotFoundError, UndecidedError
from streamctl.log.checkpoint import CLEANED, HIGH_WATERMARKS, LOG_STARTS
from streamctl.log.losses import RecordedOffsets, checkpointed, require_whole
from streamctl.log.partition import PartitionLog
from streamctl.log.scan import BatchStatus, committed_chunks, scan
from streamctl.model.topics import Bounds, Chunk, RawChunk, Span, TopicInfo, TopicPartition, Transaction
from streamctl.textfile import read_or_refuse

_PARTITION_DIRECTORY = re.compile(r"([A-Za-z0-9._-]+)-([0-9]{1,9})")
_LARGEST_SETTINGS = 1 << 20


class LogDirectories:
    """A LogSource. Log directories tell nothing of topic settings, groups or commits."""

    lists_everything = False

    def __init__(self, directories: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, directories))
        self._replicas: dict[TopicPartition, list[Path]] = {}
        self._logs: dict[TopicPartition, PartitionLog] = {}
        self._directories = directories
        for directory in directories:
            for partition, path in _list_partitions(directory):
                self._replicas.setdefault(partition, []).append(path)

    def cluster_id(self) -> str | None:
        files = [directory / "meta.properties" for directory in self._directories]
        return _agreed_value({_read_setting(file, "cluster.id") for file in files}, "belong to different clusters")

    def topics(self) -> Mapping[str, int]:
        return {topic: number + 1 for topic, number in sorted(self._replicas)}

    def holds(self, partition: TopicPartition) -> bool:
        return partition in self._replicas

    def describe(self, topics: Collection[str]) -> Mapping[str, TopicInfo]:
        return {topic: TopicInfo(topic_id) for topic, topic_id in self.topic_ids(topics).items()}

    def topic_ids(self, topics: Collection[str]) -> Mapping[str, str | None]:
        found: dict[str, set[str | None]] = {topic: set() for topic in topics}
        for (topic, _), paths in self._replicas.items():
            if topic in found:
                found[topic] |= {_read_setting(path / "partition.metadata", "topic_id") for path in paths}
        return {topic: _agreed_value(ids, f"hold different topics named {topic}") for topic, ids in found.items()}

    def bounds(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, Bounds]:
        return {partition: self._log(partition).bounds for partition in partitions}

    def sizes(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        return {partition: self._log(partition).size for partition in partitions}

    def group_ids(self) -> Collection[str]:
        return ()

    def lists_every_group(self) -> bool:
        return False

    def commits(self, group: str) -> Mapping[TopicPartition, int]:
        return {}

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        producer = self._log(partition).open_producer
        return None if producer is None else Transaction(producer)

    def first_offset_after(self, partition: TopicPartition, time: int) -> int | None:
        start, _, end = self._log(partition).bounds
        for batch, status in scan(self, Span(partition, start, end)):
            if status is BatchStatus.COMMITTED and batch.max_timestamp > time:
                for _, _, timestamp, _, offset in batch.all_records(start, end):
                    if timestamp > time:
                        return offset
        return None

    def current_at(self, partition: TopicPartition) -> int:
        return self._log(partition).written_at

    def count_present(self, span: Span) -> int:
        return sum(batch.count(span.start, span.stop) for batch, _ in scan(self, span))

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        return committed_chunks(self.raw(span), span)

    def raw(self, span: Span, *, is_stable: bool = False) -> Iterator[RawChunk]:
        return self._log(span.partition).raw(span.start, span.stop)

    def shared_by(self, readers: int) -> Self:
        return self

    def cleaned_to(self, partition: TopicPartition) -> int | None:
        return checkpointed(self._log(partition).directory, CLEANED, partition) or 0

    def close(self) -> None:
        """No file stays open between reads."""

    def high_watermark(self, partition: TopicPartition) -> int | None:
        """As last checkpointed, which a broker does every few seconds."""
        return checkpointed(self._log(partition).directory, HIGH_WATERMARKS, partition)

    def _log(self, partition: TopicPartition) -> PartitionLog:
        if partition not in self._replicas:
            raise NotFoundError(
                f"Partition {partition} is not in {self.name}.",
                "Add the log directory of a broker that holds the partition, with --from-log-dir, or choose other "
                "partitions with --partition.",
            )
        if partition not in self._logs:
            replicas = [_open_replica(path, partition) for path in self._replicas[partition]]
            self._logs[partition] = max(replicas, key=lambda log: log.bounds.end)
        return self._logs[partition]


def _list_partitions(directory: Path) -> list[tuple[TopicPartition, Path]]:
    if not directory.is_dir():
        raise NotFoundError(f"There is no log directory at {directory}.", "Check the path after --from-log-dir.")
    found = [
        (TopicPartition(match[1], int(match[2])), path)
        for path in directory.iterdir()
        if (match := _PARTITION_DIRECTORY.fullmatch(path.name)) and (path.is_dir() or path.is_symlink())
    ]
    if not found:
        raise NotFoundError(
            f"{directory} holds no partition.",
            "Give --from-log-dir one of the broker's log.dirs: the directory that has a <topic>-<partition> "
            "directory for each partition.",
        )
    return found


def _open_replica(path: Path, partition: TopicPartition) -> PartitionLog:
    recorded = RecordedOffsets.of(path, partition)
    log = PartitionLog(path, checkpointed(path, LOG_STARTS, partition) or 0)
    require_whole(log, partition, recorded)
    return log


def _read_setting(path: Path, name: str) -> str | None:
    try:
        return javaproperties.loads(read_or_refuse(path, _LARGEST_SETTINGS)).get(name)
    except javaproperties.InvalidUEscapeError as error:
        raise DamagedError(f"{path} is damaged: it has a malformed escape.") from error
    except FileNotFoundError:
        return None


def _agreed_value(values: set[str | None], disagreement: str) -> str | None:
    if len(values - {None}) > 1:
        raise UndecidedError(
            f"The log directories {disagreement}.", "Leave out the --from-log-dir that is out of date."
        )
    return next(iter(values - {None}), None)
