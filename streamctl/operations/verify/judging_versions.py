"""Tells the differences that a healthy versioned store can have from those that it cannot."""

from collections.abc import Iterator
from dataclasses import dataclass

from streamctl.formats.binary import MalformedError
from streamctl.formats.version_likeness import Validity, VersionGap, visible_versions
from streamctl.operations.verify.changelog_lookup import ChangelogLookup
from streamctl.operations.verify.classify import ClassifiedRow
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.differing_rows import KeyDifferences
from streamctl.operations.verify.values import Difference, RowOutcome


@dataclass(frozen=True)
class VersionClassifier:
    comparison: Comparison
    lookup: ChangelogLookup
    horizon: int
    """Versions that end by this time have expired."""

    def excuse(self, difference: Difference) -> RowOutcome | None:
        """What can be said of one row without a look at the log."""
        try:
            expected, found = self._versions(difference)
        except MalformedError:
            return difference.fault
        if expected != found:
            return None
        return RowOutcome.EQUIVALENT if found else RowOutcome.EXPIRED

    def judge(self, case: KeyDifferences) -> Iterator[ClassifiedRow]:
        rows = {difference: self._versions(difference) for difference in case.differences}
        expected, found = (set[Validity]().union(*side) for side in zip(*rows.values(), strict=True))
        gap = VersionGap(expected - found, found - expected, self.horizon)
        gaps = [gap, gap.reversed()] if self.comparison.is_between_copies else [gap]
        puts = list(case.puts)
        by_late, by_any = (
            {version for each in gaps for version in each.explained_by(versions)}
            for versions in ({put.version for put in puts if put.is_late}, {put.version for put in puts})
        )
        for difference, (in_expected, in_found) in rows.items():
            odd = (in_expected - found) | (in_found - expected)
            if odd <= by_any:
                yield RowOutcome.EQUIVALENT if odd <= by_late else RowOutcome.AHEAD, difference
            elif odd <= by_any | self._beyond_telling(gaps, has_other_records=bool(puts)):
                yield RowOutcome.NOT_CHECKABLE, difference
            else:
                yield difference.fault, difference

    def _beyond_telling(self, gaps: list[VersionGap], *, has_other_records: bool) -> set[Validity]:
        is_trimmed = self.lookup.trimmed_before is not None
        if not (is_trimmed or self.lookup.has_gaps):
            return set()
        return {
            version
            for gap in gaps
            for version in gap.explained_by_compaction(has_other_records=has_other_records or is_trimmed)
        }

    def _versions(self, difference: Difference) -> tuple[set[Validity], set[Validity]]:
        form, (_, key, expected, found) = self.comparison.form, difference
        return visible_versions(form, key, expected, self.horizon), visible_versions(form, key, found, self.horizon)
