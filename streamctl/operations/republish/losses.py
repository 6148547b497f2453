"""What a changelog partition has lost of a store's rows, and how the store stands to that log."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from streamctl.errors import DamagedError
from streamctl.fold.context import JobContext
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.segmented import Segmented
from streamctl.log.scan import committed_records
from streamctl.model.folding import FoldRule, Keep
from streamctl.model.retention import Retention
from streamctl.model.topics import Bounds, LogSource, Span, TopicInfo
from streamctl.operations.repair.differences import Comparison, compare
from streamctl.operations.repair.local import log_of, next_offset
from streamctl.operations.repair.sources import LocalRows
from streamctl.stores import health
from streamctl.stores.local import LocalStore
from streamctl.stores.log_agreement import compare_with_log
from streamctl.stores.repair_history import RepairHistory


@dataclass(frozen=True)
class CountLostJob:
    """Counts the rows on disk of which the log has no record. Windows that have expired do not count."""

    rows: LocalRows
    retention: Retention | None
    logged: Span
    is_from_old_topic: bool
    """Then the log's record of a key need not be newer than the row, so every key that differs counts."""

    @property
    def length(self) -> int:
        return self.logged.length

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> int:
        store_format = FORMATS[self.rows.kind]
        time_at = store_format.tail_size if isinstance(store_format, Segmented) else None
        rule = FoldRule(Keep.HISTORY if store_format.has_versions else Keep.LATEST, time_at)
        try:
            with compare(self.rows, self.logged, rule, job_context) as found:
                lost = self._count(found, store_format)
        except MalformedError as error:
            raise DamagedError(
                f"{self.rows.path} or {self.logged.partition} does not fit a {store_format.kind} store: {error}.",
                "Check the store's kind with `streamctl discover`, and give the right `kind` in a --layout file.",
            ) from error
        report(self.length)
        return lost

    def _count(self, found: Comparison, store_format: StoreFormat) -> int:
        if self.is_from_old_topic:
            return sum(
                (held[-1][1] if held else None) != (logged[-1][1] if logged else None) for held, logged in found.pairs()
            )
        if store_format.has_versions and self.logged.start:  # From a whole log, only compaction takes old versions.
            times = (
                ({e[2] for e in held if e[1] is not None}, {e[2] for e in logged}) for held, logged in found.pairs()
            )
            return sum(len(held - logged) for held, logged in times)
        if isinstance(store_format, Segmented) and self.retention:
            horizon = store_format.oldest_visible(self.retention, found.logged.stream_time)
            return sum(store_format.time_of(record[0]) >= horizon for record in found.missing())
        return sum(1 for _ in found.missing())


@dataclass(frozen=True)
class Standing:
    is_other_log: bool
    """The store's offset is from a topic that has been deleted since."""
    is_behind: bool
    """The log has records that the store has not applied."""
    why_outdated: str | None = None
    """Set if some of the store's rows may be older than the application's state, with nothing to correct them."""


def standing_of(
    store: LocalStore,
    bounds: Bounds | None,
    info: TopicInfo,
    source: LogSource,
    scratch: Path | None,
    *,
    replaces: bool,
) -> Standing:
    """With `replaces`, the records that the log still has would be deleted."""
    partition, position = log_of(store), next_offset(store)
    if bounds is None:
        return Standing(is_other_log=True, is_behind=False)
    has_records = _has_records(source, Span(partition, bounds.start, bounds.end))
    if position is None:  # Only a store that was not closed cleanly has rows and no offset.
        why = f"has no offset to show whether it has the records that are in {partition}" if has_records else None
        return Standing(is_other_log=not has_records, is_behind=has_records, why_outdated=why if replaces else None)
    if (
        position > bounds.end
        or health.why_from_another_log(store, source.cluster_id(), partition.topic, info)
        or (position >= bounds.start and RepairHistory(source).why_outdated(store, partition, info))
        or compare_with_log(
            store, store.store_format, info, {partition: (position, bounds)}, source, scratch
        ).is_another_log
    ):
        why = f"is from before {partition.topic} was created again, and that topic has been written to since"
        return Standing(is_other_log=True, is_behind=has_records, why_outdated=why if has_records else None)
    unread = Span(partition, max(position, bounds.start), bounds.end)
    is_behind, why_outdated = _has_records(source, unread), None
    if position + 1 < bounds.start:  # A transaction's marker follows the last record of a store that lacks nothing.
        why_outdated = f"has read {partition} up to offset {position}, and the records up to {bounds.start} are deleted"
    elif is_behind and (replaces or health.has_gap(source, unread)):
        why_outdated = f"has read {partition} only up to offset {position}, of {bounds.end}"
    return Standing(is_other_log=False, is_behind=is_behind, why_outdated=why_outdated)


def _has_records(source: LogSource, span: Span) -> bool:
    return next(committed_records(source, span), None) is not None
