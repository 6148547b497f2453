"""What each search of an erasure check found, and the verdict on each key that follows from all of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streamctl.errors import StreamctlError
from streamctl.operations.erasure.key_format import KeyFormatCheck
from streamctl.operations.erasure.search_keys import SearchKeys
from streamctl.operations.erasure.values import (
    Area,
    Doubt,
    KeyLocation,
    KeyOccurrence,
    KeyVerdict,
    OccurrenceCount,
    OccurrenceKind,
    SearchedPlace,
    Similar,
)


@dataclass
class Findings:
    """What was found in one partition, store or file."""

    searched: SearchedPlace
    counts: dict[tuple[bytes, OccurrenceKind], OccurrenceCount] = field(default_factory=dict)
    doubts: dict[bytes | None, Doubt] = field(default_factory=dict)
    """The first doubt about each key. Under None, the first about all keys."""
    similar: dict[bytes, Similar] = field(default_factory=dict)
    format_check: KeyFormatCheck = field(default_factory=KeyFormatCheck)

    @property
    def place(self) -> KeyLocation:
        return self.searched.place

    def add(self, keys: Iterable[bytes], kind: OccurrenceKind, offset: int | None = None) -> None:
        for key in keys:
            counts = self.counts.setdefault((key, kind), OccurrenceCount(0, offset, offset))
            counts.count += 1
            if offset is not None:
                counts.first_offset = min(offset, counts.first_offset or 0)
                counts.last_offset = max(offset, counts.last_offset or 0)

    def extend(self, later: "Findings") -> None:
        """Adds the findings for the offsets that follow in the same partition."""
        for name, counts in later.counts.items():
            own = self.counts.setdefault(name, OccurrenceCount(0, counts.first_offset))
            own.count, own.last_offset = own.count + counts.count, counts.last_offset
        self.doubts, self.similar = later.doubts | self.doubts, later.similar | self.similar
        self.format_check.merge(later.format_check)
        before, after = self.searched, later.searched
        records, skipped = (before.records or 0) + (after.records or 0), before.skipped + after.skipped
        self.searched = before._replace(records=records, end=after.end, skipped=skipped)

    def add_doubt(self, error: StreamctlError, key: bytes | None = None) -> None:
        self.doubts.setdefault(key, Doubt(error, None if key is None else frozenset([key])))


def format_checks(found: Sequence[Findings]) -> dict[str, KeyFormatCheck]:
    checks: dict[str, KeyFormatCheck] = defaultdict(KeyFormatCheck)
    for each in found:
        area, name, _, store = each.place
        checks[name if area is Area.TOPIC else f"store {store or name}"].merge(each.format_check)
    return checks


def distinct_doubts(found: Sequence[Findings]) -> list[Doubt]:
    """Keeps one doubt for each key, and one of each error code for each topic or store."""
    first: dict[object, Doubt] = {}
    for each in found:
        for key, doubt in each.doubts.items():
            first.setdefault(key or (each.place.area, each.place.store or each.place.name, doubt.error.code), doubt)
    return list(first.values())


def occurrences_by_key(found: Sequence[Findings], search_keys: SearchKeys) -> dict[bytes, list[KeyOccurrence]]:
    occurrences: dict[bytes, list[KeyOccurrence]] = {key: [] for key in search_keys.keys}
    for each in found:
        for (key, kind), counts in sorted(each.counts.items(), key=lambda item: list(OccurrenceKind).index(item[0][1])):
            occurrences[key].append(KeyOccurrence(key, each.place, kind, counts))
    return occurrences


def verdicts_of(occurrences: dict[bytes, list[KeyOccurrence]], doubts: Sequence[Doubt]) -> dict[bytes, KeyVerdict]:
    everything = any(doubt.keys is None for doubt in doubts)
    doubted = {key for doubt in doubts for key in doubt.keys or ()}
    return {
        key: _verdict_if_found(of_key)
        if of_key
        else KeyVerdict.UNDECIDED
        if everything or key in doubted
        else KeyVerdict.GONE
        for key, of_key in occurrences.items()
    }


def _verdict_if_found(occurrences: Sequence[KeyOccurrence]) -> KeyVerdict:
    """A store or a snapshot does not make a key live if its changelog has a tombstone: that copy only lags."""

    def stores_with(area: Area, kind: OccurrenceKind) -> set[str | None]:
        return {each.place.store for each in occurrences if each.place.area is area and each.kind is kind}

    copies = stores_with(Area.STORE, OccurrenceKind.ROW) | stores_with(Area.SNAPSHOT, OccurrenceKind.LIVE)
    if stores_with(Area.TOPIC, OccurrenceKind.LIVE) or copies - stores_with(Area.TOPIC, OccurrenceKind.TOMBSTONE):
        return KeyVerdict.LIVE
    kinds = {each.kind for each in occurrences}
    return KeyVerdict.TOMBSTONE_REMAINS if kinds == {OccurrenceKind.TOMBSTONE} else KeyVerdict.VALUES_REMAIN
