"""Turns the counts of one comparison into the store's verdict and notes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from streamctl.model.units import counted
from streamctl.operations.verify.comparison import Comparison
from streamctl.operations.verify.job import ComparisonResult
from streamctl.operations.verify.plan import Planned
from streamctl.operations.verify.values import FAULTS, RowOutcome, StoreCheck, StoreVerdict

_OPPOSITE = {RowOutcome.MISSING: RowOutcome.EXTRA, RowOutcome.EXTRA: RowOutcome.MISSING}


def conclude(planned: Planned, comparison: Comparison, result: ComparisonResult) -> StoreCheck:
    check = planned.check
    if result.stopped:
        return replace(check, verdict=result.stopped[0], notes=result.stopped[1:])
    rows, counts, examples = result.rows, +result.counts, result.examples
    if planned.is_reversed:
        rows, examples = result.baseline_rows, [each.reversed() for each in examples]
        counts = Counter({_OPPOSITE.get(outcome, outcome): count for outcome, count in counts.items()})
    verdict = StoreVerdict.DIFFERS if any(counts[fault] for fault in FAULTS) else StoreVerdict.MATCHES
    notes = [*check.notes, *_notes_on(comparison, counts)]
    if verdict is StoreVerdict.DIFFERS:
        notes += planned.causes
        if comparison.store_format.has_versions and not comparison.expiry.is_known:
            verdict = StoreVerdict.UNCHECKED
    elif reason := _why_inconclusive(result):
        verdict, notes = StoreVerdict.UNCHECKED, [reason]
    examples = sorted(examples, key=lambda each: FAULTS.index(each.fault))
    return replace(check, verdict=verdict, rows=rows, counts=counts, examples=tuple(examples), notes=tuple(notes))


def _why_inconclusive(result: ComparisonResult) -> str | None:
    """Why a comparison that found no fault still does not show that the store matches."""
    if result.maybe_lost:
        return (
            f"The store's retention is not known, so streamctl cannot tell whether {counted(result.maybe_lost, 'row')} "
            "older than its oldest segment expired or got lost. Give the retention in a --layout file."
        )
    confirmed = result.equal_rows + result.counts[RowOutcome.EQUIVALENT] + result.counts[RowOutcome.AHEAD]
    if result.counts[RowOutcome.NOT_CHECKABLE] and not confirmed:
        return "Not one row could be compared, because compaction or retention has removed every row's record."
    return None


def _notes_on(comparison: Comparison, counts: Counter[RowOutcome]) -> Iterator[str]:
    has_faults = any(counts[fault] for fault in FAULTS)
    if not comparison.expiry.is_known and (has_faults or counts[RowOutcome.EXPIRED]):
        effect = (
            "streamctl cannot tell lost versions from expired versions and late records"
            if comparison.store_format.has_versions
            else "rows older than the store's oldest segment are counted as expired"
        )
        yield f"The store's retention is not known, so {effect}. Give the retention in a --layout file."
    if comparison.is_input and counts[RowOutcome.DIFFERING]:
        yield (
            "The store's changelog is an input topic. The application deserializes each value and serializes it again, "
            "so a healthy store can hold other bytes than the topic."
        )
    if has_faults and not comparison.applied:
        yield (
            "A healthy copy can differ too, if it has applied records beyond its saved offset. "
            "To rule that out, run again with --bootstrap-server or --from-log-dir."
        )
