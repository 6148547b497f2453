"""Whether a store that has rows but no saved offset still writes to the changelog topic of its name.

withLoggingDisabled() leaves the old topic behind. Such a store looks much like one that crashed under exactly-once,
but its rows are the only copy, and the topic's are older.
"""

import tempfile
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path

from streamctl.fold.sorter import Sorter
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.kinds import FORMATS
from streamctl.formats.table import Rows
from streamctl.log.scan import BatchStatus, scan
from streamctl.model.query import Entry
from streamctl.model.topics import Bounds, LogSource, Span, TopicPartition
from streamctl.state.database import open_database
from streamctl.state.directory import newest_table_time
from streamctl.state.lock import lock_holder
from streamctl.state.tuning import opened_before
from streamctl.stores import health
from streamctl.stores.local import LocalStore, possible_kinds

_LAST_OFFSETS = 50
_MEMORY = 64 << 20
_STEP = 1_000


def count_unlogged_rows(store: LocalStore, topic: str, source: LogSource, scratch: Path | None) -> int:
    """Rows whose values were never written to `topic`. 0 without a read of the log if the store is known to use it."""
    if not store.samples or _is_known_to_be_logged(store, topic):
        return 0
    store_format = FORMATS.get(next(iter(possible_kinds([store])), ""))
    partition = TopicPartition(topic, store.task.id.partition)
    if store_format is None or not source.holds(partition):
        return 0
    bounds = source.bounds([partition])[partition]
    if _was_logged_during_last_run(store, partition, bounds, source):
        return 0
    try:
        return _count_absent(
            _stored(store, store_format, scratch), _logged(source, partition, bounds, store_format), scratch
        )
    except MalformedError:
        return 0  # The kind is in doubt, which is reported where the rows are to be used.


def _is_known_to_be_logged(store: LocalStore, topic: str) -> bool:
    """A running instance has no offsets on disk under exactly-once, and its rows are still changing."""
    task, application_dir = store.task, store.task.directory.application_dir
    is_as_restored = store.note and not health.was_opened(store)
    is_listed = any(each.topic == topic for each in [*task.checkpoint_lines, *store.offsets])
    return bool(
        is_listed or task.checkpoint_damage or is_as_restored or (application_dir and lock_holder(application_dir))
    )


def _was_logged_during_last_run(
    store: LocalStore, partition: TopicPartition, bounds: Bounds, source: LogSource
) -> bool:
    """Whether the topic had a transaction during or after the run that last flushed the store.

    The marker that ends a transaction has the broker's time, where records have the time of their events.
    """
    if bounds.stable < bounds.end:
        return True
    flushed_at = newest_table_time(store.directory)
    opened_at = max(opened_before(path, flushed_at) for _, path in store.directory.databases)
    last = Span(partition, max(bounds.start, bounds.end - _LAST_OFFSETS), bounds.end)
    return any(batch.is_marker and batch.max_timestamp * 10**6 > opened_at for batch, _ in scan(source, last))


def _stored(store: LocalStore, store_format: StoreFormat, scratch: Path | None) -> Iterator[Entry]:
    for _, path in store.directory.databases:
        with open_database(path, scratch) as database:
            for row in Rows(database, store_format.envelopes).scan():
                yield from () if store_format.indexed_key(row.key) else store_format.row_entries(row)


def _logged(source: LogSource, partition: TopicPartition, bounds: Bounds, store_format: StoreFormat) -> Iterator[Entry]:
    """Aborted records too: a store that crashed may hold them."""
    for batch, status in scan(source, Span(partition, bounds.start, bounds.end)):
        if status is not BatchStatus.MARKER:
            yield from chain.from_iterable(map(store_format.logged_entries, batch.records(bounds.start, bounds.end)))


def _count_absent(stored: Iterable[Entry], logged: Iterable[Entry], scratch: Path | None) -> int:
    """The logged entries come second, so each replaces the stored entry that equals it."""
    marked = chain(
        ((_digest(entry), True) for entry in stored if entry.value is not None),
        ((_digest(entry), False) for entry in logged),
    )
    with Sorter[tuple[bytes, bool]](scratch or Path(tempfile.gettempdir()), _MEMORY, latest_only=True) as sorter:
        while block := list(islice(marked, _STEP)):
            sorter.add(block)
        return sum(is_stored for block in sorter.blocks() for _, is_stored in block)


def _digest(entry: Entry) -> bytes:
    """Without what a healthy store may have otherwise than its log: timestamps, headers and sequence numbers."""
    window = [entry.details.get(name) for name in ("window_start", "session_start", "session_end")]
    return blake2b(repr((entry.key, entry.value, window)).encode(), digest_size=12).digest()
