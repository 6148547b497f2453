"""What is to happen to one store in one task."""

from streamctl.application.copies import StoreCopy, TaskCopy
from streamctl.application.resumption import Obstacle, Wanted, find_obstacle, resume_positions
from streamctl.errors import UndecidedError
from streamctl.model.offsets import OffsetHome
from streamctl.model.topics import Span
from streamctl.operations.restore.values import Action, RestoreRequest


def choose_action(
    existing: TaskCopy | None, wanted: Wanted, whole: tuple[Span, ...], request: RestoreRequest
) -> tuple[Action, str, tuple[Span, ...]]:
    """The action, its reason, and what is then to be read of the `whole` log."""
    if existing is None or wanted.store not in existing.stores:
        return Action.BUILD, "", whole
    obstacle = Obstacle("--rebuild was given") if request.rebuild else find_obstacle(existing, wanted)
    if obstacle and obstacle.last_good_copy and not request.allow_rebuild:
        raise UndecidedError(
            f"Store {wanted.store} of task {wanted.task} may be the last good copy: {obstacle.reason}.",
            "Check that this is the right cluster. To replace the state all the same, pass --allow-rebuild.",
        )
    if obstacle and not request.rebuild and _is_empty(existing.stores[wanted.store]):
        return Action.BUILD, "", whole  # Nothing is lost, so the task's backup need not be replaced.
    if obstacle:
        return Action.REBUILD, obstacle.reason, whole
    positions = resume_positions(existing, wanted)
    # A store can be ahead of the stop: at-least-once applies records that are not committed yet.
    spans = tuple(Span(each, positions[each], max(stop, positions[each])) for each, _, stop in whole)
    is_current = not any(span.length for span in spans) and _is_in_order(existing, wanted)
    return Action.NONE if is_current else Action.CATCH_UP, "", spans


def _is_empty(store: StoreCopy) -> bool:
    return not (store.samples or store.damage or store.unlisted_files or store.directory.is_foreign)


def _is_in_order(existing: TaskCopy, wanted: Wanted) -> bool:
    store = existing.stores[wanted.store]
    if wanted.home is not OffsetHome.STORE:
        return wanted.home is OffsetHome.CHECKPOINT or bool(store.directory.databases)
    return not store.is_open and set(wanted.bounds) <= set(store.offsets) - set(existing.checkpoint)
