"""What a fold is given and what it returns, in Python or in the Rust kernel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

from streamctl.formats.binary import MalformedError
from streamctl.log.scan import BatchStatus
from streamctl.model.summary import Tombstone
from streamctl.model.topics import LogSource, Record

DEFAULT_MEMORY: Final = 1 << 30

OnTombstones: TypeAlias = Callable[[list[Tombstone]], None]


@dataclass(frozen=True)
class JobContext:
    source: LogSource
    scratch: Path
    memory: int = DEFAULT_MEMORY
    """A job may sort in all of it. Workers are each given a share of what their processes leave."""
    cores: int = 1
    """More than one where there are more cores than jobs."""


@dataclass(frozen=True)
class Folded:
    blocks: Iterator[list[Record]]
    """In key order. One key's history may go on in the next block."""
    records: int
    """How many were read."""
    stream_time: int


class MalformedRecordsError(Exception):
    """Packed records do not parse. The message is the cause."""


class Watcher(NamedTuple):
    report: Callable[[int], None]
    """Is told how many offsets have been read so far."""
    check: Callable[[Record], None]
    """Is shown a record now and then, and may raise. A wrong kind of store shows in any of them."""


class Hit(NamedTuple):
    key: bytes | None
    value: bytes | None
    """Left empty, unless values are searched."""
    timestamp: int
    offset: int
    status: BatchStatus


class Found(NamedTuple):
    """What a search makes of one chunk."""

    records: int
    hits: list[Hit]
    keys: list[bytes]
    """At least those that are unlike the keys before them."""


def short_key(offset: int) -> MalformedError:
    return MalformedError(f"the key at offset {offset} is too short to end in a time")
