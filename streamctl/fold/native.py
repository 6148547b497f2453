"""The folds of records.py, packed.py, summary.py and search.py, in the Rust kernel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from streamctl.fold import _kernel
from streamctl.fold.context import Folded, Found, Hit, JobContext, OnTombstones, Watcher, short_key
from streamctl.log.batch import batch_of, damaged, too_old
from streamctl.log.scan import BatchStatus
from streamctl.model.folding import FoldRule, Keep, Omitted, Packs, RowRule, WritesRows
from streamctl.model.summary import Horizon, SegmentSummary, Summary, SummaryRule, Tombstone
from streamctl.model.topics import RawChunk, Record, Span

T = TypeVar("T")

_MOST_THREADS = 4
"""That sort for one fold. The thread that parses cannot keep more of them busy."""
_OFFSETS_PER_THREAD = 50_000


def fold(spans: Sequence[Span], rule: FoldRule, job_context: JobContext, watcher: Watcher, stream_time: int) -> Folded:
    threads = min(job_context.cores, _MOST_THREADS, sum(span.length for span in spans) // _OFFSETS_PER_THREAD)
    kernel = _kernel.Fold(job_context.scratch, job_context.memory, threads, rule.keep is Keep.LATEST, rule, stream_time)

    def add(span: Span, chunk: RawChunk) -> tuple[Record | None, int]:
        with _translated_errors(chunk):
            return kernel.add(chunk, span.start, span.stop), span.read_by(chunk)

    add_each = _add_while_fetching if threads > 1 else map
    done = 0
    for span in spans:
        for first, read in add_each(partial(add, span), job_context.source.raw(span, is_stable=True)):
            if first:
                watcher.check(first)
            watcher.report(done + read)
        done += span.length
    return Folded(*kernel.finish())


def _add_while_fetching(add: Callable[[RawChunk], T], chunks: Iterable[RawChunk]) -> Iterator[T]:
    """Like `map`, but another thread adds each chunk while this one fetches the next."""
    with ThreadPoolExecutor(1) as thread:
        adding = None
        for chunk in chunks:
            if adding:
                yield adding.result()
            adding = thread.submit(add, chunk)
        if adding:
            yield adding.result()


def merge(streams: Sequence[Iterator[bytes]], keep: Keep) -> Iterator[list[Record]]:
    return _kernel.Blocks(streams, keep is Keep.LATEST)


def pack(blocks: Packs, rule: FoldRule, omitted: Omitted) -> Iterator[tuple[bytes, int]]:
    key_time = (rule.key_time_at, omitted.before_time) if rule.key_time_at and omitted.before_time else None
    try:
        while block := blocks.next_packed(omitted.tombstones, omitted.before_offset, key_time):
            yield block
    except _kernel.ShortKey as error:
        raise short_key(error.args[0]) from error


def write_rows(blocks: WritesRows, rule: RowRule, files_of: Callable[[int | None], Sequence[object]]) -> None:
    try:
        blocks.write_rows(rule, files_of)
    except _kernel.ShortKey as error:
        raise short_key(error.args[0]) from error


def summarize(
    span: Span,
    rule: SummaryRule,
    job_context: JobContext,
    report: Callable[[int], None],
    on_tombstones: OnTombstones | None,
) -> Summary:
    kernel = _kernel.Summarizer(job_context.scratch, job_context.memory)
    for chunk in job_context.source.raw(span):
        with _translated_errors(chunk):
            kernel.add(chunk, span.start, span.stop)
        report(span.read_by(chunk))
    fields = kernel.finish(*rule, on_tombstones and (lambda found: on_tombstones(list(map(Tombstone._make, found)))))
    fields["segments"] = [SegmentSummary(**each) for each in fields["segments"]]
    fields["horizons"] = list(map(Horizon._make, fields["horizons"]))
    return Summary(**fields)


def searcher(span: Span, patterns: frozenset[bytes], in_values: bool) -> Callable[[RawChunk], Found]:
    def search_chunk(chunk: RawChunk) -> Found:
        with _translated_errors(chunk):
            count, hits, keys = kernel.add(chunk, span.start, span.stop)
        return Found(
            count, [Hit(key, value, time, offset, statuses[status]) for key, value, time, offset, status in hits], keys
        )

    kernel, statuses = _kernel.Searcher(list(patterns), in_values), list(BatchStatus)
    return search_chunk


@contextmanager
def _translated_errors(chunk: RawChunk) -> Iterator[None]:
    """Raises the kernel's errors as the Python implementation raises them."""
    try:
        yield
    except _kernel.DamagedBatch as error:
        raise damaged(batch_of(chunk), error.args[0]) from error
    except _kernel.OldFormat as error:
        raise too_old(batch_of(chunk)) from error
    except _kernel.ShortKey as error:
        raise short_key(error.args[0]) from error
