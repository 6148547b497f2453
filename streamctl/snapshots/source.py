"""What a snapshot remembers of the application and its cluster, in the terms that discovery and planning use."""

from collections.abc import Collection, Iterator, Mapping
from typing import Self, TypeVar

from streamctl.errors import UnsupportedError
from streamctl.formats.kinds import KINDS
from streamctl.model.layout import Basis, Fact, Layout, StoreLayout, settled
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Bounds, Chunk, RawChunk, Span, TopicInfo, TopicPartition, Transaction
from streamctl.snapshots.manifest import Manifest, SavedRetention, SavedStore
from streamctl.snapshots.repository import Snapshot

T = TypeVar("T")

_SOURCE = "snapshot"
_RETENTION_SETTINGS = ("retention.ms", "min.compaction.lag.ms")
"""Streams derives them from a store's retention, so whoever changes that retention changes them too."""
_NOT_COVERED = Bounds(0, 1, 1)
"""Of a source topic's partition that had records but no commit, so that it is not known what its store held."""


def saved_layout(store: StoreLayout) -> SavedStore:
    """Only what the evidence has settled."""
    return SavedStore(
        store.name,
        subtopology=store.subtopology.known,
        possible_kinds=store.possible_kinds,
        presumed_in_memory=store.kind.basis is Basis.NOT_ON_DISK,
        changelog=store.changelog.known,
        retention=SavedRetention.of(store.retention.known),
        verbatim=store.verbatim.known,
        levels=store.levels.known,
        key_format=store.key_format,
        value_format=store.value_format,
    )


def remembered_layout(manifest: Manifest, topics: Collection[str], described: Mapping[str, TopicInfo]) -> Layout:
    """Less what may have changed, to go by the `topics` that exist now and the settings that they have now."""
    stores = tuple(_remembered(store, manifest, topics, described) for store in manifest.stores)
    return Layout(manifest.application_id, stores, manifest.ignored)


def _remembered(
    store: SavedStore, manifest: Manifest, topics: Collection[str], described: Mapping[str, TopicInfo]
) -> StoreLayout:
    if unknown := [kind for kind in store.possible_kinds if kind not in KINDS]:
        message = f"Store {store.name} of snapshot {manifest.id} is of the kind {unknown[0]}, which is not known."
        raise UnsupportedError(message, "Upgrade streamctl.")
    own = changelog_topic(manifest.application_id, store.name)
    has_gained_changelog = own in topics and own not in manifest.topics
    topic = manifest.topics.get(store.changelog or "")
    now = described.get(store.changelog or "", TopicInfo()).config
    is_kept_as_long = not topic or not any(
        name in now and topic.settings.get(name, now[name]) != now[name] for name in _RETENTION_SETTINGS
    )
    return StoreLayout(
        store.name,
        subtopology=_fact(store.subtopology),
        kind=Fact(source=_SOURCE, basis=Basis.NOT_ON_DISK if store.presumed_in_memory else Basis.EVIDENCE),
        possible_kinds=store.possible_kinds,
        changelog=_fact(None if has_gained_changelog else store.changelog),
        partitions=_fact(topic.partitions if topic else None),
        retention=_fact(store.retention.value() if store.retention and is_kept_as_long else None),
        verbatim=_fact(store.verbatim),
        key_format=store.key_format,
        value_format=store.value_format,
        levels=_fact(store.levels),
    )


def _fact(value: T | None) -> Fact[T]:
    return Fact() if value is None else settled(value, _SOURCE)


class SnapshotLog:
    """A LogSource for when there is no cluster: the topics as a snapshot saw them, with nothing left to read.

    Each log starts and ends at the snapshot's offset, since all that came before is in the snapshot's layers.
    """

    lists_everything = True

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.name, self._manifest = snapshot, str(snapshot), snapshot.manifest
        self._saved = {
            TopicPartition(store.changelog or "", each.partition): each
            for store in self._manifest.stores
            for each in store.partitions
        }

    def cluster_id(self) -> str | None:
        return self._manifest.cluster_id

    def topics(self) -> Mapping[str, int]:
        return {name: topic.partitions for name, topic in self._manifest.topics.items()}

    def holds(self, partition: TopicPartition) -> bool:
        return False

    def describe(self, topics: Collection[str]) -> Mapping[str, TopicInfo]:
        return {name: self._manifest.topics[name].info for name in topics}

    def topic_ids(self, topics: Collection[str]) -> Mapping[str, str | None]:
        return {name: topic.id if (topic := self._manifest.topics.get(name)) else None for name in topics}

    def bounds(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, Bounds]:
        return {
            each: Bounds(*[self._saved[each].offset] * 3) if each in self._saved else _NOT_COVERED
            for each in partitions
        }

    def sizes(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, int]:
        return dict.fromkeys(partitions, 0)

    def group_ids(self) -> Collection[str]:
        return [self._manifest.application_id]

    def lists_every_group(self) -> bool:
        return False

    def commits(self, group: str) -> Mapping[TopicPartition, int]:
        own = self._manifest.commits if group == self._manifest.application_id else ()
        return {TopicPartition(each.topic, each.partition): each.offset for each in own}

    def current_at(self, partition: TopicPartition) -> int:
        return self._saved[partition].current_at if partition in self._saved else 0

    def open_transaction(self, partition: TopicPartition) -> Transaction | None:
        return None

    def first_offset_after(self, partition: TopicPartition, time: int) -> int | None:
        return None

    def high_watermark(self, partition: TopicPartition) -> int | None:
        return None

    def cleaned_to(self, partition: TopicPartition) -> int | None:
        return None

    def count_present(self, span: Span) -> int:
        return 0

    def read(self, span: Span, *, headers: bool) -> Iterator[Chunk]:
        return iter(())

    def raw(self, span: Span, *, is_stable: bool = False) -> Iterator[RawChunk]:
        return iter(())

    def shared_by(self, readers: int) -> Self:
        return self

    def close(self) -> None:
        """Nothing is open."""
