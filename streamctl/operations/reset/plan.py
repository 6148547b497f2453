"""Works out a reset. Nothing is changed, so the application may still be running."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from streamctl.application.internal_topics import internal_name
from streamctl.application.liveness import describe_activity
from streamctl.application.ownership import Claims, Fate, is_held_by_readers, judge_topic
from streamctl.cluster.cluster import Cluster
from streamctl.errors import NotFoundError, UsageError
from streamctl.model.names import checked_name, listed, suggestion
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.values import LocalTask, ResetPlan, ResetRequest, Seek, TopicPlan
from streamctl.state.directory import list_applications, list_stores, list_tasks, size_of
from streamctl.state.lock import lock_holder
from streamctl.state.staging import backup_path, check_own_directory


def plan_reset(cluster: Cluster, request: ResetRequest) -> ResetPlan:
    application_id = checked_name(request.application_id, "application id")
    topics = cluster.topics()
    groups = cluster.group_ids()
    commits = cluster.admin.commits({application_id, *groups})
    own_commits = commits[application_id]
    claims = Claims(
        application_id,
        request.input_topics,
        {group: {topic for topic, _ in offsets} for group, offsets in commits.items()},
        _local_stores(request.state_dirs),
    )
    fates = _plan_topics(cluster, topics, claims, request)
    exists = application_id in groups or any(each.fate is not Fate.KEEP for each in fates)
    if not (exists or application_id in claims.local_stores or request.missing_ok):
        raise NotFoundError(
            f"There is no application {application_id}: no group, no internal topic and no local state.",
            suggestion(application_id, set(commits) - {application_id}),
        )
    inputs, directories = _find_inputs(topics, request), _find_directories(request)
    seeks = _plan_seeks(cluster, {topic: topics[topic] for topic in inputs if exists}, own_commits)
    local = [
        LocalTask(path, task, size_of(path / task.directory), None if request.purge else backup_path(path, task))
        for path in directories
        for task in list_tasks(path)
    ]
    warnings = (*_running(cluster, application_id, directories), *_omissions(fates, seeks, claims))
    return ResetPlan(application_id, seeks, fates, tuple(directories), tuple(local), request.purge, warnings)


def _find_inputs(topics: Mapping[str, int], request: ResetRequest) -> list[str]:
    for topic in request.input_topics:
        if checked_name(topic, "topic name") not in topics and not request.missing_ok:
            raise NotFoundError(f"There is no input topic {topic}.", suggestion(topic, topics))
    return sorted(set(request.input_topics) & set(topics))


def _find_directories(request: ResetRequest) -> list[Path]:
    found: dict[Path, Path] = {}
    for state_dir in request.state_dirs:
        path = state_dir / request.application_id
        if path.is_dir():
            check_own_directory(path)
            found.setdefault(path.resolve(), path)
        elif not request.missing_ok:
            raise NotFoundError(
                f"{state_dir} holds no state of application {request.application_id}.",
                "Name the parent of the application's directory, or pass --missing-ok if there is none here.",
            )
    return list(found.values())


def _local_stores(state_dirs: Collection[Path]) -> dict[str, set[str]]:
    stores: dict[str, set[str]] = {}
    for path in (path for state_dir in state_dirs for path in list_applications(state_dir)):
        tasks = [(task, list_stores(path / task.directory)) for task in list_tasks(path) if not task.is_global]
        stores.setdefault(path.name, set()).update(
            f"{task.named_topology}-{store.name}" if task.named_topology else store.name
            for task, found in tasks
            for store in found
        )
    return stores


def _plan_seeks(cluster: Cluster, inputs: Mapping[str, int], commits: Mapping[TopicPartition, int]) -> tuple[Seek, ...]:
    partitions = [TopicPartition(topic, number) for topic, count in inputs.items() for number in range(count)]
    return tuple(
        Seek(partition, commits.get(partition), bounds.start, bounds.end)
        for partition, bounds in cluster.bounds(partitions).items()
    )


def _plan_topics(
    cluster: Cluster, topics: Mapping[str, int], claims: Claims, request: ResetRequest
) -> tuple[TopicPlan, ...]:
    prefixed = sorted(topic for topic in topics if topic.startswith(f"{claims.application_id}-"))
    fates = {topic: judge_topic(topic, claims) for topic in prefixed} | _overrides(prefixed, request)
    sizes = cluster.sizes([TopicPartition(topic, number) for topic in prefixed for number in range(topics[topic])])
    ids = cluster.topic_ids(prefixed)
    return tuple(
        TopicPlan(
            topic,
            fate,
            reason,
            sum(size for each, size in sizes.items() if each.topic == topic) if sizes else None,
            ids[topic],
        )
        for topic, (fate, reason) in fates.items()
    )


def _overrides(prefixed: list[str], request: ResetRequest) -> dict[str, tuple[Fate, str]]:
    for topic in request.delete_topics:
        if topic in request.keep_topics or topic in request.input_topics:
            raise UsageError(f"Topic {topic} is named both to be deleted and to stay.")
        if internal_name(topic, request.application_id) is None:
            raise UsageError(f"{topic} is not named like an internal topic of {request.application_id}.")
    # A topic to delete may be gone since an earlier try. A mistyped one to keep would let the real one go.
    if (unknown := sorted(set(request.keep_topics) - set(prefixed))) and not request.missing_ok:
        raise NotFoundError(f"There is no topic {unknown[0]} to keep.", suggestion(unknown[0], prefixed))
    chosen = dict.fromkeys(request.delete_topics, (Fate.DELETE, "--delete-topic"))
    chosen |= dict.fromkeys(request.keep_topics, (Fate.KEEP, "--keep-topic"))
    return {topic: fate for topic, fate in chosen.items() if topic in prefixed}


def _running(cluster: Cluster, application_id: str, directories: list[Path]) -> Iterator[str]:
    if activity := describe_activity(cluster, application_id):
        yield f"The application must be stopped first: {activity}."
    for path in directories:
        if holder := lock_holder(path):
            yield f"The application must be stopped first: {holder} holds the lock of {path}."


def _omissions(fates: Collection[TopicPlan], seeks: Collection[Seek], claims: Claims) -> Iterator[str]:
    """What will keep the application from reaching the results of a first run."""
    moved = {seek.partition.topic for seek in seeks} | {each.topic for each in fates if each.fate is not Fate.KEEP}
    if unmoved := sorted(set(claims.committed[claims.application_id]) - moved):
        yield f"These topics have commits that stay where they are: {listed(unmoved)}. Add them to --input-topics."
    if expired := [seek.partition for seek in seeks if seek.target]:
        yield f"The oldest records of {listed(expired)} are gone, so reprocessing may not give the same state."
    if read := [each.topic for each in fates if each.fate is Fate.KEEP and is_held_by_readers(each.topic, claims)]:
        yield f"Kept for another group's sake: {listed(read)}. Streams will restore from them. See --delete-topic."
