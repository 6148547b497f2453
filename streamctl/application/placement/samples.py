"""Takes samples of a store's keys, from its rows or from its changelog."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.formats.segmented import Segmented
from streamctl.log.scan import committed_records
from streamctl.model.retention import Retention
from streamctl.model.topics import LogSource, Span

_KEYS_AT_EACH_END = 500


def record_keys(form: StoreFormat, row_keys: Iterable[bytes]) -> Iterator[bytes]:
    """Without those of index rows, which can outlive their rows, and of malformed ones."""
    for key in row_keys:
        try:
            if form.indexed_key(key) is None:
                yield form.record_key(key)
        except MalformedError:
            continue


def logged_keys(
    source: LogSource, span: Span, form: StoreFormat, retention: Retention | None, depth: int
) -> Iterator[bytes]:
    """The record keys at both ends of a changelog partition, less those that are deleted or have expired.

    Keys that no longer get records gather at the start. `depth` records are read from there, for their tombstones.
    """
    live: set[bytes] = set()
    position = _follow(source, span, live, _KEYS_AT_EACH_END, depth)
    end = span._replace(start=max(position, span.stop - _KEYS_AT_EACH_END))
    _follow(source, end, live, 2 * _KEYS_AT_EACH_END, end.length)
    for key in _unexpired(live, form, retention):
        with suppress(MalformedError):
            yield form.logged_entries((key, None, 0, None, 0))[0].key


def _follow(source: LogSource, span: Span, live: set[bytes], most_keys: int, depth: int) -> int:
    """Applies up to `depth` records to `live`, and returns the next offset to read."""
    for read, (key, value, _, _, offset) in enumerate(committed_records(source, span)):
        if read == depth:
            return offset
        if value is None:
            live.discard(key)
        elif len(live) < most_keys:
            live.add(key)
    return span.stop


def _unexpired(keys: set[bytes], form: StoreFormat, retention: Retention | None) -> Iterable[bytes]:
    """A changelog keeps windows for at least a day longer than its store does."""
    if retention is None or not isinstance(form, Segmented):
        return keys
    times = {key: form.time_of(key) for key in keys if len(key) >= form.tail_size}
    oldest = form.oldest_visible(retention, max(times.values(), default=0))
    return [key for key, time in times.items() if time >= oldest]
