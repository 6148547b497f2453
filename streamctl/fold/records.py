"""Folds a changelog into its records by key."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from streamctl.fold.context import Folded as Folded
from streamctl.fold.context import JobContext, short_key
from streamctl.fold.context import Watcher as Watcher
from streamctl.fold.path import is_native
from streamctl.fold.sorter import Sorter
from streamctl.formats.binary import I64
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.topics import LogSource, Record, Span


@contextmanager
def fold(
    spans: Sequence[Span], rule: FoldRule, job_context: JobContext, watcher: Watcher, stream_time: int = -1
) -> Iterator[Folded]:
    """`stream_time` is where an earlier fold of the same changelog left off."""
    if is_native():
        from streamctl.fold import native

        yield native.fold(spans, rule, job_context, watcher, stream_time)
        return
    with fold_records(_read(spans, rule, job_context.source, watcher), rule, job_context, stream_time) as folded:
        yield folded


@contextmanager
def fold_records(
    chunks: Iterable[list[Record]], rule: FoldRule, job_context: JobContext, stream_time: int = -1
) -> Iterator[Folded]:
    """The fold in Python, of records in the order of their log."""
    count = 0
    with Sorter[Record](job_context.scratch, job_context.memory, latest_only=rule.keep is Keep.LATEST) as sorter:
        for records in chunks:
            count += len(records)
            if rule.key_time_at is not None:
                stream_time = max(stream_time, _largest_key_time(records, rule.key_time_at))
            if rule.grace is not None:
                records, stream_time = _drop_late(records, rule.grace, stream_time)
            sorter.add(records)
        yield Folded(sorter.blocks(), count, stream_time)


@contextmanager
def in_log_order(blocks: Iterable[list[Record]], job_context: JobContext) -> Iterator[Iterator[list[Record]]]:
    """Sorts the folded records of one partition by their offsets again."""
    with Sorter[tuple[bytes, Record]](job_context.scratch, job_context.memory, latest_only=False) as sorter:
        for block in blocks:
            sorter.add([(I64.pack(record[4]), record) for record in block])
        yield ([record for _, record in block] for block in sorter.blocks())


def _read(spans: Sequence[Span], rule: FoldRule, source: LogSource, watcher: Watcher) -> Iterator[list[Record]]:
    done = 0
    for span in spans:
        for records, position in source.read(span, headers=rule.headers):
            if records:
                watcher.check(records[0])
            yield records
            watcher.report(done + position - span.start)
        done += span.length


def _largest_key_time(records: list[Record], from_end: int) -> int:
    try:
        return int(max([I64.unpack_from(record[0], -from_end)[0] for record in records], default=-1))
    except struct.error as error:
        offset = next(offset for key, _, _, _, offset in records if len(key) < from_end)
        raise short_key(offset) from error


def _drop_late(records: list[Record], grace: int, stream_time: int) -> tuple[list[Record], int]:
    kept = []
    for record in records:
        if record[2] >= max(stream_time - grace, 0):
            stream_time = max(stream_time, record[2])
            kept.append(record)
    return kept, stream_time
