"""The fate of each transaction in a stretch of log, as its markers tell."""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from streamctl.log.batch import Batch
from streamctl.model.topics import RawChunk


class Transactions:
    def __init__(self) -> None:
        self._aborted: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each producer: the first offset of each, and that of its marker."""
        self.open: dict[int, int] = {}
        """For each producer: the first offset."""

    def follow(self, batch: Batch) -> None:
        if batch.is_marker:
            first = self.open.pop(batch.producer_id, None)
            if first is not None and batch.is_abort_marker():
                self._aborted[batch.producer_id].append((first, batch.base_offset))
        # The cleaner may keep an emptied batch, for its producer's sake, and drop the marker after it.
        elif batch.is_transactional and not batch.is_empty:
            self.open.setdefault(batch.producer_id, batch.base_offset)

    def describe(self, chunk: RawChunk, start: int, stop: int) -> RawChunk:
        """The chunk with the transactions that reach into its offsets, from `start` up to `stop`."""
        aborted = [
            (producer, first)
            for producer, spans in self._aborted.items()
            for first, _ in spans[bisect_left(spans, start, key=_marker) : bisect_right(spans, stop, key=_first)]
        ]
        return chunk._replace(aborted=aborted, open=list(self.open.items()))


def _first(transaction: tuple[int, int]) -> int:
    return transaction[0]


def _marker(transaction: tuple[int, int]) -> int:
    return transaction[1]
