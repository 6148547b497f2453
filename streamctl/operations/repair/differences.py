"""Compares the records that a partition should hold with those that it holds. Both come sorted by key."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from streamctl.fold.context import Folded, JobContext
from streamctl.fold.records import fold
from streamctl.formats.binary import i64_at
from streamctl.model.folding import FoldRule
from streamctl.model.topics import Record, Span
from streamctl.operations.repair.sources import UNWATCHED, Source

_Pair: TypeAlias = tuple[list[Record], list[Record]]


class Comparison(NamedTuple):
    wanted: Folded
    logged: Folded
    rule: FoldRule

    def pairs(self) -> Iterator[_Pair]:
        """For each key of either side: the records that are wanted, and those that are logged."""
        wanted, logged = _by_key(self.wanted.blocks), _by_key(self.logged.blocks)
        left, right = next(wanted, []), next(logged, [])
        while left or right:
            takes_left = bool(left) and (not right or left[0][0] <= right[0][0])
            takes_right = bool(right) and (not left or right[0][0] <= left[0][0])
            yield left if takes_left else [], right if takes_right else []
            left, right = next(wanted, []) if takes_left else left, next(logged, []) if takes_right else right

    def changes(self, expired_before: int = 0) -> Iterator[Record]:
        """The records to append, so that the last of each key is the wanted one. Expired windows do not count."""
        time_at = self.rule.key_time_at
        for wanted, logged in self.pairs():
            key = (wanted or logged)[0][0]
            if _content(wanted) == _content(logged) or (time_at and i64_at(key, -time_at) < expired_before):
                continue
            if wanted and wanted[-1][1] is not None:
                yield wanted[-1]
            else:  # From 4.4 a restore skips windows by the timestamp of the last record, which must not be too new.
                yield key, None, i64_at(key, -time_at) if time_at else (logged or wanted)[-1][2], None, 0

    def missing(self) -> Iterator[Record]:
        """The wanted records whose keys the log has no record of, not even a tombstone."""
        return (wanted[-1] for wanted, logged in self.pairs() if not logged and wanted[-1][1] is not None)


@contextmanager
def compare(source: Source, span: Span, rule: FoldRule, context: JobContext) -> Iterator[Comparison]:
    half = replace(context, memory=context.memory // 2)
    with source.by_key(half) as wanted, fold([span], rule, half, UNWATCHED) as logged:
        yield Comparison(wanted, logged, rule)


def _by_key(blocks: Iterable[list[Record]]) -> Iterator[list[Record]]:
    return (list(records) for _, records in groupby(chain.from_iterable(blocks), itemgetter(0)))


def _content(records: list[Record]) -> list[object]:
    """A key that has only a tombstone is as good as one that has no record."""
    if len(records) == 1 and records[0][1] is None:
        return []
    return [(value, time, list(headers or ())) for _, value, time, headers, _ in records]
