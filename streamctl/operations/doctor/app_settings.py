"""The application's settings that stop its start, delete its state, or restore a table from another topic."""

from collections.abc import Iterator

from streamctl.model.layout import UNLOGGED, StoreLayout
from streamctl.model.names import listed
from streamctl.model.units import now, show_time
from streamctl.model.version import KafkaVersion
from streamctl.operations.doctor.context import Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.settings.next_start import MAX_AGE, ON_SHUTDOWN, ON_STARTUP, OPTIMIZATION
from streamctl.stores.local import LocalTask


def check_setting_values(deployment: Deployment, version: KafkaVersion, *, exactly_once: bool) -> Iterator[Finding]:
    for name, accepted in deployment.settings.refused_by(version, exactly_once=exactly_once):
        reason = f"Kafka {version} does not start with {deployment.settings.stated(name)}."
        yield Finding(Check.SETTINGS, Effect.FAIL, reason, f"Set {name} to {accepted}.")


def check_optimization(deployment: Deployment) -> Iterator[Finding]:
    """The description of a topology is the same whichever topic a table is restored from."""
    reuses = deployment.settings.reuses_source_topics
    tables = {} if reuses is None else deployment.source_tables
    for store in deployment.layout.stores:
        if store.name not in tables:
            continue
        if reuses and deployment.is_own_changelog(store) and store.changelog.settled:
            yield from _turned_on(store, tables[store.name], deployment)
        elif not reuses and store.changelog.known == tables[store.name]:
            yield from _turned_off(store, deployment)


def _turned_on(store: StoreLayout, source: str, deployment: Deployment) -> Iterator[Finding]:
    reason = (
        f"Store {store.name} has the changelog {store.changelog.value}. With "
        f"{deployment.settings.stated(OPTIMIZATION)}, if the code passes it to StreamsBuilder.build(), the store is "
        f"restored from {source} instead, which is replayed from its start. Under exactly-once Streams first wipes "
        f"the task, and keys that {source} no longer has are lost."
    )
    fix = (
        f"Leave reuse.ktable.source.topics out of {OPTIMIZATION}. If {source} is compacted, and the replay is "
        f"acceptable, run doctor with --ignore {Check.CHANGELOG_SWITCHED}."
    )
    tasks = [task.id for task in deployment.tasks if store.name in task.stores]
    yield from (Finding(Check.CHANGELOG_SWITCHED, Effect.UNSAFE, reason, fix, task, store.name) for task in tasks)
    if not tasks:  # The changelog stays on the cluster for good, so the change may be long past.
        yield Finding(Check.CHANGELOG_SWITCHED, Effect.WARNING, reason, fix, store=store.name)


def _turned_off(store: StoreLayout, deployment: Deployment) -> Iterator[Finding]:
    reason = (
        f"Store {store.name} has so far been restored from its source topic {store.changelog.value}. With "
        f"{deployment.settings.stated(OPTIMIZATION)} it gets a changelog of its own, which lacks its rows. "
        "Under exactly-once Streams wipes the task and the rows are lost; otherwise the next rebuild loses them."
    )
    fix = (
        f"Set {OPTIMIZATION}=reuse.ktable.source.topics. If the code sets it, or the store is a read-only one, "
        f"run doctor with -X {OPTIMIZATION}=all."
    )
    for task in deployment.tasks:
        if store.name in task.stores:
            yield Finding(Check.CHANGELOG_SWITCHED, Effect.UNSAFE, reason, fix, task.id, store.name)


def check_cleanup(task: LocalTask, context: DoctorContext) -> Finding | None:
    settings = context.settings
    if not (task.stores and task.path.exists()):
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
    if unlogged := [store.name for store in task.current_stores if store.topic == UNLOGGED]:
        reason += f" The rows of {listed(unlogged)} have no changelog, and will be lost."
    return Finding(Check.STATE_CLEANUP, Effect.WIPE, reason, fix, task.id)


def deadline_warnings(context: DoctorContext) -> Iterator[str]:
    deadlines = [_deadline(task, context) for task in context.tasks if task.stores]
    if ahead := [each for each in deadlines if each is not None and each >= now()]:
        yield (
            f"This holds for a start before {show_time(min(ahead))}. "
            f"After that, {MAX_AGE} has Streams delete task directories."
        )


def _deadline(task: LocalTask, context: DoctorContext) -> int | None:
    """Streams goes by the time of the directory itself, which a clean shutdown sets."""
    max_age = context.settings.number(MAX_AGE)
    if max_age in (None, -1) or task.id.is_global or not context.runtime.version.is_from(4, 3):
        return None
    return (now() if context.is_running else task.path.stat().st_mtime_ns // 1_000_000) + (max_age or 0)
