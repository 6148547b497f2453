"""Which kinds of store could have left these rows, or written these changelog records."""

import re
from collections.abc import Collection, Iterable, Sequence

from streamctl.formats.base import Sample, StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Times
from streamctl.model.retention import FOREVER
from streamctl.model.topics import Record

_JOIN_WINDOW = re.compile(r"KSTREAM-(JOIN|OUTER)(THIS|OTHER)-[0-9]+-store|.+-(this|other)-join-store")
_SUPPRESS_BUFFER = re.compile(r"KTABLE-SUPPRESS-STATE-STORE-[0-9]+")


def segment_times(starts: Sequence[int]) -> list[Times]:
    """What each of a store's segments can hold, judged from their ascending start times alone."""
    # A start is a multiple of the interval, so the interval is no longer than any start but 0.
    limits = [*starts[1:], min(2 * starts[-1], FOREVER) or FOREVER + 1] if starts else []
    return [Times(start, limit - 1) for start, limit in zip(starts, limits, strict=True)]


def kinds_on_disk(store: str, *, segmented: bool, families: Collection[str], samples: Sequence[Sample]) -> list[str]:
    """`families` are those of all the store's databases, without `offsets`."""
    # Streams adds missing families when it opens a segment, so one without rows need not have them yet.
    may_lack_families = segmented and not samples
    fitting = [
        each
        for each in FORMATS.values()
        if not each.in_memory
        and each.segmented == segmented
        and each.suits_name(store)
        and set(families) <= each.families
        and (each.envelope.family in families or may_lack_families)
        and each.fits_rows(samples)
    ]
    # Any bytes fit a key-value store, so a stricter kind that fits too is the likelier one.
    return _kinds(_strictest(fitting) if samples else fitting)


def kinds_of_most_rows(
    store: str, *, segmented: bool, families: Collection[str], samples: Sequence[Sample]
) -> list[str]:
    """For a store that fits no kind: the kinds that it would fit but for a few rows."""
    kinds: list[str] = []
    for kind, store_format in FORMATS.items():
        if set(families) <= store_format.families:
            good = [each for each in samples if _is_well_formed(store_format, each)]
            is_most = 2 * len(good) > len(samples)
            if is_most and kind in kinds_on_disk(store, segmented=segmented, families=families, samples=good):
                kinds.append(kind)
    return kinds


def kinds_in_changelog(kinds: Iterable[str], records: Sequence[Record]) -> list[str]:
    fitting = [FORMATS[kind] for kind in kinds if kind in FORMATS and FORMATS[kind].fits_records(records)]
    if any(value is not None for _, value, _, _, _ in records):
        return _kinds([each for each in fitting if each.shape == "suppress-buffer"] or fitting)
    return _kinds(fitting)


def kinds_by_name(store: str, kinds: Iterable[str]) -> list[str]:
    """Those of `kinds` that the DSL gives a store of this name, if it is a name that the DSL makes."""
    formats = [FORMATS[kind] for kind in kinds if kind in FORMATS]
    if _JOIN_WINDOW.fullmatch(store):
        return [each.kind for each in formats if each.kind in ("window", "headers-window", "in-memory-window")]
    if _SUPPRESS_BUFFER.fullmatch(store):
        return [each.kind for each in formats if each.shape == "suppress-buffer"]
    return [each.kind for each in formats if each.name_pattern and each.suits_name(store)]


def _is_well_formed(store_format: StoreFormat, sample: Sample) -> bool:
    try:
        store_format.check_row(sample)
    except MalformedError:
        return False
    return True


def _strictest(formats: list[StoreFormat]) -> list[StoreFormat]:
    named = [each for each in formats if each.name_pattern]
    return named or [each for each in formats if each.shape != "key-value"] or formats


def _kinds(formats: Iterable[StoreFormat]) -> list[str]:
    return [each.kind for each in formats]
