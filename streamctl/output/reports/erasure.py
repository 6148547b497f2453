"""Whether keys are gone, where they remain, and what was and was not searched."""

from collections import Counter
from collections.abc import Iterator

from streamctl.errors import CheckFailedError, RunningError, StreamctlError
from streamctl.model.names import listed
from streamctl.model.units import counted
from streamctl.operations.erasure.search_keys import quoted
from streamctl.operations.erasure.values import Area, Doubt, ErasureResult, KeyLocation, KeyVerdict
from streamctl.output.report import Cell, Report, Row, Table
from streamctl.serdes.builtin import AUTO, SERDES, Serde

_MEANINGS = {
    KeyVerdict.LIVE: "live",
    KeyVerdict.VALUES_REMAIN: "deleted, but old values remain",
    KeyVerdict.TOMBSTONE_REMAINS: "deleted, but a tombstone still shows the key",
    KeyVerdict.UNDECIDED: "not found, but may be there",
    KeyVerdict.GONE: "never seen or fully removed",
}
_PLACE = ("area", "place", "partition", "store")
_TRACES = ("key", *_PLACE, "found", "count", "first_offset", "last_offset")
_SEARCHED = (*_PLACE, "shape", "count", "start_offset", "end_offset", "skipped_offsets")
_DOUBTS = ("code", "keys", "reason", "fix")
_SIMILAR = ("key", *_PLACE, "other_key")
_TOLD = 5


def erasure_report(erasure: ErasureResult) -> Report:
    serde = SERDES.get(erasure.key_format, AUTO)  # A key with a schema is shown as it was typed.
    keys: Iterator[Row] = (
        {"key": serde.show(key), "verdict": verdict, "answer": _MEANINGS[verdict]}
        for key, verdict in erasure.verdicts.items()
    )
    traces = (
        {"key": serde.show(key), **_place(place), "found": sort, **vars(tally)}
        for key, place, sort, tally in erasure.traces
    )
    searched = (
        _place(place) | dict(zip(_SEARCHED[len(_PLACE) :], facts, strict=True)) for place, *facts in erasure.searched
    )
    similar = (
        {"key": serde.show(key), **_place(place), "other_key": serde.show(other)}
        for key, place, other in erasure.similar
    )
    tables = [
        Table("keys", ("key", "verdict", "answer"), keys, for_scripts=("verdict",), decoded=("key",)),
        Table("traces", _TRACES, traces, "Where:", ("store",), decoded=("key",)),
        Table("doubts", _DOUBTS, (_doubt_row(each, erasure) for each in erasure.doubts), for_scripts=_DOUBTS),
        Table("similar", _SIMILAR, similar, for_scripts=_SIMILAR, decoded=("key", "other_key")),
        Table("searched", _SEARCHED, searched, for_scripts=_SEARCHED),
        Table("not_searched", ("what",), [{"what": each} for each in erasure.unseen], for_scripts=("what",)),
    ]
    facts: Row = {"key_format": erasure.key_format, "gone": erasure.is_gone}
    return Report("tombstones", tables, facts, list(_closing(erasure)), _warnings(erasure, serde), _failure(erasure))


def _place(place: KeyLocation) -> dict[str, Cell]:
    return {"area": place.area, "place": place.name, "partition": place.partition, "store": place.store}


def _doubt_row(doubt: Doubt, erasure: ErasureResult) -> Row:
    error, keys = doubt
    return {"code": error.code, "keys": len(keys or erasure.verdicts), "reason": error.message, "fix": error.hint}


def _closing(erasure: ErasureResult) -> Iterator[str]:
    yield "Searched:" if erasure.searched else "There was nothing to search."
    for area in Area:
        if searched := [each for each in erasure.searched if each.place.area is area]:
            names = list(dict.fromkeys((area is not Area.TOPIC and at.store) or at.name for at, *_ in searched))
            unit, part = ("record", "partition") if area is Area.TOPIC else ("row", "place")
            amount = counted(sum(each.records or 0 for each in searched), unit)
            yield f"  {area}: {amount} in {counted(len(searched), part)} ({listed(names)})"
    yield from ("Not searched:", *(f"  {each}" for each in erasure.unseen))
    if erasure.doubts:
        yield from ("In doubt:", *(f"  {each.error}" for each in erasure.doubts[:_TOLD]))
    if len(erasure.doubts) > _TOLD:
        yield f"  And {len(erasure.doubts) - _TOLD} more, which --output json lists."
    verdicts = Counter(erasure.verdicts.values())
    parts = [f"{verdicts[each]:,} {each}" for each in KeyVerdict if verdicts[each]]
    yield f"{counted(len(erasure.verdicts), 'key')}: {', '.join(parts)}."


def _warnings(erasure: ErasureResult, serde: Serde) -> list[str]:
    return [
        f"{quoted(key, serde)} is part of other keys, such as {quoted(other)} in {place}. Those do not count."
        for key, place, other in erasure.similar[:_TOLD]
    ]


def _failure(erasure: ErasureResult) -> StreamctlError | None:
    """A key that was found settles the check, whatever else is in doubt."""
    total = len(erasure.verdicts)
    if remaining := sum(
        verdict not in (KeyVerdict.GONE, KeyVerdict.UNDECIDED) for verdict in erasure.verdicts.values()
    ):
        return CheckFailedError(
            "The key is not gone." if total == 1 else f"Not gone: {remaining:,} of {total:,} keys.",
            "With only --topic, this command says what the removal of each deleted key waits for.",
        )
    # Trying again later helps only if nothing else is in doubt.
    errors = sorted((doubt.error for doubt in erasure.doubts), key=lambda error: isinstance(error, RunningError))
    return errors[0] if errors else None
