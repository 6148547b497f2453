"""Settings that have a task's directory deleted before Streams looks at it."""

from collections.abc import Iterator

from streamctl.application.saved import SavedTask
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import listed
from streamctl.model.units import now, show_time
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.settings.next_start import MAX_AGE, ON_SHUTDOWN, ON_STARTUP


def cleanup_of(task: SavedTask, context: DoctorContext) -> Finding | None:
    settings = context.settings
    if not (task.copy.stores and task.path.exists()):
        return None
    by_spring = [ON_STARTUP, ON_SHUTDOWN] if context.is_running else [ON_STARTUP]
    if name := next(filter(settings.is_on, by_spring), None):
        reason = f"With {settings.stated(name)}, Spring deletes all local state."
        fix = f"Set {name}=false to keep the state."
    elif (deadline := _deadline(task, context)) is not None and deadline < now():
        reason = f"The task's directory is older than {settings.stated(MAX_AGE)}, so Streams deletes it."
        fix = f"To keep the state, raise {MAX_AGE} or touch the task directories, and run doctor again."
    else:
        return None
    if unlogged := [store.name for store in task.stores if store.topic == UNLOGGED]:
        reason += f" The rows of {listed(unlogged)} have no changelog, and will be lost."
    return Finding(Check.STATE_CLEANUP, Effect.WIPE, reason, fix, task.id)


def deadline_warnings(context: DoctorContext) -> Iterator[str]:
    deadlines = [_deadline(task, context) for task in context.tasks if task.copy.stores]
    if ahead := [each for each in deadlines if each is not None and each >= now()]:
        yield (
            f"This holds for a start before {show_time(min(ahead))}. "
            f"After that, {MAX_AGE} has Streams delete task directories."
        )


def _deadline(task: SavedTask, context: DoctorContext) -> int | None:
    """Streams goes by the time of the directory itself, which a clean shutdown sets."""
    max_age = context.settings.number(MAX_AGE)
    if max_age in (None, -1) or task.id.is_global or not context.runtime.version.is_from(4, 3):
        return None
    return (now() if context.is_running else task.path.stat().st_mtime_ns // 1_000_000) + (max_age or 0)
