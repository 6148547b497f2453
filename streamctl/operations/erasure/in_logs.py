"""Looks for keys in one partition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby
from operator import itemgetter
from typing import TypeAlias

from streamctl.errors import UndecidedError
from streamctl.fold.context import Hit, JobContext
from streamctl.fold.search import search
from streamctl.fold.sorter import Sorter
from streamctl.log.scan import BatchStatus, read_remaining
from streamctl.model.topics import Span
from streamctl.operations.erasure.changelog_keys import (
    ChangelogKeyDecoder,
    carries_primary_keys,
    primary_key_in,
    unwindowed,
)
from streamctl.operations.erasure.findings import Findings
from streamctl.operations.erasure.key_format import check_sample
from streamctl.operations.erasure.matching import Matcher
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.operations.erasure.values import Area, KeyLocation, OccurrenceKind, SearchedPlace

Write: TypeAlias = tuple[bytes, int, int, bool, frozenset[bytes]]
"""A committed record: its key, timestamp, offset, whether it has a value, and the search keys in it."""
_UNCOMMITTED = {BatchStatus.ABORTED: OccurrenceKind.ABORTED, BatchStatus.OPEN: OccurrenceKind.OPEN}


@dataclass(frozen=True)
class PartitionSearch:
    span: Span
    store: str | None
    decoder: ChangelogKeyDecoder
    search_keys: SearchKeys
    in_values: bool
    is_stable: bool = False
    """Whether it is known that no transaction in the span is open."""

    @property
    def spans(self) -> list[Span]:
        return [self.span] if self.is_stable else []

    @property
    def length(self) -> int:
        return self.span.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        span, findings = read_remaining(self.span, lambda span: self._search(span, job_context, report))
        findings.searched = findings.searched._replace(skipped=span.start - self.span.start)
        return findings

    def _search(self, span: Span, job_context: JobContext, report: Callable[[int], None]) -> Findings:
        place = KeyLocation(Area.TOPIC, *span.partition, self.store)
        findings = Findings(SearchedPlace(place, self.decoder.shape, 0, span.start, span.stop))
        records = RecordSearch(place.name, self.decoder, self.search_keys, self.in_values, findings)
        # One key can have millions of windows, and each is live or deleted on its own.
        with Sorter[Write](job_context.scratch, job_context.memory, latest_only=False) as sorter:
            searched = search(
                span,
                self.search_keys.patterns,
                job_context,
                report,
                lambda hits: sorter.add([write for hit in hits if (write := records.examine(hit))]),
                in_values=records.reads_values,
            )
            records.add_histories(sorter.blocks())
        if searched.position < span.stop:
            message = f"{place} could be read only up to offset {searched.position} of {span.stop}."
            findings.add_doubt(UndecidedError(message, "Run the command again."))
        findings.searched = findings.searched._replace(records=searched.records)
        findings.format_check = check_sample(searched.sample, self.decoder, self.search_keys)
        return findings


class RecordSearch:
    """Adds the records of one topic in which a pattern occurs to the findings."""

    def __init__(
        self, topic: str, decoder: ChangelogKeyDecoder, search_keys: SearchKeys, in_values: bool, findings: Findings
    ) -> None:
        self._search_keys, self._in_values, self._findings = search_keys, in_values, findings
        self._matcher, self._by_time = Matcher(search_keys, decoder, findings), decoder.shape == "versioned"
        self._has_primary_keys = carries_primary_keys(topic)
        self._is_in_transit = topic.endswith("-repartition") or self._has_primary_keys
        self.reads_values = in_values or self._has_primary_keys

    def examine(self, hit: Hit) -> Write | None:
        """Returns a committed record of a search key, which counts once it is known whether a later one replaced it."""
        keys = self._matcher.keys_in(hit.key) if hit.key else frozenset()
        if hit.value is not None:
            self._findings.add(self._in_value(hit.value) - keys, OccurrenceKind.IN_VALUE, hit.offset)
        if not (hit.key and keys):
            return None
        if hit.status is not BatchStatus.COMMITTED:
            self._findings.add(keys, _UNCOMMITTED[hit.status], hit.offset)
            return None
        return hit.key, hit.timestamp, hit.offset, hit.value is not None, keys

    def add_histories(self, blocks: Iterable[list[Write]]) -> None:
        """Takes writes sorted by record key. In a versioned store the latest timestamp wins, elsewhere the last."""
        for _, writes in groupby(chain.from_iterable(blocks), itemgetter(0)):
            self._add(reduce(self._newer, writes), OccurrenceKind.LIVE)

    def add_superseded(self, write: Write) -> None:
        self._add(write, OccurrenceKind.OLD_VALUE)

    def _newer(self, earlier: Write, later: Write) -> Write:
        """The other one is added as superseded."""
        older, newer = (later, earlier) if self._by_time and later[1] < earlier[1] else (earlier, later)
        self.add_superseded(older)
        return newer

    def _add(self, write: Write, kind: OccurrenceKind) -> None:
        _, _, offset, has_value, keys = write
        of_value = OccurrenceKind.IN_TRANSIT if self._is_in_transit else kind
        self._findings.add(keys, of_value if has_value else OccurrenceKind.TOMBSTONE, offset)

    def _in_value(self, value: bytes) -> frozenset[bytes]:
        keys = self._matcher.mentioned_in(value) if self._in_values else frozenset()
        if self._has_primary_keys:
            keys |= self._search_keys.keys_for(unwindowed(primary_key_in(value)))
        return keys
