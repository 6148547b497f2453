"""Compares one store of one task: a merge of all its rows, and then a closer look at those that differ."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from streamctl.fold.context import JobContext
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import Replay
from streamctl.formats.binary import MalformedError
from streamctl.model.topics import Span
from streamctl.operations.verify.classify import RowClassifier, VersionClassifier
from streamctl.operations.verify.comparison import ChangelogLookup, Comparison
from streamctl.operations.verify.merge import Aligned, DifferingRows, OpenStore, SortItem, open_store
from streamctl.operations.verify.values import FAULTS, Difference, RowOutcome, StoreVerdict
from streamctl.state.database import DamagedDatabaseError
from streamctl.stores.rows import ChangelogRows


@dataclass
class KeySampler:
    """Keeps evenly spaced keys: all of them, or between `size` and twice as many. Other rows are never touched."""

    size: int
    keys: list[bytes] = field(default_factory=list)
    _step: int = 1
    _seen: int = 0

    def add(self, rows: Sequence[tuple[bytes, object]]) -> None:
        self.keys += [key for key, _ in rows[-self._seen % self._step :: self._step]]
        self._seen += len(rows)
        while len(self.keys) > 2 * self.size:
            self.keys, self._step = self.keys[::2], 2 * self._step


@dataclass
class ComparisonResult:
    """What a CompareJob counted. verdict.py turns the counts into a verdict."""

    most_examples: int = 0
    sampler: KeySampler = field(default_factory=lambda: KeySampler(1))
    """Samples the rows that have not expired, for the check of their placement."""
    rows: int = 0
    baseline_rows: int = 0
    equal_rows: int = 0
    oldest_segment: int = 0
    """The start time below which segments were taken to have expired."""
    maybe_lost: int = 0
    """Rows that were taken to have expired only because their segment is gone."""
    counts: Counter[RowOutcome] = field(default_factory=Counter)
    examples: list[Difference] = field(default_factory=list)
    stopped: tuple[StoreVerdict, str] | None = None
    """Why the comparison did not reach its end."""

    def record(self, outcome: RowOutcome, difference: Difference) -> None:
        self.counts[outcome] += 1
        if outcome in FAULTS and self.counts[outcome] <= self.most_examples:
            self.examples.append(difference)


@dataclass(frozen=True)
class CompareJob:
    comparison: Comparison
    examples: int
    sampled_keys: int

    @property
    def spans(self) -> Sequence[Span]:
        return self.comparison.changes

    @property
    def length(self) -> int:
        return sum(span.length for span in self.comparison.changes)

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> ComparisonResult:
        comparison, store_format = self.comparison, self.comparison.store_format
        # The other half of the memory is for the rows that differ.
        job_context = replace(job_context, memory=job_context.memory // 2)
        lookup = ChangelogLookup(comparison, job_context)
        result = ComparisonResult(self.examples, KeySampler(self.sampled_keys))
        try:
            with (
                open_store(store_format, comparison.databases, job_context) as store,
                open_store(store_format, comparison.baseline or (), job_context) as baseline,
                Sorter[SortItem](job_context.scratch, job_context.memory, latest_only=False) as sorter,
            ):
                comparer = _RowComparer(
                    comparison, lookup, store, baseline, DifferingRows(store_format, sorter), result
                )
                return comparer.compare(job_context, report)
        except DamagedDatabaseError as error:
            return ComparisonResult(stopped=(StoreVerdict.DAMAGED, error.message))
        except MalformedError as error:
            reason = (
                f"The store or its changelog does not have the format of a {store_format.kind} store: {error}. "
                "Give the store's kind in a --layout file."
            )
            return ComparisonResult(stopped=(StoreVerdict.UNCHECKED, reason))


@dataclass(frozen=True)
class _RowComparer:
    comparison: Comparison
    lookup: ChangelogLookup
    store: OpenStore
    baseline: OpenStore
    differing_rows: DifferingRows
    result: ComparisonResult

    def compare(self, job_context: JobContext, report: Callable[[int], None]) -> ComparisonResult:
        comparison, existing = self.comparison, self.comparison.baseline or ()
        start_time = self.lookup.stream_time_of(existing)
        source = ChangelogRows(comparison.store_format, comparison.expiry.for_replay, comparison.changes)
        with source.read(job_context, report, existing, start_time) as (changes, _, stream_time):
            expected = self.baseline.after(changes) if existing else changes
            self._merge(self.store.align(expected), stream_time)
        if self.differing_rows:
            classifier = self._classifier_at(self._add_puts(stream_time))
            for differences in self.differing_rows.by_identity():
                for outcome, difference in classifier.classify(differences):
                    self.result.record(outcome, difference)
        return self.result

    def _merge(self, pairs: Iterable[Aligned], stream_time: int) -> None:
        classifier = self._classifier_at(stream_time)
        self.result.oldest_segment = classifier.horizon if self.comparison.store_format.segmented else 0
        for pair in pairs:
            segment, given, held = pair
            live = given if given == held else [row for row in given if row[1] is not None]
            self.result.rows += len(held)
            self.result.baseline_rows += len(live)
            if segment is not None and segment < classifier.horizon:
                self.result.counts[RowOutcome.EXPIRED] += max(len(held), len(live))
                self.result.maybe_lost += self.comparison.count_maybe_lost(live, held, stream_time)
                continue
            self.result.sampler.add(held)
            if live == held:
                self.result.equal_rows += len(held)
            else:
                self._compare_block(pair, classifier)

    def _compare_block(self, pair: Aligned, classifier: RowClassifier | VersionClassifier) -> None:
        expected, found = dict(pair.given), dict(pair.held)
        self.result.equal_rows += len(expected.items() & found.items())
        for key in sorted({key for key, _ in expected.items() ^ found.items()}):
            difference = Difference(pair.segment, key, expected.get(key), found.get(key))
            if difference.expected == difference.found:
                continue
            if outcome := classifier.classify_alone(difference):
                self.result.record(outcome, difference)
            else:
                self.differing_rows.add(difference, is_deleted=key in expected and difference.expected is None)

    def _add_puts(self, stream_time: int) -> int:
        """Adds the records that the store may have applied too, and returns the stream time that it has reached."""
        store_format = self.comparison.store_format
        if store_format.has_versions:
            self.differing_rows.add_versions(self.lookup.late_records(), are_late=True)
        with self.lookup.pending() as folded:
            if store_format.has_versions:
                self.differing_rows.add_versions(folded.blocks, are_late=False)
            else:
                self.differing_rows.add_pending_rows(
                    store_format.rows(folded.blocks, Replay(self.comparison.expiry.for_replay, stream_time))
                )
        if folded.stream_time <= stream_time:
            return stream_time
        # The store's own time counts only as far as the log confirms it, so that one bad row
        # cannot make all others expire.
        return max(stream_time, min(folded.stream_time, self.lookup.latest_stream_time()))

    def _classifier_at(self, stream_time: int) -> RowClassifier | VersionClassifier:
        comparison, retention = self.comparison, self.comparison.expiry.for_replay
        if comparison.store_format.has_versions:
            return VersionClassifier(
                comparison, self.lookup, comparison.store_format.oldest_visible(retention, stream_time)
            )
        return RowClassifier(comparison, self.lookup, self.store, self.baseline, comparison.oldest_segment(stream_time))
