"""The checks that could not be made, wholly or in part, each with what it would take."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamctl.application.kind_facts import NOT_ON_DISK
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import listed
from streamctl.model.task import TaskId
from streamctl.operations.doctor.app_settings import deadline_warnings, source_tables
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check
from streamctl.operations.doctor.topic_settings import judged_as
from streamctl.settings.next_start import OPTIMIZATION

_CLUSTER, _TOPOLOGY, _STATE = "--bootstrap-server", "--topology", "--state-dir"
_OF_FILES = "offset-missing offset-malformed offset-unknown unclean-close segments-disagree"
_OF_OFFSETS = "behind-log-start near-log-start ahead-of-log-end other-log stale-state"

_NEEDS = {
    (_CLUSTER,): "changelog-policy changelog-retention changelog-partitions misplaced-keys",
    (_TOPOLOGY,): "state-lost state-inherited changelog-switched",
    (_CLUSTER, _TOPOLOGY): "orphaned-topic repartition-partitions co-partitioning input-missing unprocessed-records "
    "application-id-changed",
    (_CLUSTER, _STATE): f"{_OF_OFFSETS} changelog-missing open-transaction commits-missing changelog-unused",
    (_TOPOLOGY, _STATE): "orphaned-store orphaned-task store-moved",
    (): "settings generated-names",
}
"""Any other check needs only the state directory."""


class SkippedCheck(NamedTuple):
    check: Check
    needs: str
    """Follows the words "Not checked without"."""


def find_skipped_checks(deployment: Deployment, *, knows_version: bool) -> Iterator[SkippedCheck]:
    given = {_CLUSTER: deployment.facts, _TOPOLOGY: deployment.evidence.topology, _STATE: deployment.application_dir}
    needs = {Check(name): flags for flags, names in _NEEDS.items() for name in names.split()}
    for check in Check:
        if lacking := [flag for flag in needs.get(check, (_STATE,)) if not given[flag]]:
            yield SkippedCheck(check, " and ".join(lacking))
    yield from _of_settings(deployment, knows_version)
    yield from _of_topology(deployment)
    if deployment.facts:
        yield from _of_cluster(deployment, deployment.facts)
    if isinstance(deployment, DoctorContext):
        yield from _of_stores(deployment)
        yield from _of_instance(deployment)


def find_warnings(context: DoctorContext) -> Iterator[str]:
    if all(task.id.is_global for task in context.tasks):
        yield f"{context.application_dir} holds no task, so the instance will restore all that it is given."
    on_disk = {store.name for task in context.tasks for store in task.current_stores}
    if unplaced := [
        each.name for each in context.layout.stores if each.subtopology.known is None and each.name not in on_disk
    ]:
        yield (
            f"Not counted, as they have changelogs but no directory here: {listed(unplaced)}. "
            "They are in memory, on other instances, or orphans. --topology tells."
        )
    if context.facts and (
        hidden := sorted(topic for topic, info in context.facts.described.items() if not info.config)
    ):
        yield f"The login may not read the settings of {listed(hidden, 3)}, so those are not checked."
    yield from deadline_warnings(context)


def _each(checks: str, needs: str) -> Iterator[SkippedCheck]:
    return (SkippedCheck(Check(name), needs) for name in checks.split())


def _for(checks: str, needs: str, names: Iterable[object]) -> Iterator[SkippedCheck]:
    """Nothing, if there are no names to fill into `needs`."""
    if names := list(names):
        yield from _each(checks, needs.replace("{}", listed(names, 4)))


def _of_settings(deployment: Deployment, knows_version: bool) -> Iterator[SkippedCheck]:
    settings = deployment.settings
    if not settings.are_own:
        yield from _each("settings state-cleanup changelog-switched", "the application's own file as --command-config")
    elif not knows_version:
        yield from _each("settings", "--kafka-version")
    yield from (SkippedCheck(Check.SETTINGS, place) for place in settings.unread)
    for name, consequence in settings.not_followed():
        yield from _each("settings", f"a trial start, as {name} {consequence}")
    for name, problem in settings.unresolved():
        yield from _each("settings", f"-X {name}=VALUE ({problem})")
    if settings.reuses_source_topics and not deployment.evidence.topology:
        yield from _each("settings", f"--topology, as {OPTIMIZATION} changes the topics that the application uses")


def _of_topology(deployment: Deployment) -> Iterator[SkippedCheck]:
    if (topology := deployment.evidence.topology) is None:
        return
    patterns = [name for name, node in topology.nodes.items() if node.role == "Source" and not node.names]
    checks = "input-missing co-partitioning changelog-partitions repartition-partitions"
    yield from _for(checks, "the names of the topics that {} reads by a pattern", patterns)
    if deployment.application_dir is None:
        needs = "--state-dir, for stores without a changelog and operators that only changed places"
        yield from _each("state-lost state-inherited", needs)
        yield from _for(
            "changelog-switched", "--state-dir, to tell from which topic {} was restored", source_tables(topology)
        )
    elif not deployment.settings.reuses_source_topics:
        tables = source_tables(topology)
        unsure = [each.name for each in deployment.layout.stores if each.name in tables and not each.changelog.settled]
        yield from _for("changelog-switched", "state that shows from which topic {} was restored", unsure)


def _of_cluster(deployment: Deployment, facts: ClusterFacts) -> Iterator[SkippedCheck]:
    unread = sorted(topic for topic, info in facts.described.items() if not info.config)
    checks = "changelog-policy changelog-retention near-log-start stale-state"
    yield from _for(checks, "the right to DescribeConfigs on {}", unread)
    logged = [store for store in deployment.layout.stores if store.changelog.known in facts.described]
    store_formats = [(store, judged_as(store)) for store in logged]
    kindless = [store.name for store, store_format in store_formats if store_format is None]
    yield from _for("changelog-policy changelog-retention", "--layout with the kind of {}", kindless)
    ageless = [
        store.name
        for store, store_format in store_formats
        if store_format and store_format.expires and not store.retention.settled
    ]
    yield from _for("changelog-retention", "--layout with the retention of {}", ageless)
    if deployment.evidence.topology and facts.may_hide_topics:
        needs = f"the right to Describe every topic that starts with {deployment.application_id}-"
        yield from _each("orphaned-topic state-lost state-inherited unprocessed-records", needs)


def _of_stores(context: DoctorContext) -> Iterator[SkippedCheck]:
    stores = [store for store in context.layout.stores if store.changelog.known != UNLOGGED]
    on_disk = {store.name for task in context.tasks for store in task.current_stores}
    unplaced = [store.name for store in stores if store.subtopology.known is None and store.name not in on_disk]
    yield from _for("store-missing max-replay", "--topology, to place {}, of which there is no directory", unplaced)
    inferred = [
        each.name for each in stores if NOT_ON_DISK in each.kind.source and each.kind.value != "suppress-buffer"
    ]
    yield from _for("store-missing", "--layout, to tell whether {} is in memory or has lost its directory", inferred)
    unsure = [store.name for store in stores if store.name in on_disk and store.changelog.value is None]
    yield from _for(f"offset-missing {_OF_OFFSETS}", "--topology, to tell from which topic {} is restored", unsure)


def _of_instance(context: DoctorContext) -> Iterator[SkippedCheck]:
    counts = {each.subtopology.known: each.partitions.known for each in context.layout.stores if not each.is_global}
    expected = {TaskId(sub, number) for sub, count in counts.items() if sub is not None for number in range(count or 0)}
    elsewhere = sorted(expected - {task.id for task in context.tasks if task.layouts})
    yield from _for("store-missing max-replay", "the directory of {}, which is lost or on another instance", elsewhere)
    if all(task.id.is_global for task in context.tasks):
        yield from _each(f"{_OF_FILES} store-format store-damaged", f"a task in {context.application_dir}")
    elif context.is_running:
        yield from _each(f"{_OF_FILES} {_OF_OFFSETS}", "a stopped instance, as one that runs is taken to be caught up")
    if context.application_dir.exists() and not context.application_dir.stat().st_uid:
        yield from _each("unwritable", f"the application's own user as the owner of {context.application_dir}")
