"""Sends each record of a saved changelog to the partition of its key, by way of files in the scratch directory.

Each old partition is folded once, whatever the number of new ones.
"""

import marshal
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

from msgspec import Struct

from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import DamagedError
from streamctl.fold.context import Folded, JobContext, Watcher
from streamctl.fold.records import fold
from streamctl.fold.sorter import Sorter
from streamctl.formats.binary import I64, MalformedError, i64_at
from streamctl.formats.routing import KeyPart, with_context_partition, with_subscriber_partition
from streamctl.log.records import AnyRecord
from streamctl.model.topics import Record, Span, TopicPartition
from streamctl.operations.sources import open_log_dirs
from streamctl.snapshots.manifest import SavedRule

_POSITION_HEADERS = {"v", "c"}
_WITHOUT_REFERENCES = 2
"""The fastest version of marshal."""


class Route(Struct, frozen=True):
    """How keys are spread over `count` partitions."""

    partitioner: Partitioner
    part: KeyPart
    count: int

    def partitions(self, keys: Sequence[bytes]) -> list[int]:
        return list(map(self.partitioner.partition_of, self.part.of(keys), repeat(self.count)))

    def destinations(self, records: Sequence[AnyRecord], present: int) -> list[int]:
        """For records of a repartition topic. One that has no key stays where it is, if it can."""
        found = self.partitions([record[0] or b"" for record in records])
        return [present % self.count if each[0] is None else at for each, at in zip(records, found, strict=True)]


def live_blocks(folded: Folded, rule: SavedRule) -> Iterator[list[Record]]:
    """Without expired windows, and without tombstones unless they are a part of a history."""
    time_at, expired_before = rule.key_time_at, rule.expired_before(folded.stream_time)
    for block in folded.blocks:
        live = block if rule.history else [record for record in block if record[1] is not None]
        yield [e for e in live if i64_at(e[0], -time_at) >= expired_before] if time_at and expired_before > 0 else live


class Spread(Struct, frozen=True):
    directory: str
    """Of the backup."""
    topic: str
    partitions: int
    """How many the topic has in the backup."""
    rule: SavedRule
    route: Route
    only_changes: bool
    """The old partitions keep their records, and get a tombstone for each key that leaves."""
    is_buffer: bool = False
    subscribers: Route | None = None
    """For the subscriptions of a foreign-key join, where the referring rows go."""

    def file(self, scratch: Path, old: int) -> Path:
        return scratch / f"spread-{old}-{self.topic[-200:]}"

    @contextmanager
    def share(self, partition: int, context: JobContext) -> Iterator[Iterator[list[Record]]]:
        """Versions are sorted by time, since a restore drops one that lags too far behind the newest of any key."""
        blocks = (b for old in range(self.partitions) for b in _read(self.file(context.scratch, old), partition))
        if not self.rule.history:
            yield blocks
            return
        with Sorter[tuple[bytes, Record]](context.scratch, context.memory, latest_only=False) as sorter:
            for block in blocks:
                sorter.add([(I64.pack(record[2]), record) for record in block])
            yield ([record for _, record in block] for block in sorter.blocks())


@dataclass(frozen=True)
class _SpreadJob:
    spread: Spread
    old: int
    length = 0

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> None:
        spread, partition = self.spread, TopicPartition(self.spread.topic, self.old)
        try:
            with open_log_dirs([Path(spread.directory)]) as logs:
                start, stable, _ = logs.bounds([partition])[partition]
                in_backup = JobContext(logs, job_context.scratch, job_context.memory)
                watcher = Watcher(lambda read: None, lambda record: None)
                with fold([Span(partition, start, stable)], spread.rule.fold_rule, in_backup, watcher) as folded:
                    shares = map(self._shares, live_blocks(folded, spread.rule))
                    _write(spread.file(job_context.scratch, self.old), shares)
        except MalformedError as error:
            raise DamagedError(f"A record of {partition} does not fit its store: {error}.") from error

    def _shares(self, block: list[Record]) -> dict[int, list[Record]]:
        spread, old, keys = self.spread, self.old, [record[0] for record in block]
        targets, shares = spread.route.partitions(keys), defaultdict[int, list[Record]](list)
        moved = [_without_position(each) for each in block] if any(each[3] for each in block) else block
        if spread.subscribers:
            moved = _with_values(moved, with_subscriber_partition, spread.subscribers.partitions(keys))
        elif spread.is_buffer:
            moved = _with_values(moved, with_context_partition, targets)
        for target, before, record in zip(targets, block, moved, strict=True):
            if target != old or not spread.only_changes or record[1] != before[1]:
                shares[target].append(record)
        if spread.only_changes:
            shares[old] += [
                (e[0], None, e[2], None, 0) for target, e in zip(targets, block, strict=True) if target != old
            ]
        return shares


def spread_jobs(spreads: Iterable[Spread]) -> list[_SpreadJob]:
    return [_SpreadJob(spread, old) for spread in spreads for old in range(spread.partitions)]


def _with_values(block: list[Record], change: Callable[[bytes, int], bytes], partitions: list[int]) -> list[Record]:
    return [
        (key, value and change(value, partition), time, headers, offset)
        for (key, value, time, headers, offset), partition in zip(block, partitions, strict=True)
    ]


def _without_position(record: Record) -> Record:
    """The input offsets in a record's headers are those of the old task."""
    key, value, time, headers, offset = record
    if not headers or ("v", b"\x00") not in headers or "c" not in dict(headers):
        return record
    return key, value, time, [each for each in headers if each[0] not in _POSITION_HEADERS], offset


def _write(path: Path, blocks: Iterable[dict[int, list[Record]]]) -> None:
    """The blocks, then for each partition where its blocks are, and last where that index is."""
    index: dict[int, list[int]] = defaultdict(list)
    with path.open("wb") as file:
        for shares in blocks:
            for partition, records in shares.items():
                index[partition] += file.tell(), file.write(marshal.dumps(records, _WITHOUT_REFERENCES))
        position = file.tell()
        file.write(marshal.dumps(dict(index)) + I64.pack(position))


def _read(path: Path, partition: int) -> Iterator[list[Record]]:
    with path.open("rb") as file:
        file.seek(-I64.size, os.SEEK_END)
        file.seek(I64.unpack(file.read())[0])
        places = marshal.loads(file.read()).get(partition, [])
        for position, size in zip(places[::2], places[1::2], strict=True):
            yield marshal.loads(os.pread(file.fileno(), size, position))
