"""The store that is to be edited: whether an edit of it can be right, and how its changelog names a row."""

from streamctl.errors import NotFoundError, UndecidedError, UnsupportedError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import I64
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.names import changelog_topic, listed
from streamctl.operations.edit.values import KeyEdit

_THROUGH_THE_INPUT = (
    "Correct the input and let the application process it, or return to a snapshot with `streamctl rollback`."
)
_PRIVATE_SHAPES = {
    "suppress-buffer": "the buffer of suppress(), whose records say what is still to be emitted",
    "grace-buffer": "the buffer of a join's grace period, whose records Streams does not emit after a restore",
    "outer-join": "the list of a join's unmatched records, which must agree with the join's window stores",
    "foreign-key-subscription": "the subscriptions of a foreign-key join, which must agree with the joined table",
}


def editable_format(store: StoreLayout, application_id: str, topics: set[str]) -> StoreFormat:
    """Kinds of one shape have the same changelog, so any of them will do."""
    topic = store.changelog.value
    if store.is_global or (topic and topic != changelog_topic(application_id, store.name) and store.changelog.settled):
        source = f"topic {topic}" if topic else "its source topic"
        raise UnsupportedError(
            f"Store {store.name} has no changelog of its own: it is {'a global store, ' * store.is_global}restored "
            f"from {source}. A record written there is input for every reader of that topic.",
            f"Produce the corrected record, or a tombstone, to {source} with your own producer.",
        )
    if store.changelog.known == UNLOGGED:
        raise UnsupportedError(
            f"Store {store.name} has no changelog to write to.", "Correct the key through the input."
        )
    if (own := changelog_topic(application_id, store.name)) not in topics:
        raise NotFoundError(
            f"Store {store.name} has no changelog: topic {own} does not exist.",
            "If the changelog was deleted, rebuild it first with `streamctl republish`.",
        )
    formats = [FORMATS[kind] for kind in store.possible_kinds if kind in FORMATS]
    shapes = list(dict.fromkeys(each.shape for each in formats))
    if not formats:
        raise UnsupportedError(
            f"Store {store.name} is a custom store, so the format of its changelog is not known.",
            "If its changelog is that of a built-in store, give that store's `kind` in a --layout file.",
        )
    if len(shapes) > 1:
        raise UndecidedError(
            f"The changelog of store {store.name} fits several kinds of store: {listed(shapes)}.",
            "Pass --state-dir or --like with a copy of the state, or give the store's `kind` in a --layout file.",
        )
    if shapes[0] in _PRIVATE_SHAPES:
        raise UnsupportedError(
            f"Store {store.name} cannot be edited: it is {_PRIVATE_SHAPES[shapes[0]]}.", _THROUGH_THE_INPUT
        )
    return formats[0]


def keeps_duplicates(store: str) -> UnsupportedError:
    return UnsupportedError(
        f"Store {store} cannot be edited: it keeps duplicates, as a stream-stream join does, and a disk may number "
        "the duplicates differently from the changelog.",
        _THROUGH_THE_INPUT,
    )


def key_tail(edit: KeyEdit, store: str, store_format: StoreFormat) -> bytes:
    """What follows the key in the changelog: the times of a window or a session."""
    times = {"window_start": edit.window_start, "session_end": edit.session_end, "session_start": edit.session_start}
    given = {name: time for name, time in times.items() if time is not None}
    if set(given) != (needed := times.keys() & store_format.details.keys()):
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in sorted(needed, reverse=True))
        raise UsageError(
            f"Store {store} is a {store_format.shape} store, whose rows are named by a key"
            f"{f' with {flags}' if needed else ' alone'}. The edit of key {edit} does not fit that.",
            f"To see the key's rows, run `streamctl inspect-store` with `--store {store} --key KEY`.",
        )
    if min(given.values(), default=0) < 0 or (edit.session_start or 0) > (edit.session_end or 0):
        raise UsageError(f"The times for key {edit} are before 1970, or the session ends before it starts.")
    return b"".join(map(I64.pack, given.values())) + bytes(4 * (edit.window_start is not None))
