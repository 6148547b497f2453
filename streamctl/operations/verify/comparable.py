"""What one copy of a store says of itself: whether it can be compared, as which kind, and from which offsets."""

import math
from collections.abc import Iterator, Sequence

from streamctl.application.saved import SavedState
from streamctl.errors import UnsupportedError
from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import CUSTOM
from streamctl.model.layout import UNLOGGED
from streamctl.model.retention import FOREVER, KEEP_EVERYTHING, Retention
from streamctl.model.topics import TopicPartition
from streamctl.operations.verify.comparison import Expiry
from streamctl.operations.verify.scope import belongs_on_disk
from streamctl.operations.verify.values import StoreVerdict
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask

_DIRECTORY_IS_GONE = "The store's directory is gone, though its offset is still saved."


class NotComparedError(Exception):
    """Ends the planning of one store. The message becomes the store's note."""

    def __init__(self, verdict: StoreVerdict, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


def unchecked(reason: str) -> NotComparedError:
    return NotComparedError(StoreVerdict.UNCHECKED, reason)


def require_readable(store: LocalStore) -> None:
    """A database that streamctl cannot open is not damaged, and gets no verdict."""
    damage = store.damage or store.task.checkpoint_damage
    if isinstance(damage, UnsupportedError):
        raise damage
    if damage:
        raise NotComparedError(StoreVerdict.DAMAGED, damage.message)


def require_comparable(store: LocalStore, task: LocalTask, state: SavedState) -> None:
    layout = store.layout
    if not isinstance(store.damage, UnsupportedError):
        require_readable(store)
    if store.directory.is_foreign and not store.directory.path.exists() and belongs_on_disk(layout):
        raise unchecked(_DIRECTORY_IS_GONE)
    is_orphan = store.name in {each.name for each in task.orphans}
    is_custom = store.directory.is_foreign or state.evidence.declared(store.name).kind == CUSTOM
    reasons = {
        "The application no longer has the store in this task.": is_orphan,
        f"The store has no changelog ({layout.changelog.source}).": layout.changelog.known == UNLOGGED,
        "A processor fills this global store, so its rows need not equal its topic.": layout.verbatim.known is False,
        "The store is a custom one, whose format streamctl does not know.": is_custom,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise NotComparedError(StoreVerdict.SKIPPED, reason)
    require_readable(store)
    if not store.topic:
        raise unchecked(
            f"The store's changelog is not known ({layout.changelog.source}). "
            "Run again with `--topology FILE`, or name the changelog in a --layout file."
        )


def format_of(store: LocalStore, state: SavedState) -> StoreFormat:
    """A few malformed rows are what a verification is to find, so they do not change the kind."""
    is_declared = state.evidence.declared(store.name).kind is not None
    if store_format := store.format_despite_bad_rows(is_declared=is_declared):
        return store_format
    raise unchecked(
        "The store's rows fit no kind of store that streamctl knows. "
        'Give the kind in a --layout file, or `kind = "custom"` to skip the store.'
    )


def offsets_of(store: LocalStore) -> dict[TopicPartition, int]:
    saved = {each: store.offset_at_start(each, from_4_3=store.keeps_offsets) for each in store.partitions()}
    return {partition: each.offset for partition, each in saved.items() if each}


def expiry_of(store_format: StoreFormat, copies: Sequence[LocalStore], state: SavedState) -> Expiry:
    if not store_format.expires:
        return Expiry(KEEP_EVERYTHING, is_known=True)
    store = copies[0]
    fact, note = store.layout.retention, store.note
    declared = state.evidence.declared(store.name).retention_as(store_format.kind).known
    if known := declared or fact.known or (note.retention if note else None):
        return Expiry(known, is_known=True)
    if store_format.has_versions:
        return Expiry(fact.value or KEEP_EVERYTHING, is_known=fact.value is not None)
    # Every start is a multiple of the true interval, and so is their greatest divisor.
    interval = math.gcd(*(each.segment or 0 for copy in copies for each in copy.directory.databases))
    return Expiry(Retention(fact.value.period if fact.value else FOREVER, interval or FOREVER), is_known=False)


def possible_causes(store: LocalStore) -> Iterator[str]:
    """What the state says of itself that may explain a difference."""
    if not store.directory.path.exists():
        yield _DIRECTORY_IS_GONE
        return
    if health.was_left_unclean(store):
        yield (
            "The store was not closed cleanly, so it may hold writes that were aborted or never reached the changelog."
        )
    if lagging := health.lagging_segments(store):
        yield f"Segment {lagging[0].name} was not flushed as far as the store's other segments, so it may lack rows."
    if store.unlisted_files:
        yield f"The store's MANIFEST does not list {store.unlisted_files[0].name}, so RocksDB ignores that file's rows."
    if not store.layout.kind.settled:
        yield "The store's kind is a guess. If the guess is wrong, give the kind in a --layout file."
    if store.layout.is_global and not store.layout.verbatim.settled:
        yield (
            "This global store was compared as a GlobalKTable. "
            "If a processor fills it instead, set `verbatim = false` for the store in a --layout file."
        )
