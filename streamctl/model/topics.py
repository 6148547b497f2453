"""Topics, their records, and the interface through which they are read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

from streamctl.model.retention import FOREVER

NO_TOPIC_ID: Final = "A" * 22
"""Sixteen zeros, which brokers give for a topic that has no id, as all have before Kafka 2.8."""

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

Record: TypeAlias = tuple[bytes, bytes | None, int, Headers | None, int]
"""Key, value, timestamp, headers, offset. A plain tuple, since millions are made."""


def payload_size(records: Sequence[tuple[Any, ...]]) -> int:
    """Of the keys and values, which come first in each."""
    return sum(map(len, map(itemgetter(0), records))) + sum(map(len, filter(None, map(itemgetter(1), records))))


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class Commit(NamedTuple):
    offset: int
    metadata: str = ""


@dataclass(frozen=True)
class NewTopic:
    name: str
    partitions: int
    replication_factor: int | None
    """None for the broker's default."""
    settings: dict[str, str]


class Member(NamedTuple):
    """Of a consumer group."""

    id: str
    instance_id: str | None
    client_id: str
    host: str

    def __str__(self) -> str:
        return f"{self.instance_id or self.client_id} on {self.host}"


class Chunk(NamedTuple):
    """Committed records in offset order. Those without a key are left out, as Streams skips them."""

    records: list[Record]
    position: int
    """The next offset to read."""


class RawChunk(NamedTuple):
    """Record batches of one segment, as they are stored, and what it takes to tell their fates."""

    data: bytes
    """It may end in a part of a batch, which the next chunk then starts with."""
    origin: str
    """Names them in errors."""
    segment: int
    """Its base offset. Through a broker it is inferred, and can be a little off."""
    position: int
    """The next offset to read."""
    aborted: Sequence[tuple[int, int]] = ()
    """The producer and first offset of each aborted transaction that reaches into the batches."""
    open: Sequence[tuple[int, int]] = ()
    """The same of those that have not ended."""


class Bounds(NamedTuple):
    start: int
    stable: int
    """Where the oldest open transaction begins; the end if there is none."""
    end: int

    def share(self, span: "Span", size: int) -> int:
        """About how much of the log's `size` in bytes the span takes."""
        return size * span.length // max(self.end - self.start, 1)


class Span(NamedTuple):
    """The offsets of a partition from `start` up to, and without, `stop`."""

    partition: TopicPartition
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def read_by(self, chunk: RawChunk) -> int:
        """How many of the offsets lie behind, once the chunk has been read."""
        return max(min(chunk.position, self.stop) - self.start, 0)


class Transaction(NamedTuple):
    """One that is still open."""

    producer_id: int
    transactional_id: str | None = None
    started_at: int | None = None
    """Only its coordinator knows this and the above."""

    def __str__(self) -> str:
        return f"producer {self.producer_id}" + (f" ({self.transactional_id})" if self.transactional_id else "")


@dataclass(frozen=True)
class TopicInfo:
    """Each property for a setting is None where that setting cannot be read. None of them assumes a default."""

    id: str | None = None
    """None or NO_TOPIC_ID for a topic that has none."""
    config: Mapping[str, str] = field(default_factory=dict)
    """The effective settings. Empty where they cannot be read."""
    overrides: Collection[str] = ()
    """The names of those settings that were made for this topic."""

    @property
    def real_id(self) -> str | None:
        return None if self.id == NO_TOPIC_ID else self.id

    @property
    def has_settings(self) -> bool:
        return bool(self.config)

    @property
    def cleanup_policy(self) -> str | None:
        return self.config.get("cleanup.policy")

    @property
    def policies(self) -> set[str]:
        """compact, delete or both. Empty where the settings cannot be read, and for a topic that keeps everything."""
        return {each.strip() for each in self.config.get("cleanup.policy", "").split(",") if each.strip()}

    @property
    def compacts(self) -> bool | None:
        return "compact" in self.policies if "cleanup.policy" in self.config else None

    @property
    def deletes(self) -> bool | None:
        """Whether `retention` and `retention_bytes` apply."""
        return "delete" in self.policies if "cleanup.policy" in self.config else None

    @property
    def tombstone_retention(self) -> int | None:
        """delete.retention.ms, or FOREVER. Redpanda reports -1 for tombstones that are never removed."""
        return self._limit("delete.retention.ms")

    @property
    def retention(self) -> int | None:
        """retention.ms, or FOREVER."""
        return self._limit("retention.ms")

    @property
    def retention_bytes(self) -> int | None:
        """FOREVER for no limit."""
        return self._limit("retention.bytes")

    @property
    def min_compaction_lag(self) -> int | None:
        return self.number("min.compaction.lag.ms")

    @property
    def max_compaction_lag(self) -> int | None:
        return self.number("max.compaction.lag.ms")

    @property
    def min_dirty_ratio(self) -> float | None:
        ratio = self.config.get("min.cleanable.dirty.ratio")
        return None if ratio is None else float(ratio)

    @property
    def segment_ms(self) -> int | None:
        return self.number("segment.ms")

    @property
    def segment_bytes(self) -> int | None:
        return self.number("segment.bytes")

    def number(self, setting: str) -> int | None:
        return int(self.config[setting]) if setting in self.config else None

    def _limit(self, setting: str) -> int | None:
        value = self.number(setting)
        return FOREVER if value is not None and value < 0 else value


class LogSource(Protocol):
    """A cluster, or log directories. It can be pickled, for worker processes."""

    @property
    def name(self) -> str: ...

    @property
    def lists_everything(self) -> bool:
        """A log directory holds only the partitions of one broker."""

    def cluster_id(self) -> str | None: ...

    def topics(self) -> Mapping[str, int]:
        """Each topic with its number of partitions."""

    def holds(self, partition: TopicPartition) -> bool:
        """Whether a partition of one of the topics can be read here."""

    def describe(self, topics: Collection[str]) -> Mapping[str, TopicInfo]: ...

    def topic_ids(self, topics: Collection[str]) -> Mapping[str, str | None]:
        """Read afresh at each call."""

    def bounds(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, Bounds]: ...

    def sizes(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        """Bytes on the broker's disk, for those partitions where that can be learnt."""

    def group_ids(self) -> Collection[str]: ...

    def lists_every_group(self) -> bool:
        """False if `group_ids` may leave some out."""

    def commits(self, group: str) -> Mapping[TopicPartition, int]: ...

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        """The oldest one, if it can be learnt."""

    def first_offset_after(self, partition: TopicPartition, time: int) -> int | None: ...

    def high_watermark(self, partition: TopicPartition) -> int | None:
        """Where the log is known to be replicated to, if that may be short of its end."""

    def current_at(self, partition: TopicPartition) -> int:
        """The epoch milliseconds at which this log is known to have lacked nothing."""

    def count_present(self, span: Span) -> int:
        """How many offsets still hold a record of any sort, markers and aborted ones included."""

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        """Yields the whole span or raises. Headers may be left out unless they are asked for."""

    def raw(self, span: Span, *, is_stable: bool = False) -> Iterator[RawChunk]:
        """The first and the last batch may reach beyond the span. `is_stable` if no transaction in it is open."""

    def shared_by(self, readers: int) -> "LogSource":
        """The source for each of several processes, which together keep to its rate."""

    def cleaned_to(self, partition: TopicPartition) -> int | None:
        """The cleaner's checkpoint. Only a log directory shows it."""

    def close(self) -> None: ...
