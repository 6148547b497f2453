"""Whether a store was made from the changelog that now has its topic's name.

Streams saves an offset but no topic id. So the last records before that offset are looked up in the store's rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.segmented import Segmented
from streamctl.formats.table import Rows
from streamctl.log.scan import BatchStatus, committed_records, scan
from streamctl.model.names import changelog_topic
from streamctl.model.topics import Bounds, LogSource, Record, Span, TopicInfo, TopicPartition
from streamctl.state.database import open_database
from streamctl.stores import health
from streamctl.stores.local import LocalStore

_Held: TypeAlias = dict[bytes, list[bytes | None]]
"""For each changelog key, the values that the store has under it."""

_LOOK_BACK = (200, 5_000, 100_000)
"""Offsets before the saved one. The next figure is tried where they hold only tombstones, markers or gaps."""
_MOST_KEYS = 200
_LOOK_AHEAD = 1_000_000
"""Offsets after the saved one, whose records a store may have applied before a crash."""


@dataclass(frozen=True)
class Agreement:
    topic: str
    compared: int = 0
    differing: int = 0
    is_unknown: bool = False
    """The store has rows, and no record could be compared with them."""
    was_left_unclean: bool = False
    """Then the store may have applied writes that never reached the log."""

    @property
    def mostly_differs(self) -> bool:
        return 2 * self.differing > self.compared

    @property
    def is_another_log(self) -> bool:
        return self.mostly_differs and not self.was_left_unclean

    def __str__(self) -> str:
        cause = (
            "the topic was deleted and created again, or this is another cluster"
            if self.is_another_log
            else "the store and the topic have each had writes that the other lacks"
        )
        return (
            f"the store's rows differ from {self.topic} for {self.differing} of the last {self.compared} keys "
            f"before its saved offset, so {cause}"
        )


def compare_with_log(
    store: LocalStore,
    store_format: StoreFormat | None,
    info: TopicInfo,
    logs: Mapping[TopicPartition, tuple[int, Bounds]],
    source: LogSource,
    scratch: Path | None,
) -> Agreement:
    """`logs` has, for each partition, the next offset that the store would read, and the log's bounds."""
    topic = next(iter(logs)).topic
    if store_format is None or store.damage or health.is_of_this_topic(store, info):
        return Agreement(topic)
    try:
        applied = [Span(each, bounds.start, min(at, bounds.stable)) for each, (at, bounds) in logs.items()]
        logged = dict(chain.from_iterable(_last_values(source, span, store_format, store).items() for span in applied))
        held = _look_up(store, store_format, list(logged), scratch) if logged else {}
    except MalformedError:
        return Agreement(topic, is_unknown=True)
    differing = {key: values for key, values in held.items() if logged[key] not in values}
    for partition, (at, bounds) in logs.items():
        _drop_written_later(differing, source, Span(partition, at, min(bounds.end, at + _LOOK_AHEAD)))
    if topic != changelog_topic(store.task.application_id, store.name):
        # The records of an input topic pass the serdes, which may change their bytes or skip a bad one.
        absent = sum(not values for values in differing.values())
        if 2 * absent <= len(logged):
            return Agreement(topic, len(logged), is_unknown=bool(store.samples) and len(differing) == len(logged))
    is_unknown = bool(store.samples) and not logged
    return Agreement(topic, len(logged), len(differing), is_unknown, health.was_left_unclean(store))


def _last_values(
    source: LogSource, applied: Span, store_format: StoreFormat, store: LocalStore
) -> dict[bytes, bytes | None]:
    """By changelog key: values that a store must have if it has applied this span, and nothing after it."""
    for length in _LOOK_BACK:
        span = applied._replace(start=max(applied.start, applied.stop - length))
        records = committed_records(source, span)
        latest = {record[0]: record for record in (_in_time_order(records) if store_format.has_versions else records)}
        live = sorted((record for record in latest.values() if record[1] is not None), key=lambda record: record[4])
        if live or span == applied:
            break
    return {key: value for key, value, _, _, _ in _not_expired(live, store_format, store)[-_MOST_KEYS:]}


def _in_time_order(records: Iterable[Record]) -> Iterator[Record]:
    """A versioned store may refuse any other as too late, or keep it only as history."""
    newest = 0
    for record in records:
        if record[2] >= newest:
            newest = record[2]
            yield record


def _not_expired(records: list[Record], store_format: StoreFormat, store: LocalStore) -> list[Record]:
    """Only those with the newest time are sure to have been neither refused as late nor dropped since."""
    if not store_format.expires or not records:
        return records
    times = [
        store_format.time_of(record[0]) if isinstance(store_format, Segmented) else record[2] for record in records
    ]
    oldest_segment = store.directory.databases[0].segment if store.directory.databases else None
    newest = max(times)
    if store_format.segmented and (oldest_segment is None or newest < oldest_segment):
        return []
    return [record for record, time in zip(records, times, strict=True) if time == newest]


def _look_up(store: LocalStore, store_format: StoreFormat, keys: Sequence[bytes], scratch: Path | None) -> _Held:
    with ExitStack() as stack:
        opened = [stack.enter_context(open_database(path, scratch)) for _, path in store.directory.databases]
        tables = [Rows(database, store_format.envelopes) for database in opened]
        return {key: [value for rows in tables for value in store_format.held_values(rows, key)] for key in keys}


def _drop_written_later(differing: _Held, source: LogSource, unread: Span) -> None:
    """A store can be ahead of its saved offset, also by records that were then aborted."""
    for batch, status in scan(source, unread) if differing and unread.length > 0 else ():
        for key, value, _, _, _ in batch.records(unread.start, unread.stop) if status is not BatchStatus.MARKER else ():
            if key in differing and value in (differing[key] or [None]):
                del differing[key]
        if not differing:
            return
