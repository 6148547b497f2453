"""What is to happen to one store in one task."""

from typing import NamedTuple

from streamctl.errors import UndecidedError, UnsupportedError
from streamctl.model.offsets import OffsetStorage
from streamctl.model.topics import Span
from streamctl.operations.restore.values import RestoreAction, RestoreRequest
from streamctl.stores.local import StoreCopy, TaskCopy
from streamctl.stores.resumption import RebuildReason, RestoreTarget, check_resumption, resume_positions


class Choice(NamedTuple):
    action: RestoreAction
    spans: tuple[Span, ...]
    """What is to be read."""
    reason: str = ""
    unconfirmed: bool = False


def choose_action(
    existing: TaskCopy | None,
    wanted: RestoreTarget,
    whole: tuple[Span, ...],
    request: RestoreRequest,
    levels: int | None,
) -> Choice:
    if existing is None or wanted.store not in existing.stores:
        return Choice(RestoreAction.BUILD, whole)
    copy = existing.stores[wanted.store]
    if isinstance(copy.damage, UnsupportedError) and not request.rebuild:
        raise UnsupportedError(copy.damage.message, "To build the store anew from its changelog, pass --rebuild.")
    found = RebuildReason("--rebuild was given") if request.rebuild else check_resumption(existing, wanted)
    if not isinstance(found, RebuildReason) and copy.has_more_levels_than(levels):
        found = RebuildReason("it has more RocksDB levels than the application allows")
    if isinstance(found, RebuildReason):
        if found.last_good_copy and not request.allow_rebuild:
            raise UndecidedError(
                f"Store {wanted.store} of task {wanted.task} may be the last good copy: {found.reason}.",
                "Check that this is the right cluster. To replace the state all the same, pass --allow-rebuild.",
            )
        if not request.rebuild and _is_empty(copy):
            return Choice(RestoreAction.BUILD, whole)  # Nothing is lost, so the task's backup need not be replaced.
        return Choice(RestoreAction.REBUILD, whole, found.reason)
    positions = resume_positions(existing, wanted)
    # A store can be ahead of the stop: at-least-once applies records that are not committed yet.
    spans = tuple(Span(each, positions[each], max(stop, positions[each])) for each, _, stop in whole)
    is_current = not any(span.length for span in spans) and _is_in_order(existing, wanted)
    return Choice(RestoreAction.NONE if is_current else RestoreAction.CATCH_UP, spans, unconfirmed=found.unconfirmed)


def _is_empty(store: StoreCopy) -> bool:
    return not (store.samples or store.damage or store.unlisted_files or store.directory.is_foreign)


def _is_in_order(existing: TaskCopy, wanted: RestoreTarget) -> bool:
    store = existing.stores[wanted.store]
    if wanted.home is not OffsetStorage.STORE:
        return wanted.home is OffsetStorage.CHECKPOINT or bool(store.directory.databases)
    return not store.is_open and set(wanted.bounds) <= set(store.offsets) - set(existing.checkpoint)
