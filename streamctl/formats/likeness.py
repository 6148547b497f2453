"""When two values under one key say the same, although their bytes differ."""

from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.model.query import Entry, StoredRow


def upgraded(form: StoreFormat, row: StoredRow) -> bytes:
    """The value as a lazy upgrade would move it into the newest family."""
    if row.family == form.envelope.family or form.indexed_key(row.key):
        return row.value
    try:
        entry = form.unwrap(row)
    except MalformedError:
        return row.value
    return form.envelope.wrap(entry.value or b"", -1 if entry.timestamp is None else entry.timestamp, entry.headers)


def could_hold(form: StoreFormat, restored: bytes, held: bytes, *, is_input: bool) -> bool:
    """Whether a healthy store may have `held` where a restore writes `restored`.

    `is_input` says that the changelog is an input topic, whose records pass a timestamp extractor.
    """
    if restored == held:
        return True
    try:
        logged, stored = _entry(form, restored), _entry(form, held)
    except MalformedError:
        return False
    # Interceptors and Streams itself append headers on the way to the log, and an upgraded row has none.
    headers = list(stored.headers or ())
    return (
        stored.value == logged.value
        and (is_input or stored.timestamp in (None, logged.timestamp))
        and headers == list(logged.headers or ())[: len(headers)]
    )


def _entry(form: StoreFormat, value: bytes) -> Entry:
    return form.unwrap(StoredRow(form.envelope.family, b"", value))
