"""Looks for keys in one partition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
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

_Write: TypeAlias = tuple[bytes, int, int, bool, frozenset[bytes]]
"""A committed record: its key, timestamp, offset, whether it has a value, and the search keys in it."""
_UNCOMMITTED = {BatchStatus.ABORTED: OccurrenceKind.ABORTED, BatchStatus.OPEN: OccurrenceKind.OPEN}


@dataclass(frozen=True)
class PartitionSearch:
    span: Span
    store: str | None
    decoder: ChangelogKeyDecoder
    search_keys: SearchKeys
    in_values: bool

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
        matcher = Matcher(self.search_keys, self.decoder, findings)
        # One key can have millions of windows, and each is live or deleted on its own.
        with Sorter[_Write](job_context.scratch, job_context.memory, latest_only=False) as sorter:
            searched = search(
                span,
                self.search_keys.patterns,
                job_context,
                report,
                lambda hits: sorter.add([write for hit in hits if (write := self._examine(hit, matcher, findings))]),
                in_values=self.in_values or carries_primary_keys(place.name),
            )
            for _, writes in groupby(chain.from_iterable(sorter.blocks()), itemgetter(0)):
                self._add_history(writes, findings)
        if searched.position < span.stop:
            message = f"{place} could be read only up to offset {searched.position} of {span.stop}."
            findings.add_doubt(UndecidedError(message, "Run the command again."))
        findings.searched = findings.searched._replace(records=searched.records)
        findings.format_check = check_sample(searched.sample, self.decoder, self.search_keys)
        return findings

    def _examine(self, hit: Hit, matcher: Matcher, findings: Findings) -> _Write | None:
        keys = matcher.keys_in(hit.key) if hit.key else frozenset()
        if hit.value is not None:
            findings.add(self._in_value(hit.value, matcher) - keys, OccurrenceKind.IN_VALUE, hit.offset)
        if not (hit.key and keys):
            return None
        if hit.status is not BatchStatus.COMMITTED:
            findings.add(keys, _UNCOMMITTED[hit.status], hit.offset)
            return None
        return hit.key, hit.timestamp, hit.offset, hit.value is not None, keys

    def _in_value(self, value: bytes, matcher: Matcher) -> frozenset[bytes]:
        keys = matcher.mentioned_in(value) if self.in_values else frozenset()
        if carries_primary_keys(self.span.partition.topic):
            keys |= self.search_keys.keys_for(unwindowed(primary_key_in(value)))
        return keys

    def _add_history(self, writes: Iterable[_Write], findings: Findings) -> None:
        """Takes the writes of one record key. In a versioned store the latest timestamp wins, elsewhere the last."""
        topic, by_time = self.span.partition.topic, self.decoder.shape == "versioned"
        is_in_transit = topic.endswith("-repartition") or carries_primary_keys(topic)

        def add(write: _Write, kind: OccurrenceKind) -> None:
            findings.add(
                write[4],
                (OccurrenceKind.IN_TRANSIT if is_in_transit else kind) if write[3] else OccurrenceKind.TOMBSTONE,
                write[2],
            )

        latest = None
        for write in writes:
            older, latest = (write, latest) if latest and by_time and write[1] < latest[1] else (latest, write)
            if older:
                add(older, OccurrenceKind.OLD_VALUE)
        if latest:
            add(latest, OccurrenceKind.LIVE)
