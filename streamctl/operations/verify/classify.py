"""Tells the differences that a healthy store can have from those that it cannot."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeAlias

from streamctl.formats.binary import MalformedError
from streamctl.formats.equivalence import UnmatchedVersions, Validity, could_hold, visible_versions
from streamctl.operations.verify.comparison import ChangelogLookup, Comparison
from streamctl.operations.verify.merge import KeyDifferences, OpenStore
from streamctl.operations.verify.values import Difference, RowOutcome

ClassifiedRow: TypeAlias = tuple[RowOutcome, Difference]


@dataclass(frozen=True)
class RowClassifier:
    """For the kinds in which a key's last record alone decides its row."""

    comparison: Comparison
    lookup: ChangelogLookup
    store: OpenStore
    baseline: OpenStore
    horizon: int
    """The start of the oldest segment that the store must have."""

    def classify_alone(self, difference: Difference) -> RowOutcome | None:
        """The outcome, if the row alone decides it, without a look at the changelog."""
        return RowOutcome.EQUIVALENT if self._are_equivalent(difference.expected, difference.found) else None

    def classify(self, of_key: KeyDifferences) -> Iterator[ClassifiedRow]:
        first = of_key.differences[0]
        if self.comparison.store_format.identity(first.key) != first.key:
            return self._classify_duplicates(of_key)
        return iter([(self._classify_row(first, of_key), first)])

    def _classify_row(self, difference: Difference, of_key: KeyDifferences) -> RowOutcome:
        is_between_copies, is_written_again = self.comparison.is_between_copies, False
        sides = [difference.found, difference.expected] if is_between_copies else [difference.found]
        for put in of_key.puts:
            is_written_again = True
            if any(put.value == side or self._are_equivalent(put.value, side) for side in sides):
                return RowOutcome.AHEAD
        if self._is_harmless_index(difference, of_key):
            return RowOutcome.EQUIVALENT
        # The cleaner takes a key's oldest records first. While one is left before the offset, none after it is gone.
        is_unlogged = difference.expected is None and not of_key.is_deleted
        if is_written_again and (is_unlogged or is_between_copies) and self.lookup.has_gaps:
            return RowOutcome.NOT_CHECKABLE
        return self._by_age(difference, is_unlogged=is_unlogged)

    def _classify_duplicates(self, of_key: KeyDifferences) -> Iterator[ClassifiedRow]:
        """Rows are paired by their values, since their sequence numbers may have drifted apart."""
        missing_rows = [each._replace(found=None) for each in of_key.differences if each.expected is not None]
        extra_rows = []
        for row in (each._replace(expected=None) for each in of_key.differences if each.found is not None):
            if same_value := next(
                (each for each in missing_rows if self._are_equivalent(each.expected, row.found)), None
            ):
                missing_rows.remove(same_value)
                yield RowOutcome.EQUIVALENT, row
            else:
                extra_rows.append(row)
        for put in of_key.puts:
            for rows in (extra_rows, missing_rows) if self.comparison.is_between_copies else (extra_rows,):
                if early := next((each for each in rows if self._are_equivalent(put.value, _value_of(each))), None):
                    rows.remove(early)
                    yield RowOutcome.AHEAD, early
        for extra, missing in zip_longest(extra_rows, missing_rows):
            left = extra._replace(expected=missing.expected) if extra and missing else extra or missing
            yield self._by_age(left, is_unlogged=left.expected is None), left

    def _by_age(self, difference: Difference, *, is_unlogged: bool) -> RowOutcome:
        try:
            time = self.comparison.store_format.row_time(difference.key)
        except MalformedError:
            return difference.fault
        is_between_copies = self.comparison.is_between_copies
        is_absent = difference.found is None or (is_between_copies and difference.expected is None)
        if is_absent and time is not None and (time < self.horizon or time < self.lookup.skipped_before):
            return RowOutcome.EXPIRED
        trimmed_before = self.lookup.trimmed_before if is_unlogged and not is_between_copies else None
        if trimmed_before is not None and (time or 0) <= trimmed_before:
            return RowOutcome.NOT_CHECKABLE
        return difference.fault

    def _is_harmless_index(self, difference: Difference, of_key: KeyDifferences) -> bool:
        segment, key, expected, found = difference
        base = self.comparison.store_format.indexed_key(key)
        if base is None or {expected, found} != {None, b""}:
            return False
        has, lacks = (self.store, self.baseline) if expected is None else (self.baseline, self.store)
        if lacks.is_upgrading(segment):
            return True  # The older format may have had no index.
        if has.has(segment, base):
            return False
        # A running application leaves the index row behind when it deletes a base row.
        if self.comparison.is_between_copies:
            return of_key.is_deleted or not lacks.has(segment, base)
        return expected is None and (of_key.is_deleted or self.lookup.has_gaps)

    def _are_equivalent(self, expected: bytes | None, found: bytes | None) -> bool:
        if expected is None or found is None:
            return False
        store_format, is_input = self.comparison.store_format, self.comparison.is_input
        return could_hold(store_format, expected, found, is_input=is_input) or (
            self.comparison.is_between_copies and could_hold(store_format, found, expected, is_input=is_input)
        )


def _value_of(row: Difference) -> bytes | None:
    return row.expected if row.found is None else row.found


@dataclass(frozen=True)
class VersionClassifier:
    """For versioned stores, which are compared by the versions that a query can find."""

    comparison: Comparison
    lookup: ChangelogLookup
    horizon: int
    """Versions that end by this time have expired."""

    def classify_alone(self, difference: Difference) -> RowOutcome | None:
        """The outcome, if the row alone decides it, without a look at the changelog."""
        try:
            expected, found = self._versions(difference)
        except MalformedError:
            return difference.fault
        if expected != found:
            return None
        return RowOutcome.EQUIVALENT if found else RowOutcome.EXPIRED

    def classify(self, of_key: KeyDifferences) -> Iterator[ClassifiedRow]:
        rows = {difference: self._versions(difference) for difference in of_key.differences}
        expected, found = (set[Validity]().union(*side) for side in zip(*rows.values(), strict=True))
        versions_of_key = UnmatchedVersions(expected - found, found - expected, self.horizon)
        directions = (
            [versions_of_key, versions_of_key.reversed()] if self.comparison.is_between_copies else [versions_of_key]
        )
        puts = list(of_key.puts)
        by_late, by_any = (
            {version for each in directions for version in each.explained_by(versions)}
            for versions in ({put.version for put in puts if put.is_late}, {put.version for put in puts})
        )
        for difference, (in_expected, in_found) in rows.items():
            unmatched = (in_expected - found) | (in_found - expected)
            if unmatched <= by_any:
                yield RowOutcome.EQUIVALENT if unmatched <= by_late else RowOutcome.AHEAD, difference
            elif unmatched <= by_any | self._not_checkable(directions, has_other_records=bool(puts)):
                yield RowOutcome.NOT_CHECKABLE, difference
            else:
                yield difference.fault, difference

    def _not_checkable(self, directions: list[UnmatchedVersions], *, has_other_records: bool) -> set[Validity]:
        is_trimmed = self.lookup.trimmed_before is not None
        if not (is_trimmed or self.lookup.has_gaps):
            return set()
        return {
            version
            for each in directions
            for version in each.explained_by_compaction(has_other_records=has_other_records or is_trimmed)
        }

    def _versions(self, difference: Difference) -> tuple[set[Validity], set[Validity]]:
        store_format, (_, key, expected, found) = self.comparison.store_format, difference
        in_expected = visible_versions(store_format, key, expected, self.horizon)
        return in_expected, visible_versions(store_format, key, found, self.horizon)
