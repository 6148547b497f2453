"""How far a store's changelog is to be read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streamctl.errors import NotFoundError, UsageError
from streamctl.model.layout import StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Bounds, LogSource, Span, TopicPartition
from streamctl.model.units import counted, show_time


@dataclass(frozen=True)
class Until:
    """The point in the past at which to stop reading a changelog. With neither field, it is read to its end."""

    offset: int | None = None
    """The last offset to apply, in each partition."""
    time: int | None = None
    """Each partition stops before its first record with a later timestamp."""

    def __post_init__(self) -> None:
        if self.offset is not None and self.time is not None:
            raise UsageError("Pass either --until-offset or --until-time, not both.")

    def __bool__(self) -> bool:
        return self.offset is not None or self.time is not None


@dataclass
class ChangelogRange:
    """The offsets that some partitions of a changelog have, and the offset at which to stop reading each."""

    bounds: Mapping[TopicPartition, Bounds]
    stops: dict[TopicPartition, int] = field(default_factory=dict)
    """Lacks the partitions of a source topic that have no commit to stop at."""
    warnings: list[str] = field(default_factory=list)

    @property
    def has_records(self) -> bool:
        return any(bounds.start < bounds.stable for bounds in self.bounds.values())

    def whole(self, partition: TopicPartition) -> Span:
        return Span(partition, self.bounds[partition].start, self.stops[partition])


class EndOffsets:
    """The ends of an application's changelogs, fixed when they are first asked for."""

    def __init__(
        self, source: LogSource, application_id: str, until: Until, *, explains_open_transactions: bool = True
    ) -> None:
        self._source, self._application_id, self._until = source, application_id, until
        self._explains_open_transactions = explains_open_transactions
        self._topics = source.topics()

    def range_of(self, store: StoreLayout, numbers: Collection[int]) -> ChangelogRange:
        topic = store.changelog.value or ""
        if topic not in self._topics or (
            self._source.lists_everything and max(numbers, default=0) >= self._topics[topic]
        ):
            lacking = f"partition {max(numbers)} of " if topic in self._topics else ""
            raise NotFoundError(
                f"Store {store.name} is restored from {lacking}topic {topic}, which is not in {self._source.name}.",
                "Check the application id and the cluster. If the store's changelog has changed, "
                "give its `source_topic`, its `partitions` or `logged = false` in a --layout file.",
            )
        is_input = not store.is_global and topic != changelog_topic(self._application_id, store.name)
        # Beyond the commit, the store would hold records that the application has yet to process.
        commits = self._source.commits(self._application_id) if is_input else {}
        found = ChangelogRange(self._source.bounds([TopicPartition(topic, number) for number in numbers]))
        for partition, (start, stable, _) in found.bounds.items():
            if is_input and partition not in commits and start < stable:
                continue
            stop = max(start, min(stable, commits.get(partition, stable)))
            found.stops[partition] = self._stop_offset(Span(partition, start, stop), found.warnings)
            if found.stops[partition] == stable:
                found.warnings += self._end_warnings(partition, found.bounds[partition])
        return found

    def _stop_offset(self, span: Span, warnings: list[str]) -> int:
        partition, start, stop = span
        cut = None if self._until.offset is None else self._until.offset + 1
        if self._until.time is not None:
            cut = self._source.first_offset_after(partition, self._until.time)
        if cut is None or cut >= stop:
            return stop
        cut = max(cut, start)
        if cut == start and self._until.time is not None:
            warnings.append(f"{partition} has no record up to {show_time(self._until.time)}, so its state is empty.")
        if removed := cut - self._source.count_present(Span(partition, start, cut)):
            warnings.append(
                f"The state of {partition} at the requested point may be incomplete: compaction or retention "
                f"has removed {counted(removed, 'record')} before offset {cut}. "
                "Keys written again later can be missing."
            )
        return cut

    def _end_warnings(self, partition: TopicPartition, bounds: Bounds) -> list[str]:
        warnings = []
        if bounds.stable < bounds.end and self._explains_open_transactions:
            transaction = self._source.open_transaction(partition)
            owner = f" of {transaction}" if transaction else ""
            warnings.append(
                f"{partition} has an open transaction{owner} at offset {bounds.stable}, and is read only that far. "
                f"Streams will replay what follows, up to {bounds.end}."
            )
        watermark = self._source.high_watermark(partition)
        if watermark is not None and watermark < bounds.stable:
            warnings.append(
                f"{partition} is read up to offset {bounds.stable}, but its broker had noted only {watermark} as "
                "replicated (the high watermark). Other replicas may lack the records in between."
            )
        return warnings
