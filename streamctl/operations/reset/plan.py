"""Works out a reset. Nothing is changed, so the application may still be running."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from streamctl.application.evidence import Clues, Evidence, read_clues
from streamctl.application.internal_topics import could_have_longer_owner, require_not_hidden
from streamctl.application.liveness import Liveness
from streamctl.errors import NotFoundError, UsageError
from streamctl.model.names import listed, suggestion
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.backup import check_backup_dir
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
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, decide_topic
from streamctl.operations.reset.ownership_evidence import add_group_evidence, add_local_evidence, add_topology_evidence
from streamctl.operations.reset.rerun import backup_group, read_commits, read_mark, token_of
from streamctl.operations.reset.rights import acl_warnings, require_internal_topics_seen
from streamctl.operations.reset.topics import (
    check_lack_of_topics,
    decide_topics,
    plan_subjects,
    plan_topics,
    topic_warnings,
)
from streamctl.operations.reset.values import ResetPlan, ResetRequest, ShiftBy, ToOffsets
from streamctl.settings.registry import RegistryAddress

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def read_evidence(request: ResetRequest) -> Evidence:
    """The application id, and the topology and layout if the request names them."""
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
        raise UsageError("--task and --once work only with --local-only.")
    plan = ResetPlan(
        application_id=evidence.application_id, only_tasks=tuple(request.tasks), once=request.once, purge=request.purge
    )
    if cluster:
        plan = plan_subjects(_ClusterPlanner(cluster, request, evidence).complete(plan), registry)
    elif not request.state_dirs:
        raise UsageError("--local-only needs a state directory to clear.", "Pass `--state-dir DIR`.")
    plan = replace(plan, local=plan_local(plan.application_id, request), local_only=cluster is None)
    check_backup_dir(plan)
    if activity := Liveness(cluster, plan.application_id, plan.application_dirs).activity():
        return replace(plan, warnings=(f"The application must be stopped first: {activity}.", *plan.warnings))
    return plan


class _ClusterPlanner:
    """Plans the part of a reset that lies in the cluster."""

    def __init__(self, cluster: "Cluster", request: ResetRequest, evidence: Evidence) -> None:
        self._cluster, self._request, self._evidence, self._id = cluster, request, evidence, evidence.application_id
        self._topics = cluster.topics()
        self._groups = set(cluster.group_ids()) - {backup_group(self._id)}
        self._prefixed = sorted(topic for topic in self._topics if topic.startswith(f"{self._id}-"))
        self._commits = read_commits(cluster, self._id, deletes_group=request.delete_group)

    def complete(self, plan: ResetPlan) -> ResetPlan:
        cluster, request, ownership = self._cluster, self._request, self._ownership()
        owned = [topic for topic in self._prefixed if decide_topic(topic, ownership).action is not TopicAction.KEEP]
        require_internal_topics_seen(cluster, ownership, self._topics, request, owns_topics=bool(owned))
        has_run = self._id in {*self._groups, *ownership.local_stores} or bool(self._commits)
        if not (has_run or owned or request.missing_ok):
            raise NotFoundError(
                f"Found no application {self._id}: there is no group, internal topic or local state with that id.",
                suggestion(self._id, self._groups),
            )
        if not has_run and all(could_have_longer_owner(topic, self._id) for topic in owned):
            ownership = replace(ownership, is_unconfirmed=True)
        is_rerun = any(map(read_mark, self._commits.values()))
        decisions = decide_topics(self._prefixed, ownership, request, is_rerun=is_rerun)
        plan = replace(
            plan,
            cluster_id=cluster.cluster_id(),
            token=token_of(request),
            rests_on_commits=isinstance(request.target, ShiftBy),
            is_rerun=is_rerun,
            topics=plan_topics(cluster, decisions, self._topics, request),
            offsets_only=request.offsets_only,
            delete_group=request.delete_group,
            delete_subjects=request.delete_subjects,
            backup_dir=request.backup_dir and request.backup_dir.absolute(),
            force=request.force,
        )
        lacks_topics = has_run and not request.offsets_only and all(each.is_user_topic for each in decisions.values())
        # Stores that have no changelog lose their state with the directory alone.
        rebuilds = plan.deletes_state or (lacks_topics and bool(ownership.local_stores.get(self._id)))
        plan = self._with_seeks(plan, ownership, exists=has_run or bool(owned), rebuilds=rebuilds)
        warnings = (
            *acl_warnings(cluster, plan, ownership),
            *plan.warnings,
            *(check_lack_of_topics(ownership, self._topics, request) if lacks_topics else ()),
            *topic_warnings(decisions, has_commits=bool(self._commits)),
            *_flag_warnings(plan, self._topics, request),
        )
        changed = {*plan.topics_to_delete, *(seek.partition.topic for seek in plan.seeks)}
        return replace(plan, topic_ids=cluster.topic_ids(changed), warnings=warnings)

    def _ownership(self) -> OwnershipEvidence:
        request = self._request
        named = dict.fromkeys(named_inputs(request, self._id), "it is an input topic")
        named |= dict.fromkeys(request.intermediate_topics, "it is an intermediate topic")
        require_not_hidden(self._cluster, named, self._topics)
        committed = {self._id: {topic for topic, _ in self._commits}}
        ownership = OwnershipEvidence(self._id, named, committed=committed, strict=request.strict)
        ownership = add_topology_evidence(ownership, self._evidence.topology, self._evidence.layout)
        if request.offsets_only or not self._prefixed:  # No topic can go, so it does not matter who reads one.
            ownership = replace(ownership, committed={**dict.fromkeys(self._groups, ()), **committed})
        else:
            ownership = add_group_evidence(self._cluster, ownership, self._groups, self._prefixed)
        return add_local_evidence(
            ownership, request.state_dirs, self._prefixed, has_topology=bool(self._evidence.topology)
        )

    def _with_seeks(self, plan: ResetPlan, ownership: OwnershipEvidence, *, exists: bool, rebuilds: bool) -> ResetPlan:
        cluster, request, topics, topology = self._cluster, self._request, self._topics, self._evidence.topology
        sees_all = sees_every_input(cluster, self._id, topology, topics, request)
        # An application that has commits has had its inputs, so one that is absent is mistyped.
        may_be_absent = request.missing_ok and not self._commits
        wanted = input_topics(ownership, topology, topics, request, sees_all=sees_all)
        inputs = choose_partitions(wanted, topics, missing_ok=may_be_absent)
        skipped = dict.fromkeys(set(request.intermediate_topics) - {each.topic for each in inputs})
        moved = [*inputs, *choose_partitions(skipped, topics, missing_ok=may_be_absent)]
        read = committed_inputs(ownership, topics)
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
        return replace(plan, warnings=tuple(_input_warnings(plan, unmoved, expired)))


def _input_warnings(
    plan: ResetPlan, unmoved: Collection[TopicPartition], expired: Collection[TopicPartition]
) -> Iterator[str]:
    if unmoved:
        yield (
            f"The reset does not move the committed offsets of these inputs: {listed(sorted(unmoved))}. To move "
            "every input, pass --all-input-topics."
        )
    if expired and plan.seeks and not plan.offsets_only:
        yield f"The oldest records of {listed(expired)} have expired, so reprocessing may not reproduce the state."
    if plan.unread:
        yield (
            "The state would be rebuilt from only part of the input: this reset deletes the state, and the "
            f"application will not read the earlier records of {listed(plan.unread)} again. "
            "To move the offsets and keep the state, use --offsets-only."
        )


def _flag_warnings(plan: ResetPlan, topics: Collection[str], request: ResetRequest) -> Iterator[str]:
    from_end = isinstance(request.target, ShiftBy) and not request.uncommitted_at_start
    if from_end and (skipped := [seek.partition for seek in plan.seeks if seek.current is None and seek.target]):
        yield (
            f"The partitions {listed(skipped)} have no commit, so --shift-by counts from their end, and skips "
            "their records. Streams would have read them from their start, unless its auto.offset.reset says "
            "otherwise. Name only the partitions to move, such as `--input-topics orders:0`, or pass `-X "
            "auto.offset.reset=earliest`."
        )
    filed = set(request.target.offsets if isinstance(request.target, ToOffsets) else ())
    if unused := sorted(filed - {seek.partition for seek in plan.seeks}):
        yield f"The offsets file also has {listed(unused)}, which this reset does not move."
    named = {*request.input_topics, *request.intermediate_topics, *request.internal_topics, *request.delete_topics}
    if absent := sorted(named - set(topics)):
        yield f"These topics do not exist, and are ignored: {listed(absent)}."
    if request.intermediate_topics:
        yield "Kafka has deprecated --intermediate-topics, along with the through() operator that needed it."
