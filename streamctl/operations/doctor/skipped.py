"""What doctor could not check, wholly or in part, and what each such check needs."""

from collections.abc import Iterable, Iterator

from streamctl.model.layout import UNLOGGED
from streamctl.model.names import listed
from streamctl.model.task import TaskId
from streamctl.operations.doctor.app_settings import deadline_warnings
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, SkippedCheck
from streamctl.operations.doctor.topic_settings import format_for_settings
from streamctl.settings.next_start import OPTIMIZATION

_CLUSTER, _TOPOLOGY, _STATE = "--bootstrap-server", "--topology", "--state-dir"
_FILE_CHECKS = [
    Check.OFFSET_MISSING,
    Check.OFFSET_MALFORMED,
    Check.OFFSET_UNKNOWN,
    Check.UNCLEAN_CLOSE,
    Check.SEGMENTS_DISAGREE,
]
_LOG_CHECKS = [Check.BEHIND_LOG_START, Check.NEAR_LOG_START, Check.AHEAD_OF_LOG_END, Check.OTHER_LOG, Check.STALE_STATE]

_NEEDS = {
    (_CLUSTER,): [
        Check.CHANGELOG_POLICY,
        Check.CHANGELOG_RETENTION,
        Check.CHANGELOG_PARTITIONS,
        Check.MISPLACED_KEYS,
        Check.UNFINISHED_REPAIR,
    ],
    (_TOPOLOGY,): [Check.STATE_LOST, Check.STATE_INHERITED, Check.CHANGELOG_SWITCHED],
    (_CLUSTER, _TOPOLOGY): [
        Check.ORPHANED_TOPIC,
        Check.REPARTITION_PARTITIONS,
        Check.CO_PARTITIONING,
        Check.INPUT_MISSING,
        Check.UNPROCESSED_RECORDS,
        Check.APPLICATION_ID_CHANGED,
    ],
    (_CLUSTER, _STATE): [
        *_LOG_CHECKS,
        Check.AHEAD_OF_COMMIT,
        Check.CHANGELOG_MISSING,
        Check.OPEN_TRANSACTION,
        Check.COMMITS_MISSING,
        Check.CHANGELOG_UNUSED,
    ],
    (_TOPOLOGY, _STATE): [Check.ORPHANED_STORE, Check.ORPHANED_TASK, Check.STORE_MOVED],
    (): [Check.SETTINGS, Check.GENERATED_NAMES],
}
"""Any other check needs only the state directory."""


def find_skipped_checks(deployment: Deployment, *, knows_version: bool) -> Iterator[SkippedCheck]:
    given = {_CLUSTER: deployment.facts, _TOPOLOGY: deployment.evidence.topology, _STATE: deployment.application_dir}
    needs = {check: flags for flags, checks in _NEEDS.items() for check in checks}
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
        yield f"{context.application_dir} holds no task, so the instance will restore every task it is given."
    on_disk = {store.name for task in context.tasks for store in task.current_stores}
    if unplaced := [
        each.name for each in context.layout.stores if each.subtopology.known is None and each.name not in on_disk
    ]:
        yield (
            "The replay of these stores is not counted, as they have a changelog but no directory here: "
            f"{listed(unplaced)}. They are in memory, on other instances, or no longer used. To find out which, "
            "run doctor again with --topology FILE."
        )
    if context.facts and (
        hidden := sorted(topic for topic, info in context.facts.described.items() if not info.has_settings)
    ):
        yield f"The settings of {listed(hidden, 3)} were not checked: this login lacks DescribeConfigs on them."
    yield from deadline_warnings(context)


def _each(checks: Iterable[Check], needs: str) -> Iterator[SkippedCheck]:
    return (SkippedCheck(check, needs) for check in checks)


def _for(checks: Iterable[Check], needs: str, names: Iterable[object]) -> Iterator[SkippedCheck]:
    """Nothing, if there are no names to fill into `needs`."""
    if names := list(names):
        yield from _each(checks, needs.replace("{}", listed(names, 4)))


def _of_settings(deployment: Deployment, knows_version: bool) -> Iterator[SkippedCheck]:
    settings = deployment.settings
    if not settings.is_applications_own:
        yield from _each(
            [Check.SETTINGS, Check.STATE_CLEANUP, Check.CHANGELOG_SWITCHED],
            "the application's properties file as --command-config",
        )
    elif not knows_version:
        yield from _each([Check.SETTINGS], "--kafka-version")
    yield from (SkippedCheck(Check.SETTINGS, place) for place in settings.unread)
    for name, consequence in settings.unpredictable():
        yield from _each([Check.SETTINGS], f"a trial start, as {name} {consequence}")
    for name, problem in settings.unresolved():
        yield from _each([Check.SETTINGS], f"-X {name}=VALUE ({problem})")
    if settings.reuses_source_topics and not deployment.evidence.topology:
        yield from _each(
            [Check.SETTINGS], f"--topology, as {OPTIMIZATION} changes the topics that the application uses"
        )


def _of_topology(deployment: Deployment) -> Iterator[SkippedCheck]:
    if (topology := deployment.evidence.topology) is None:
        return
    patterns = [name for name, node in topology.nodes.items() if node.role == "Source" and not node.names]
    checks = [Check.INPUT_MISSING, Check.CO_PARTITIONING, Check.CHANGELOG_PARTITIONS, Check.REPARTITION_PARTITIONS]
    yield from _for(checks, "the names of the topics that {} reads by a pattern", patterns)
    if deployment.application_dir is None:
        needs = "--state-dir, to see stores without a changelog, and operators that swapped places"
        yield from _each([Check.STATE_LOST, Check.STATE_INHERITED], needs)
        yield from _for(
            [Check.CHANGELOG_SWITCHED],
            "--state-dir, to tell from which topic {} was restored",
            deployment.source_tables,
        )
    elif not deployment.settings.reuses_source_topics:
        tables = deployment.source_tables
        unsure = [each.name for each in deployment.layout.stores if each.name in tables and not each.changelog.settled]
        yield from _for([Check.CHANGELOG_SWITCHED], "state that shows from which topic {} was restored", unsure)


def _of_cluster(deployment: Deployment, facts: ClusterFacts) -> Iterator[SkippedCheck]:
    unread = sorted(topic for topic, info in facts.described.items() if not info.has_settings)
    checks = [Check.CHANGELOG_POLICY, Check.CHANGELOG_RETENTION, Check.NEAR_LOG_START, Check.STALE_STATE]
    yield from _for(checks, "the right to DescribeConfigs on {}", unread)
    logged = [store for store in deployment.layout.stores if store.changelog.known in facts.described]
    store_formats = [(store, format_for_settings(store)) for store in logged]
    unknown_kind = [store.name for store, store_format in store_formats if store_format is None]
    yield from _for(
        [Check.CHANGELOG_POLICY, Check.CHANGELOG_RETENTION], "a --layout file that gives the kind of {}", unknown_kind
    )
    unknown_retention = [
        store.name
        for store, store_format in store_formats
        if store_format and store_format.expires and not store.retention.settled
    ]
    yield from _for([Check.CHANGELOG_RETENTION], "a --layout file that gives the retention of {}", unknown_retention)
    if deployment.evidence.topology and facts.may_hide_topics:
        needs = f"the right to Describe every topic that starts with {deployment.application_id}-"
        yield from _each(
            [Check.ORPHANED_TOPIC, Check.STATE_LOST, Check.STATE_INHERITED, Check.UNPROCESSED_RECORDS], needs
        )


def _of_stores(context: DoctorContext) -> Iterator[SkippedCheck]:
    stores = [store for store in context.layout.stores if store.changelog.known != UNLOGGED]
    on_disk = {store.name for task in context.tasks for store in task.current_stores}
    unplaced = [store.name for store in stores if store.subtopology.known is None and store.name not in on_disk]
    yield from _for(
        [Check.STORE_MISSING, Check.MAX_REPLAY], "--topology, to find the tasks of {} (no directory here)", unplaced
    )
    inferred = [each.name for each in stores if each.is_presumed_in_memory]
    yield from _for(
        [Check.STORE_MISSING], "a --layout file, to tell whether {} is in memory or has lost its directory", inferred
    )
    unsure = [store.name for store in stores if store.name in on_disk and store.changelog.value is None]
    yield from _for([Check.OFFSET_MISSING, *_LOG_CHECKS], "--topology, to tell from which topic {} is restored", unsure)


def _of_instance(context: DoctorContext) -> Iterator[SkippedCheck]:
    counts = {each.subtopology.known: each.partitions.known for each in context.layout.stores if not each.is_global}
    expected = {TaskId(sub, number) for sub, count in counts.items() if sub is not None for number in range(count or 0)}
    elsewhere = sorted(expected - {task.id for task in context.tasks if task.layouts})
    yield from _for(
        [Check.STORE_MISSING, Check.MAX_REPLAY], "the directory of task {} (lost, or on another instance)", elsewhere
    )
    if all(task.id.is_global for task in context.tasks):
        yield from _each(
            [*_FILE_CHECKS, Check.STORE_FORMAT, Check.STORE_DAMAGED], f"a task in {context.application_dir}"
        )
    elif context.is_running:
        yield from _each([*_FILE_CHECKS, *_LOG_CHECKS], "a stopped instance (a running one is assumed to be caught up)")
    if context.application_dir.exists() and not context.application_dir.stat().st_uid:
        yield from _each([Check.UNWRITABLE], f"an owner other than root for {context.application_dir}")
