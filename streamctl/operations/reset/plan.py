"""Works out a reset. Nothing is changed, so the application may still be running."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from streamctl.application.evidence import Clues, read_clues
from streamctl.application.internal_topics import internal_name
from streamctl.application.liveness import Liveness
from streamctl.application.ownership import Claims, Fate, Verdict, judge_topic
from streamctl.application.topology import Topology
from streamctl.application.visibility import require_not_hidden
from streamctl.errors import NotFoundError, UndecidedError, UnreachableError, UsageError
from streamctl.model.names import listed, suggestion
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.reset.backup import check_backup_dir
from streamctl.operations.reset.claims import described_claims, local_claims
from streamctl.operations.reset.holding import holding_group, read_commits
from streamctl.operations.reset.local import plan_local
from streamctl.operations.reset.marks import read_mark, token_of
from streamctl.operations.reset.rights import blind_spots
from streamctl.operations.reset.seeks import choose_partitions, named_inputs, plan_seeks
from streamctl.operations.reset.topics import judge_topics
from streamctl.operations.reset.values import ResetPlan, ResetRequest, ShiftBy, ToOffsets, TopicPlan
from streamctl.registry.client import Registry
from streamctl.settings.registry import RegistryAddress

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_SUBJECT = re.compile(r"(.+?)(?:-(?:pk|fk|vh))?-(?:key|value)")
"""A foreign-key join also serializes under its topic's name with -pk, -fk or -vh added."""


def plan_reset(cluster: "Cluster | None", request: ResetRequest, registry: RegistryAddress | None = None) -> ResetPlan:
    """Without a cluster, only local state is reset."""
    clues = Clues(topology=request.topology, layout=request.layout)
    evidence = read_clues(request.application_id, clues, None, next(iter(request.state_dirs), None))
    if request.lacks_inputs:
        raise UsageError(
            "No input topic is named, so no offset would move.", "Pass --input-topics or --all-input-topics."
        )
    if cluster and (request.tasks or request.once):
        raise UsageError("--task and --once need --local-only.")
    plan = ResetPlan(
        application_id=evidence.application_id, only_tasks=tuple(request.tasks), once=request.once, purge=request.purge
    )
    if cluster:
        named = dict.fromkeys(named_inputs(request, plan.application_id), "it is an input topic")
        named |= dict.fromkeys(request.intermediate_topics, "it is an intermediate topic")
        claims = Claims(plan.application_id, named, strict=request.strict)
        plan = _plan_cluster(
            cluster, plan, described_claims(claims, evidence.topology, evidence.layout), evidence.topology, request
        )
        plan = _plan_subjects(plan, registry)
    elif not request.state_dirs:
        raise UsageError("This needs --state-dir.")
    plan = replace(plan, local=plan_local(plan.application_id, request), local_only=cluster is None)
    check_backup_dir(plan)
    if activity := Liveness(cluster, plan.application_id, plan.application_dirs).activity():
        return replace(plan, warnings=(f"The application must be stopped first: {activity}.", *plan.warnings))
    return plan


def _plan_cluster(
    cluster: "Cluster", plan: ResetPlan, claims: Claims, topology: Topology | None, request: ResetRequest
) -> ResetPlan:
    application_id, topics, groups = plan.application_id, cluster.topics(), set(cluster.group_ids())
    groups.discard(holding_group(application_id))
    prefixed = sorted(topic for topic in topics if topic.startswith(f"{application_id}-"))
    commits = read_commits(cluster, application_id, deletes_group=request.delete_group)
    committed = cluster.committed_topics(groups - {application_id}) | {application_id: {topic for topic, _ in commits}}
    claims = replace(claims, committed=committed)
    require_not_hidden(cluster, [*named_inputs(request, application_id), *request.intermediate_topics], topics)
    claims = local_claims(claims, request.state_dirs, prefixed)
    owns_topics = any(judge_topic(each, claims).fate is not Fate.KEEP for each in prefixed)
    exists = application_id in {*groups, *claims.local_stores} or bool(commits) or owns_topics
    if not (exists or request.missing_ok):
        raise NotFoundError(
            f"There is no application {application_id}: no group, no internal topic and no local state.",
            suggestion(application_id, groups),
        )
    # An application that has commits has had its inputs, so one that is absent is mistyped.
    may_be_absent = request.missing_ok and not commits
    inputs = choose_partitions(_input_topics(claims, topology, topics, request), topics, missing_ok=may_be_absent)
    skipped = dict.fromkeys(set(request.intermediate_topics) - {each.topic for each in inputs})
    intermediate = choose_partitions(skipped, topics, missing_ok=may_be_absent)
    bounds = cluster.bounds([*inputs, *intermediate])
    verdicts = judge_topics(prefixed, claims, request, is_rerun=any(map(read_mark, commits.values())))
    plan = replace(
        plan,
        cluster_id=cluster.cluster_id(),
        token=token_of(request),
        seeks=plan_seeks(cluster, inputs, bounds, commits, request) if exists else (),
        rests_on_commits=isinstance(request.target, ShiftBy),
        topics=_sized(cluster, verdicts, topics, {*request.delete_topics, *request.internal_topics}),
        offsets_only=request.offsets_only,
        delete_group=request.delete_group,
        delete_subjects=request.delete_subjects,
        backup_dir=request.backup_dir and request.backup_dir.absolute(),
        force=request.force,
    )
    expired = [each for each in inputs if bounds[each].start and not request.offsets_only]
    return replace(
        plan,
        topic_ids=cluster.topic_ids({*plan.doomed, *(seek.partition.topic for seek in plan.seeks)}),
        warnings=(
            *blind_spots(cluster, application_id, groups - set(claims.committed)),
            *_warnings(plan, commits, verdicts, expired, topics, request),
        ),
    )


def _input_topics(
    claims: Claims, topology: Topology | None, topics: Collection[str], request: ResetRequest
) -> Mapping[str, Collection[int] | None]:
    if not request.all_input_topics:
        return named_inputs(request, claims.application_id)
    committed = [topic for topic in claims.committed[claims.application_id] if topic in topics]
    found = {
        topic
        for topic in committed
        if not internal_name(topic, claims.application_id) or judge_topic(topic, claims).is_users
    }
    found |= topology.input_topics() if topology else set()
    if not (found or request.input_topics or request.missing_ok):
        raise UndecidedError(
            "The group has no commit that shows what its inputs are.", "Pass --topology or --input-topics."
        )
    return {**dict.fromkeys(found - set(request.intermediate_topics)), **request.input_topics}


def _sized(
    cluster: "Cluster", verdicts: Mapping[str, Verdict], topics: Mapping[str, int], chosen: Collection[str]
) -> tuple[TopicPlan, ...]:
    totals: dict[str, int] = {}
    partitions = [TopicPartition(topic, number) for topic in verdicts for number in range(topics[topic])]
    for (topic, _), size in cluster.sizes(partitions).items():
        totals[topic] = totals.get(topic, 0) + size
    return tuple(
        TopicPlan(topic, each.fate, each.reason, totals.get(topic), topic in chosen) for topic, each in verdicts.items()
    )


def _plan_subjects(plan: ResetPlan, registry: RegistryAddress | None) -> ResetPlan:
    if registry is None:
        if plan.delete_subjects:
            raise UsageError("--delete-subjects needs --schema-registry, or schema.registry.url in the settings.")
        return plan
    try:
        subjects = Registry(registry).subjects() if plan.doomed else set()
    except UnreachableError as error:
        if plan.delete_subjects:
            raise
        return replace(plan, warnings=(*plan.warnings, f"Subjects are not listed. {error}"))
    matches = filter(None, map(_SUBJECT.fullmatch, sorted(subjects)))
    return replace(plan, subjects=tuple(match[0] for match in matches if match[1] in plan.doomed))


def _warnings(
    plan: ResetPlan,
    commits: Mapping[TopicPartition, Commit],
    verdicts: Mapping[str, Verdict],
    expired: list[TopicPartition],
    topics: Collection[str],
    request: ResetRequest,
) -> Iterator[str]:
    moved = {seek.partition for seek in plan.seeks}
    internal = {topic for topic, verdict in verdicts.items() if not verdict.is_users}
    if unmoved := sorted(each for each in commits if each not in moved and each.topic not in internal):
        yield f"These inputs have commits that stay where they are: {listed(unmoved)}. See --all-input-topics."
    if expired and plan.seeks:
        yield f"The oldest records of {listed(expired)} have expired, so reprocessing may not reproduce the state."
    if read := [topic for topic, verdict in verdicts.items() if verdict.is_read]:
        yield f"Kept for another group's sake: {listed(read)}. Streams will restore from them. See --delete-topic."
    filed = set(request.target.offsets if isinstance(request.target, ToOffsets) else ())
    if unused := sorted(filed - moved):
        yield f"The offsets file also has {listed(unused)}, which this reset does not move."
    named = {*request.input_topics, *request.intermediate_topics, *request.internal_topics, *request.delete_topics}
    if absent := sorted(named - set(topics)):
        yield f"These topics do not exist, and are passed over: {listed(absent)}."
    if request.intermediate_topics:
        yield "Kafka has deprecated --intermediate-topics, along with the through() operator that needed it."
