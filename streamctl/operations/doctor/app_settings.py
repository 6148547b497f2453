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
        reason = f"Kafka {version} does not start with {deployment.settings.describe(name)}."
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
        f"{deployment.settings.describe(OPTIMIZATION)}, Streams restores the store from its source topic {source} "
        f"instead, if the code passes the setting to StreamsBuilder.build(). Streams then replays {source} from its "
        f"start. Under exactly-once it first wipes the task, so keys that {source} no longer has are lost."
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
        f"{deployment.settings.describe(OPTIMIZATION)}, the store gets a changelog of its own, which does not have the "
        "store's rows. Under exactly-once, Streams wipes the task and the rows are lost. Otherwise they are lost at "
        "the next rebuild."
    )
    fix = (
        f"Set {OPTIMIZATION}=reuse.ktable.source.topics. If the code sets that, or the store is read-only, "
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
        reason = f"With {settings.describe(name)}, Spring deletes all local state."
        fix = f"Set {name}=false to keep the state."
    elif (deadline := _deadline(task, context)) is not None and deadline < now():
        reason = f"The task's directory is older than {settings.describe(MAX_AGE)}, so Streams deletes it."
        fix = f"To keep the state, raise {MAX_AGE} or touch the task directories, and run doctor again."
    else:
        return None
    if unlogged := [store.name for store in task.current_stores if store.topic == UNLOGGED]:
        reason += f" The rows of {listed(unlogged)} will be lost, as no changelog has them."
    return Finding(Check.STATE_CLEANUP, Effect.WIPE, reason, fix, task.id)


def deadline_warnings(context: DoctorContext) -> Iterator[str]:
    deadlines = [_deadline(task, context) for task in context.tasks if task.stores]
    if ahead := [each for each in deadlines if each is not None and each >= now()]:
        yield (
            f"This prediction holds for a start before {show_time(min(ahead))}. "
            f"After that time, Streams deletes the task directories that are older than {MAX_AGE}."
        )


def _deadline(task: LocalTask, context: DoctorContext) -> int | None:
    """Streams goes by the time of the directory itself, which a clean shutdown sets."""
    max_age = context.settings.number(MAX_AGE)
    if max_age in (None, -1) or task.id.is_global or not context.runtime.version.is_from(4, 3):
        return None
    return (now() if context.is_running else task.path.stat().st_mtime_ns // 1_000_000) + (max_age or 0)
