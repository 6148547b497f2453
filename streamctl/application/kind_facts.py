"""What kind a store is, and how long it keeps its rows."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from streamctl.application.evidence import Evidence
from streamctl.application.window_defaults import likeliest_first
from streamctl.errors import NotFoundError
from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import CUSTOM, FORMATS
from streamctl.formats.recognition import kinds_by_name, kinds_in_changelog
from streamctl.model.layout import Basis, Fact, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.retention import FOREVER, Retention
from streamctl.model.topics import Record, Span, TopicInfo, TopicPartition
from streamctl.stores import health
from streamctl.stores.local import LocalStore, possible_kinds

_DAY = 86_400_000
"""What Streams adds to a store's retention when it sets up the changelog."""
_LAG = "min.compaction.lag.ms"
_SAMPLE = 200
_IN_MEMORY = [kind for kind, store_format in FORMATS.items() if store_format.in_memory]
_WINDOWED = [kind for kind, store_format in FORMATS.items() if store_format.shape in ("window", "session")]


@dataclass
class _Candidates:
    """The kinds that a store may still be, and the evidence that ruled out the others."""

    kinds: list[str]
    sources: list[str] = field(default_factory=list)
    basis: Basis = Basis.EVIDENCE

    def keep(self, kinds: Iterable[str], source: str, basis: Basis | None = None) -> None:
        """Evidence comes strongest first, so any that contradicts all before it is ignored."""
        allowed = set(kinds)
        left = [kind for kind in self.kinds if kind in allowed]
        if left and left != self.kinds:
            self.kinds, self.basis = left, basis or self.basis
            self.sources += [] if source in self.sources else [source]

    def drop(self, kinds: Iterable[str], source: str) -> None:
        self.keep(set(self.kinds) - set(kinds), source)


def find_kind(store: StoreLayout, evidence: Evidence) -> tuple[Fact[str], tuple[str, ...]]:
    """The likeliest kind, and all the kinds that remain possible."""
    if store.kind.value is not None:
        return store.kind, (store.kind.value,)
    candidates = _Candidates(
        [*(kind for kind, store_format in FORMATS.items() if store_format.suits_name(store.name)), CUSTOM]
    )
    _narrow_by_state(candidates, store, evidence)
    candidates.keep(evidence.declared(store.name).possible_kinds, "layout file")
    info = evidence.described.get(store.changelog.value or "", TopicInfo())
    records = _sample_changelog(store, evidence) if len(candidates.kinds) > 1 else ()
    if records:
        candidates.keep(kinds_in_changelog(candidates.kinds, records), "key shapes")
    if store.changelog.value != changelog_topic(evidence.application_id, store.name):
        info = TopicInfo()  # The settings of a user's topic say nothing of the store.
    if info.has_settings:
        _narrow_by_settings(candidates, info, has_records=bool(records))
    candidates.keep(kinds_by_name(store.name, candidates.kinds), "store name")
    if version := evidence.version:
        candidates.drop(
            (kind for kind, store_format in FORMATS.items() if not store_format.exists_in(version)), "Kafka version"
        )
    kinds = _default_first(candidates.kinds, info, has_records=bool(records))
    kinds, hints = likeliest_first(kinds, store.name, records, evidence) if records else (kinds, [])
    is_settled = len(kinds) == 1 or set(kinds) <= set(_IN_MEMORY)
    return Fact(kinds[0], ", ".join([*candidates.sources, *hints]), is_settled, candidates.basis), tuple(kinds)


def find_retention(store: StoreLayout, evidence: Evidence) -> Fact[Retention]:
    store_format = FORMATS.get(store.kind.value or "")
    if store_format is None or not store_format.expires:
        return Fact()
    if (declared := evidence.declared(store.name).retention_as(store_format.kind)).settled:
        return declared
    copies = _copies(store, evidence, health.shows_everything)
    samples = (
        [sample for copy in copies for sample in copy.samples] if store_format.kind in possible_kinds(copies) else []
    )
    remembered = evidence.remembered_store(store.name)
    starts = sorted({each.segment for copy in copies for each in copy.directory.databases if each.segment is not None})
    earlier = remembered.retention.known if store_format.kind in remembered.possible_kinds else None
    if earlier and store_format.fits_retention(samples, starts, earlier) is not False:
        return remembered.retention
    guess, setting = _retention_from_topic(
        store_format, evidence.described.get(store.changelog.value or "", TopicInfo())
    )
    # Only a guess, as an application can change both the day that is added and the setting itself.
    if guess:
        proof = store_format.fits_retention(samples, starts, guess)
        if proof is not False:
            return Fact(guess, f"{setting} less a day{', confirmed by the segments' if proof else ''}", bool(proof))
    if len([start for start in starts if start]) > 1:
        interval = math.gcd(*starts)
        return Fact(Retention(2 * interval + 1, interval), "the distance between segments")
    return Fact()


def _narrow_by_state(candidates: _Candidates, store: StoreLayout, evidence: Evidence) -> None:
    if copies := _copies(store, evidence, health.shows_kind):
        candidates.keep(possible_kinds(copies), "state directory")
    remembered = evidence.remembered_store(store.name)
    candidates.keep(remembered.possible_kinds, remembered.kind.source, remembered.kind.basis)
    if not copies and _would_be_on_disk(store, evidence):
        candidates.keep(_IN_MEMORY, "absent from the state directory", Basis.NOT_ON_DISK)


def _would_be_on_disk(store: StoreLayout, evidence: Evidence) -> bool:
    """Whether the copy would show the store if it were persistent. Streams makes every store of a task."""
    if any(task.notes and store.name in task.notes.in_memory for task in evidence.tasks):
        return True
    if evidence.copies_of(store.name, None):
        return False
    tasks = [task for task in evidence.tasks_of(store.subtopology.known) if task.stores and not task.notes]
    if store.subtopology.settled:
        return bool(tasks)
    # The store's task is unknown, so the copy must be that of an instance which ran every task.
    held: Counter[tuple[int, int]] = Counter()
    for task in tasks:
        topics = [
            each.logged_to or changelog_topic(evidence.application_id, name) for name, each in task.stores.items()
        ]
        expected = max(evidence.topics.get(topic, 0) for topic in topics)
        if not task.id.is_global and expected:
            held[task.id.subtopology, expected] += 1
    is_whole = all(count == expected for (_, expected), count in held.items())
    return is_whole and store.partitions.value in {expected for _, expected in held}


def _narrow_by_settings(candidates: _Candidates, info: TopicInfo, *, has_records: bool) -> None:
    if _LAG not in info.overrides:
        candidates.drop(["versioned"], "topic settings")
    if not info.deletes:
        candidates.drop(_WINDOWED, "topic settings")
    elif has_records:  # Key-value changelogs are often given a retention too, but their keys hold no time.
        candidates.keep(_WINDOWED, "topic settings")


def _default_first(kinds: list[str], info: TopicInfo, *, has_records: bool) -> list[str]:
    if info.deletes and not info.compacts:
        favoured = ["window"]  # Only a store that keeps duplicates is not compacted, as in a join.
    elif info.deletes or (has_records and set(kinds) & set(_WINDOWED)):
        favoured = _WINDOWED
    else:
        favoured = ["versioned"] if (info.min_compaction_lag or 0) >= _DAY else []
    return sorted(kinds, key=lambda kind: kind not in favoured)


def _retention_from_topic(store_format: StoreFormat, info: TopicInfo) -> tuple[Retention | None, str]:
    """The retention that the changelog's settings suggest, and the name of the setting that does."""
    setting, value = (_LAG, info.min_compaction_lag) if store_format.has_versions else ("retention.ms", info.retention)
    # A retention.ms of -1 is not a store's retention plus a day, so it says nothing of the store.
    is_unlimited = (info.number(setting) or 0) < 0
    if setting not in info.overrides or value is None or value < _DAY or is_unlimited:
        return None, setting
    return store_format.retention(FOREVER if value == FOREVER else value - _DAY), setting


def _copies(store: StoreLayout, evidence: Evidence, is_evidence: Callable[[LocalStore], bool]) -> list[LocalStore]:
    """The store's copies, without any that streamctl built on an assumption, which would only confirm it."""
    return list(filter(is_evidence, evidence.copies_of(store.name, store.subtopology.known)))


def _sample_changelog(store: StoreLayout, evidence: Evidence) -> Sequence[Record]:
    """The first records that have values, from the first partition that has any."""
    topic, source = store.changelog.value or "", evidence.source
    records: list[Record] = []
    if source is None:
        return records
    for number in range(evidence.topics.get(topic, 0)):
        partition = TopicPartition(topic, number)
        try:
            start, stable, _ = source.bounds([partition])[partition]
        except NotFoundError:
            continue
        for chunk in source.read(Span(partition, start, stable), headers=True):
            records += chunk.records[:_SAMPLE]
            if any(value is not None for _, value, _, _, _ in records) or len(records) > 10 * _SAMPLE:
                return records
    return records
