"""What is to happen to one store in one task."""

from typing import NamedTuple

from streamctl.errors import UndecidedError, UnsupportedError
from streamctl.model.offsets import OffsetStorage
from streamctl.model.topics import Span
from streamctl.operations.restore.values import RestoreAction, RestoreRequest
from streamctl.stores.local import LocalStore
from streamctl.stores.resumption import RebuildReason, RestoreTarget, check_resumption, resume_positions


class Choice(NamedTuple):
    action: RestoreAction
    spans: tuple[Span, ...]
    """What is to be read."""
    reason: str = ""
    unconfirmed: bool = False


def choose_action(
    existing: LocalStore | None,
    target: RestoreTarget,
    whole: tuple[Span, ...],
    request: RestoreRequest,
    levels: int | None,
) -> Choice:
    if existing is None:
        return Choice(RestoreAction.BUILD, whole)
    if isinstance(existing.damage, UnsupportedError) and not request.rebuild:
        raise UnsupportedError(existing.damage.message, "To build the store anew from its changelog, pass --rebuild.")
    found = RebuildReason("--rebuild was given") if request.rebuild else check_resumption(existing, target)
    if not isinstance(found, RebuildReason) and existing.has_more_levels_than(levels):
        found = RebuildReason("it has more RocksDB levels than the application allows")
    if isinstance(found, RebuildReason):
        if found.last_good_copy and not request.allow_rebuild:
            raise UndecidedError(
                f"Store {existing.name} of task {existing.task.id} may be the last good copy: {found.reason}.",
                "Check that this is the right cluster. To replace the state all the same, pass --allow-rebuild.",
            )
        if not request.rebuild and _is_empty(existing):
            return Choice(RestoreAction.BUILD, whole)  # Nothing is lost, so the task's backup need not be replaced.
        return Choice(RestoreAction.REBUILD, whole, found.reason)
    positions = resume_positions(existing, target)
    # A store can be ahead of the stop: at-least-once applies records that are not committed yet.
    spans = tuple(Span(each, positions[each], max(stop, positions[each])) for each, _, stop in whole)
    is_current = not any(span.length for span in spans) and _is_in_order(existing, target)
    return Choice(RestoreAction.NONE if is_current else RestoreAction.CATCH_UP, spans, unconfirmed=found.unconfirmed)


def _is_empty(store: LocalStore) -> bool:
    return not (store.samples or store.damage or store.unlisted_files or store.directory.is_foreign)


def _is_in_order(store: LocalStore, target: RestoreTarget) -> bool:
    if target.home is not OffsetStorage.STORE:
        return target.home is OffsetStorage.CHECKPOINT or bool(store.directory.databases)
    return not store.is_open and set(target.bounds) <= set(store.offsets) - set(store.task.checkpoint)
