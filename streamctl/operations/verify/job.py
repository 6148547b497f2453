"""Compares one store of one task: a merge of all its rows, and then a closer look at those that differ."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from streamctl.fold.context import Workbench
from streamctl.fold.sorter import Sorter
from streamctl.formats.base import Replay
from streamctl.formats.binary import MalformedError
from streamctl.operations.verify.changelog_lookup import Hindsight
from streamctl.operations.verify.classify import RowJudge
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.differing_rows import Item, Suspects
from streamctl.operations.verify.judging_versions import VersionJudge
from streamctl.operations.verify.key_sampler import KeySampler
from streamctl.operations.verify.merge import Aligned, OpenStore, open_store
from streamctl.operations.verify.values import FAULTS, Difference, RowOutcome, Verdict
from streamctl.state.database import DamagedDatabaseError
from streamctl.stores.rows import Recipe, replay


@dataclass
class Tally:
    most_examples: int = 0
    sampler: KeySampler = field(default_factory=lambda: KeySampler(1))
    """Of the rows that have not expired."""
    rows: int = 0
    baseline_rows: int = 0
    equal_rows: int = 0
    oldest_segment: int = 0
    """The start time below which segments were taken to have expired."""
    maybe_lost: int = 0
    """Rows that were taken to have expired only because their segment is gone."""
    counts: Counter[RowOutcome] = field(default_factory=Counter)
    examples: list[Difference] = field(default_factory=list)
    stopped: tuple[Verdict, str] | None = None
    """Why the comparison did not reach its end."""

    def note(self, outcome: RowOutcome, difference: Difference) -> None:
        self.counts[outcome] += 1
        if outcome in FAULTS and self.counts[outcome] <= self.most_examples:
            self.examples.append(difference)


@dataclass(frozen=True)
class CompareJob:
    comparison: Comparison
    examples: int
    sampled_keys: int

    @property
    def length(self) -> int:
        return sum(span.length for span in self.comparison.changes)

    def run(self, bench: Workbench, report: Callable[[int], None]) -> Tally:
        comparison, form = self.comparison, self.comparison.form
        bench = replace(bench, memory=bench.memory // 2)  # The other half is for the rows that differ.
        try:
            with (
                open_store(form, comparison.databases, bench) as store,
                open_store(form, comparison.baseline or (), bench) as baseline,
                Sorter[Item](bench.scratch, bench.memory, latest_only=False) as sorter,
            ):
                suspects, tally = Suspects(form, sorter), Tally(self.examples, KeySampler(self.sampled_keys))
                return _Run(comparison, Hindsight(comparison, bench), store, baseline, suspects, tally).go(
                    bench, report
                )
        except DamagedDatabaseError as error:
            return Tally(stopped=(Verdict.DAMAGED, error.message))
        except MalformedError as error:
            reason = f"It cannot be read as a {form.kind} store: {error}. A --layout file can give its kind."
            return Tally(stopped=(Verdict.UNCHECKED, reason))


@dataclass(frozen=True)
class _Run:
    comparison: Comparison
    hindsight: Hindsight
    store: OpenStore
    baseline: OpenStore
    suspects: Suspects
    tally: Tally

    def go(self, bench: Workbench, report: Callable[[int], None]) -> Tally:
        comparison, existing = self.comparison, self.comparison.baseline or ()
        start_time = self.hindsight.stream_time_of(existing)
        recipe = Recipe(comparison.form, comparison.expiry.for_replay, comparison.changes, existing, start_time)
        with replay(recipe, bench, report) as (changes, _, stream_time):
            expected = self.baseline.after(changes) if existing else changes
            self._merge(self.store.align(expected), stream_time)
        if self.suspects:
            judge = self._judge_at(self._add_puts(stream_time))
            for case in self.suspects.cases():
                for outcome, difference in judge.judge(case):
                    self.tally.note(outcome, difference)
        return self.tally

    def _merge(self, pairs: Iterable[Aligned], stream_time: int) -> None:
        judge = self._judge_at(stream_time)
        self.tally.oldest_segment = judge.horizon if self.comparison.form.segmented else 0
        for pair in pairs:
            segment, given, held = pair
            live = given if given == held else [row for row in given if row[1] is not None]
            self.tally.rows += len(held)
            self.tally.baseline_rows += len(live)
            if segment is not None and segment < judge.horizon:
                self.tally.counts[RowOutcome.EXPIRED] += max(len(held), len(live))
                self.tally.maybe_lost += self.comparison.count_maybe_lost(live, held, stream_time)
                continue
            self.tally.sampler.add(held)
            if live == held:
                self.tally.equal_rows += len(held)
            else:
                self._sift(pair, judge)

    def _sift(self, pair: Aligned, judge: RowJudge | VersionJudge) -> None:
        expected, found = dict(pair.given), dict(pair.held)
        self.tally.equal_rows += len(expected.items() & found.items())
        for key in sorted({key for key, _ in expected.items() ^ found.items()}):
            difference = Difference(pair.segment, key, expected.get(key), found.get(key))
            if difference.expected == difference.found:
                continue
            if outcome := judge.excuse(difference):
                self.tally.note(outcome, difference)
            else:
                self.suspects.add(difference, is_deleted=key in expected and difference.expected is None)

    def _add_puts(self, stream_time: int) -> int:
        """Returns the stream time that the store has reached, if it is ahead of its offset."""
        form = self.comparison.form
        if form.has_versions:
            self.suspects.add_versions(self.hindsight.late_records(), are_late=True)
        with self.hindsight.pending() as folded:
            if form.has_versions:
                self.suspects.add_versions(folded.blocks, are_late=False)
            else:
                self.suspects.add_pending_rows(
                    form.rows(folded.blocks, Replay(self.comparison.expiry.for_replay, stream_time))
                )
        if folded.stream_time <= stream_time:
            return stream_time
        # The log vouches for the store's own time, so that one wild row cannot make all others expire.
        return max(stream_time, min(folded.stream_time, self.hindsight.latest_stream_time()))

    def _judge_at(self, stream_time: int) -> RowJudge | VersionJudge:
        comparison, retention = self.comparison, self.comparison.expiry.for_replay
        if comparison.form.has_versions:
            return VersionJudge(comparison, self.hindsight, comparison.form.oldest_visible(retention, stream_time))
        return RowJudge(comparison, self.hindsight, self.store, self.baseline, comparison.oldest_segment(stream_time))
