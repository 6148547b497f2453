"""Whether keys are gone, where they remain, and what was and was not searched."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from streamctl.errors import CheckFailedError, RunningError, StreamctlError
from streamctl.model.names import listed
from streamctl.model.units import counted
from streamctl.operations.erasure.search_keys import quoted
from streamctl.operations.erasure.values import Area, ErasureResult, KeyVerdict, OccurrenceKind
from streamctl.output.report import Report, Row, Table
from streamctl.serdes.builtin import AUTO, SERDES, Serde, Shown

_MEANINGS = {
    KeyVerdict.LIVE: "live",
    KeyVerdict.VALUES_REMAIN: "deleted, but old values remain",
    KeyVerdict.TOMBSTONE_REMAINS: "deleted, but a tombstone still shows the key",
    KeyVerdict.UNDECIDED: "not found, but may still be there",
    KeyVerdict.GONE: "never seen or fully removed",
}
_MOST_SHOWN = 5
_IN_TOPICS = "To see when the broker can remove a deleted key, run `streamctl tombstones --topic TOPIC` without --key."
_IN_SNAPSHOTS = (
    "To remove a deleted key from the snapshots, run `streamctl snapshot create -b HOST --to URL --merge`, and then "
    "`streamctl snapshot prune URL --keep-last 1 --execute`, which removes every older snapshot. If the key remains, "
    "use --full instead of --merge once the changelog no longer has the key."
)


class KeyRow(NamedTuple):
    key: Shown
    verdict: KeyVerdict
    answer: str


class OccurrenceRow(NamedTuple):
    key: Shown
    area: Area
    place: str
    partition: int | None
    store: str | None
    found: OccurrenceKind
    count: int  # type: ignore[assignment]  # The field hides tuple.count.
    first_offset: int | None
    last_offset: int | None


class DoubtRow(NamedTuple):
    code: str
    keys: int
    reason: str
    fix: str


class SimilarKeyRow(NamedTuple):
    key: Shown
    area: Area
    place: str
    partition: int | None
    store: str | None
    other_key: Shown


class SearchedRow(NamedTuple):
    area: Area
    place: str
    partition: int | None
    store: str | None
    shape: str | None
    count: int | None  # type: ignore[assignment]  # The field hides tuple.count.
    start_offset: int | None
    end_offset: int | None
    skipped_offsets: int


class NotSearchedRow(NamedTuple):
    what: str


def erasure_report(erasure: ErasureResult) -> Report:
    serde = SERDES.get(erasure.key_format, AUTO)  # A key with a schema is shown as it was typed.
    keys = (KeyRow(serde.show(key), verdict, _MEANINGS[verdict]) for key, verdict in erasure.verdicts.items())
    occurrences = (
        OccurrenceRow(serde.show(key), *place, kind, counts.count, counts.first_offset, counts.last_offset)
        for key, place, kind, counts in erasure.occurrences
    )
    doubts = (
        DoubtRow(error.code, len(doubted or erasure.verdicts), error.message, error.hint)
        for error, doubted in erasure.doubts
    )
    similar = (SimilarKeyRow(serde.show(key), *place, serde.show(other)) for key, place, other in erasure.similar)
    searched = (
        SearchedRow(*each.place, each.shape, each.records, each.start, each.end, each.skipped)
        for each in erasure.searched
    )
    tables = [
        Table.of("keys", KeyRow, keys, for_scripts=("verdict",), decoded=("key",)),
        Table.of("traces", OccurrenceRow, occurrences, "Where:", for_scripts=("store",), decoded=("key",)),
        Table.of("doubts", DoubtRow, doubts, for_scripts=DoubtRow._fields),
        Table.of("similar", SimilarKeyRow, similar, for_scripts=SimilarKeyRow._fields, decoded=("key", "other_key")),
        Table.of("searched", SearchedRow, searched, for_scripts=SearchedRow._fields),
        Table.of("not_searched", NotSearchedRow, map(NotSearchedRow, erasure.not_searched), for_scripts=("what",)),
    ]
    facts: Row = {"key_format": erasure.key_format, "gone": erasure.is_gone}
    return Report("tombstones", tables, facts, list(_closing(erasure)), _warnings(erasure, serde), _failure(erasure))


def _closing(erasure: ErasureResult) -> Iterator[str]:
    yield "Searched:" if erasure.searched else "There was nothing to search."
    for area in Area:
        if searched := [each for each in erasure.searched if each.place.area is area]:
            names = list(dict.fromkeys((area is not Area.TOPIC and at.store) or at.name for at, *_ in searched))
            unit, part = ("record", "partition") if area in (Area.TOPIC, Area.SNAPSHOT) else ("row", "place")
            amount = counted(sum(each.records or 0 for each in searched), unit)
            yield f"  {area}: {amount} in {counted(len(searched), part)} ({listed(names)})"
    yield from ("Not searched:", *(f"  {each}" for each in erasure.not_searched))
    if erasure.doubts:
        yield from (
            "Why a key that was not found may still be there:",
            *(f"  {each.error}" for each in erasure.doubts[:_MOST_SHOWN]),
        )
    if len(erasure.doubts) > _MOST_SHOWN:
        yield f"  And {len(erasure.doubts) - _MOST_SHOWN} more, which --output json lists."
    verdicts = Counter(erasure.verdicts.values())
    parts = [f"{verdicts[each]:,} {each}" for each in KeyVerdict if verdicts[each]]
    yield f"{counted(len(erasure.verdicts), 'key')}: {', '.join(parts)}."


def _warnings(erasure: ErasureResult, serde: Serde) -> list[str]:
    guesses = [
        f"Some stored keys seem to be in the format {name}, so your keys were also searched for as {name}, which is a "
        f"guess. To settle it, pass --key-format {name} or the right format."
        for name in erasure.guessed_formats
    ]
    return guesses + [
        f"{quoted(key, serde)} is part of other keys, such as {quoted(other)} in {place}. Those are different keys, "
        "and do not affect the verdict."
        for key, place, other in erasure.similar[:_MOST_SHOWN]
    ]


def _failure(erasure: ErasureResult) -> StreamctlError | None:
    """A key that was found settles the check, whatever else is in doubt."""
    total = len(erasure.verdicts)
    if remaining := sum(
        verdict not in (KeyVerdict.GONE, KeyVerdict.UNDECIDED) for verdict in erasure.verdicts.values()
    ):
        areas = {each.place.area for each in erasure.occurrences}
        hints = [_IN_TOPICS] * (areas != {Area.SNAPSHOT}) + [_IN_SNAPSHOTS] * (Area.SNAPSHOT in areas)
        message = "The key is not gone." if total == 1 else f"Not gone: {remaining:,} of {total:,} keys."
        return CheckFailedError(message, " ".join(hints))
    # Trying again later helps only if nothing else is in doubt.
    errors = sorted((doubt.error for doubt in erasure.doubts), key=lambda error: isinstance(error, RunningError))
    return errors[0] if errors else None
