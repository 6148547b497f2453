"""Works out a reset. Nothing is changed, so the application may still be running."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from streamctl.application.evidence import Clues, Evidence, read_clues
from streamctl.application.internal_topics import could_have_longer_owner, require_not_hidden
from streamctl.application.liveness import Liveness
from streamctl.errors import NotFoundError, UnreachableError, UsageError
from streamctl.model.names import listed, suggestion
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.backup import check_backup_dir
from streamctl.operations.reset.backup_group import backup_group, read_commits, read_mark, token_of
from streamctl.operations.reset.evidence import described_claims, group_claims, local_claims
from streamctl.operations.reset.inputs import (
    choose_partitions,
    committed_inputs,
    input_topics,
    left_unread,
    named_inputs,
    plan_seeks,
    sees_every_input,
)
from streamctl.operations.reset.local import plan_local
from streamctl.operations.reset.missing import judge_topics, require_none_hidden, without_topics
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, TopicDecision, judge_topic
from streamctl.operations.reset.rights import blind_spots
from streamctl.operations.reset.values import ResetPlan, ResetRequest, ShiftBy, ToOffsets, TopicPlan
from streamctl.registry.client import Registry
from streamctl.settings.registry import RegistryAddress

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


_SUBJECT = re.compile(r"(.+?)(?:-(?:pk|fk|vh))?-(?:key|value)")
"""A foreign-key join also serializes under its topic's name with -pk, -fk or -vh added."""


def read_evidence(request: ResetRequest) -> Evidence:
    clues = Clues(topology=request.topology, layout=request.layout)
    return read_clues(request.application_id, clues, None, next(iter(request.state_dirs), None))


def plan_reset(cluster: "Cluster | None", request: ResetRequest, registry: RegistryAddress | None = None) -> ResetPlan:
    """Without a cluster, only local state is reset."""
    evidence = read_evidence(request)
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
        plan = _plan_subjects(_ClusterPlanner(cluster, request, evidence).complete(plan), registry)
    elif not request.state_dirs:
        raise UsageError("This needs --state-dir.")
    plan = replace(plan, local=plan_local(plan.application_id, request), local_only=cluster is None)
    check_backup_dir(plan)
    if activity := Liveness(cluster, plan.application_id, plan.application_dirs).activity():
        return replace(plan, warnings=(f"The application must be stopped first: {activity}.", *plan.warnings))
    return plan


class _ClusterPlanner:
    def __init__(self, cluster: "Cluster", request: ResetRequest, evidence: Evidence) -> None:
        self._cluster, self._request, self._evidence, self._id = cluster, request, evidence, evidence.application_id
        self._topics = cluster.topics()
        self._groups = set(cluster.group_ids()) - {backup_group(self._id)}
        self._prefixed = sorted(topic for topic in self._topics if topic.startswith(f"{self._id}-"))
        self._commits = read_commits(cluster, self._id, deletes_group=request.delete_group)

    def complete(self, plan: ResetPlan) -> ResetPlan:
        cluster, request, claims = self._cluster, self._request, self._claims()
        owned = [topic for topic in self._prefixed if judge_topic(topic, claims).fate is not TopicAction.KEEP]
        require_none_hidden(cluster, claims, self._topics, request, owns_topics=bool(owned))
        has_trace = self._id in {*self._groups, *claims.local_stores} or bool(self._commits)
        if not (has_trace or owned or request.missing_ok):
            raise NotFoundError(
                f"There is no application {self._id}: no group, no internal topic and no local state.",
                suggestion(self._id, self._groups),
            )
        if not has_trace and all(could_have_longer_owner(topic, self._id) for topic in owned):
            claims = replace(claims, is_unconfirmed=True)
        is_rerun = any(map(read_mark, self._commits.values()))
        verdicts = judge_topics(self._prefixed, claims, request, is_rerun=is_rerun)
        plan = replace(
            plan,
            cluster_id=cluster.cluster_id(),
            token=token_of(request),
            rests_on_commits=isinstance(request.target, ShiftBy),
            is_rerun=is_rerun,
            topics=self._sized(verdicts),
            offsets_only=request.offsets_only,
            delete_group=request.delete_group,
            delete_subjects=request.delete_subjects,
            backup_dir=request.backup_dir and request.backup_dir.absolute(),
            force=request.force,
        )
        lacks_topics = has_trace and not request.offsets_only and all(each.is_users for each in verdicts.values())
        # Stores that have no changelog lose their state with the directory alone.
        rebuilds = plan.deletes_state or (lacks_topics and bool(claims.local_stores.get(self._id)))
        plan = self._with_seeks(plan, claims, exists=has_trace or bool(owned), rebuilds=rebuilds)
        warnings = (
            *blind_spots(cluster, plan, claims),
            *plan.warnings,
            *(without_topics(claims, self._topics, request) if lacks_topics else ()),
            *_about_topics(verdicts, has_commits=bool(self._commits)),
            *_about_request(plan, self._topics, request),
        )
        changed = {*plan.doomed, *(seek.partition.topic for seek in plan.seeks)}
        return replace(plan, topic_ids=cluster.topic_ids(changed), warnings=warnings)

    def _claims(self) -> OwnershipEvidence:
        request = self._request
        named = dict.fromkeys(named_inputs(request, self._id), "it is an input topic")
        named |= dict.fromkeys(request.intermediate_topics, "it is an intermediate topic")
        require_not_hidden(self._cluster, named, self._topics)
        committed = {self._id: {topic for topic, _ in self._commits}}
        claims = OwnershipEvidence(self._id, named, committed=committed, strict=request.strict)
        claims = described_claims(claims, self._evidence.topology, self._evidence.layout)
        if request.offsets_only or not self._prefixed:  # No topic can go, so it does not matter who reads one.
            claims = replace(claims, committed={**dict.fromkeys(self._groups, ()), **committed})
        else:
            claims = group_claims(self._cluster, claims, self._groups, self._prefixed)
        return local_claims(claims, request.state_dirs, self._prefixed, has_topology=bool(self._evidence.topology))

    def _with_seeks(self, plan: ResetPlan, claims: OwnershipEvidence, *, exists: bool, rebuilds: bool) -> ResetPlan:
        cluster, request, topics, topology = self._cluster, self._request, self._topics, self._evidence.topology
        sees_all = sees_every_input(cluster, self._id, topology, topics, request)
        # An application that has commits has had its inputs, so one that is absent is mistyped.
        may_be_absent = request.missing_ok and not self._commits
        wanted = input_topics(claims, topology, topics, request, sees_all=sees_all)
        inputs = choose_partitions(wanted, topics, missing_ok=may_be_absent)
        skipped = dict.fromkeys(set(request.intermediate_topics) - {each.topic for each in inputs})
        moved = [*inputs, *choose_partitions(skipped, topics, missing_ok=may_be_absent)]
        read = committed_inputs(claims, topics)
        unmoved = {each: at.offset for each, at in self._commits.items() if each.topic in read and each not in moved}
        bounds = cluster.bounds([*moved, *(unmoved if rebuilds else ())])
        moving = {each: bounds[each] for each in moved}
        seeks = plan_seeks(cluster, inputs, moving, self._commits, request) if exists else ()
        positions = unmoved | {seek.partition: seek.target for seek in seeks if seek.partition.topic not in skipped}
        plan = replace(
            plan,
            seeks=seeks,
            inputs={topic: topics[topic] for topic in {*read, *(each.topic for each in moved)}},
            knows_every_input=sees_all,
            unread=left_unread(cluster, positions, bounds) if rebuilds else (),
        )
        expired = [each for each in inputs if bounds[each].start]
        return replace(plan, warnings=tuple(_about_inputs(plan, unmoved, expired)))

    def _sized(self, verdicts: Mapping[str, TopicDecision]) -> tuple[TopicPlan, ...]:
        chosen = {*self._request.delete_topics, *self._request.internal_topics}
        totals: dict[str, int] = {}
        partitions = [TopicPartition(topic, number) for topic in verdicts for number in range(self._topics[topic])]
        for (topic, _), size in self._cluster.sizes(partitions).items():
            totals[topic] = totals.get(topic, 0) + size
        return tuple(
            TopicPlan(topic, each.fate, each.reason, totals.get(topic), topic in chosen)
            for topic, each in verdicts.items()
        )


def _about_inputs(
    plan: ResetPlan, unmoved: Collection[TopicPartition], expired: Collection[TopicPartition]
) -> Iterator[str]:
    if unmoved:
        yield f"These inputs have commits that stay where they are: {listed(sorted(unmoved))}. See --all-input-topics."
    if expired and plan.seeks and not plan.offsets_only:
        yield f"The oldest records of {listed(expired)} have expired, so reprocessing may not reproduce the state."
    if plan.unread:
        yield (
            "The state would be rebuilt from only part of the input: this reset deletes the state, and the "
            f"application will not read the earlier records of {listed(plan.unread)} again. "
            "To move the offsets and keep the state, use --offsets-only."
        )


def _about_topics(verdicts: Mapping[str, TopicDecision], *, has_commits: bool) -> Iterator[str]:
    if read := [topic for topic, verdict in verdicts.items() if verdict.is_read]:
        yield f"Kept for another group's sake: {listed(read)}. Streams will restore from them. See --delete-topic."
    if not has_commits and (guessed := [topic for topic, verdict in verdicts.items() if verdict.is_by_name]):
        yield (
            f"The group has no commits that would tell its inputs from its internal topics, so {listed(guessed)} "
            "would go by name alone. --topology and --state-dir can tell, and --keep-topic keeps a topic."
        )


def _about_request(plan: ResetPlan, topics: Collection[str], request: ResetRequest) -> Iterator[str]:
    from_end = isinstance(request.target, ShiftBy) and not request.uncommitted_at_start
    if from_end and (skipped := [seek.partition for seek in plan.seeks if seek.current is None and seek.target]):
        yield (
            f"The partitions {listed(skipped)} have no commit, so --shift-by counts from their end. Streams would have "
            "read them from their start, unless its auto.offset.reset says otherwise. "
            "Name only the partitions to move, or pass -X auto.offset.reset=earliest."
        )
    filed = set(request.target.offsets if isinstance(request.target, ToOffsets) else ())
    if unused := sorted(filed - {seek.partition for seek in plan.seeks}):
        yield f"The offsets file also has {listed(unused)}, which this reset does not move."
    named = {*request.input_topics, *request.intermediate_topics, *request.internal_topics, *request.delete_topics}
    if absent := sorted(named - set(topics)):
        yield f"These topics do not exist, and are passed over: {listed(absent)}."
    if request.intermediate_topics:
        yield "Kafka has deprecated --intermediate-topics, along with the through() operator that needed it."


def _plan_subjects(plan: ResetPlan, address: RegistryAddress | None) -> ResetPlan:
    if address is None:
        if plan.delete_subjects:
            raise UsageError("--delete-subjects needs --schema-registry, or schema.registry.url in the settings.")
        return plan
    registry = Registry(address)
    try:
        subjects = registry.subjects() if plan.doomed else set()
    except UnreachableError as error:
        if plan.delete_subjects:
            raise
        return replace(plan, warnings=(*plan.warnings, f"Subjects are not listed. {error}"))
    if plan.delete_subjects:
        # A registry with ACLs leaves hidden subjects out of its listing, but refuses a question that names one.
        unlisted = {f"{topic}-{part}" for topic in plan.doomed for part in ("key", "value")} - subjects
        subjects |= {name for name in sorted(unlisted) if registry.get(f"subjects/{name}/versions", list)}
    matches = filter(None, map(_SUBJECT.fullmatch, sorted(subjects)))
    return replace(plan, subjects=tuple(match[0] for match in matches if match[1] in plan.doomed))
