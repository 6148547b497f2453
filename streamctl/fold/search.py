"""Searches a log for byte strings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from streamctl.fold.context import Found, Hit, JobContext
from streamctl.fold.path import is_native
from streamctl.log.scan import BatchStatus, with_status
from streamctl.model.topics import RawChunk, Span

_MAX_TRIE_DEPTH = 50
_FEW_PATTERNS = 16
_LONGEST_END = 8
_LONGEST_SORT = 128
_FIRST_KEYS = 32


class KeySample:
    """The first keys, and the first of each length and first byte, so that a few in another format show too."""

    def __init__(self) -> None:
        self._firsts: dict[bytes | tuple[int, bytes], bytes] = {}

    def add(self, key: bytes) -> None:
        if len(self._firsts) < _FIRST_KEYS:
            self._firsts[key] = key
        self._firsts.setdefault((min(len(key), _LONGEST_SORT), key[:1]), key)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._firsts.values())


@dataclass
class Searched:
    position: int
    """The offset after the last batch that was read."""
    records: int = 0
    sample: KeySample = field(default_factory=KeySample)


class BytePatterns:
    """Byte strings, none of them empty. One pass over the data finds any of thousands."""

    def __init__(self, patterns: frozenset[bytes]) -> None:
        self._all = patterns
        self._lengths = sorted(set(map(len, patterns)))
        # Random keys make a wide trie, which is then not entered where too few bytes are left.
        room = b"(?=.{%d})" % self._lengths[0] if len(patterns) > _FEW_PATTERNS else b""
        self._candidate = re.compile(room + _trie(sorted(patterns), 0) if patterns else b"(?!)", re.DOTALL).search

    def find(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each occurrence with its position, also those that overlap."""
        start = -1
        while candidate := self._candidate(data, start + 1):
            start = candidate.start()
            for length in self._lengths:
                if start + length <= len(data) and (pattern := data[start : start + length]) in self._all:
                    yield start, pattern

    def occur_in(self, data: bytes | None) -> bool:
        return data is not None and self._candidate(data) is not None and any(self.find(data))


@lru_cache(maxsize=1)
def prepared(patterns: frozenset[bytes]) -> BytePatterns:
    """Every partition is searched for the same ones, and thousands take a while to compile."""
    return BytePatterns(patterns)


def search(
    span: Span,
    patterns: frozenset[bytes],
    job_context: JobContext,
    report: Callable[[int], None],
    on_hits: Callable[[list[Hit]], None],
    *,
    in_values: bool = False,
) -> Searched:
    """`on_hits` gets, in offset order, the records, committed or not, whose key or value contains a pattern."""
    if is_native():
        from streamctl.fold.native import searcher
    else:
        searcher = _searcher
    search_chunk, searched = searcher(span, patterns, in_values), Searched(span.start)
    for chunk in job_context.source.raw(span):
        found = search_chunk(chunk)
        searched.records += found.records
        for key in found.keys:
            searched.sample.add(key)
        if found.hits:
            on_hits(found.hits)
        searched.position = max(searched.position, chunk.position)
        report(span.read_by(chunk))
    return searched


def _searcher(span: Span, patterns: frozenset[bytes], in_values: bool) -> Callable[[RawChunk], Found]:
    def search_chunk(chunk: RawChunk) -> Found:
        count, hits, keys = 0, [], []
        for batch, status in with_status(chunk, span):
            records = [] if status is BatchStatus.MARKER else batch.all_records(span.start, span.stop)
            count += len(records)
            keys += [record[0] for record in records if record[0]]
            hits += [
                Hit(key, value if in_values or value is None else b"", timestamp, offset, status)
                for key, value, timestamp, _, offset in records
                if occur_in(key) or (in_values and occur_in(value))
            ]
        return Found(count, hits, keys)

    occur_in = prepared(patterns).occur_in
    return search_chunk


def _trie(patterns: Sequence[bytes], depth: int) -> bytes:
    """A regular expression that matches wherever one of the sorted patterns starts, and seldom elsewhere."""
    if len(patterns) == 1:
        return re.escape(patterns[0][: _LONGEST_END if depth else None])
    first, last = patterns[0], patterns[-1]
    shared = first[: next((at for at, byte in enumerate(first) if byte != last[at]), None)]
    if shared == first or depth == _MAX_TRIE_DEPTH:
        return re.escape(shared)
    branches: Iterable[bytes] = (
        _trie(list(group), depth + 1)
        for _, group in groupby((each[len(shared) :] for each in patterns), lambda rest: rest[0])
    )
    return re.escape(shared) + b"(?:" + b"|".join(branches) + b")"
