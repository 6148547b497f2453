"""What a reset does with each topic that has the application's prefix, and with the subjects of those topics."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import internal_name
from streamctl.errors import NotFoundError, UndecidedError, UnreachableError, UsageError
from streamctl.model.names import changelog_topic, listed, suggestion
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, TopicDecision, decide_topic
from streamctl.operations.reset.ownership_evidence import sample_tasks
from streamctl.operations.reset.values import ResetPlan, ResetRequest, TopicPlan
from streamctl.registry.client import Registry
from streamctl.settings.registry import RegistryAddress

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


_OVERRIDE = "__internal.override.topic.prefix__"
_SUBJECT = re.compile(r"(.+?)(?:-(?:pk|fk|vh))?-(?:key|value)")
"""A foreign-key join also serializes under its topic's name with -pk, -fk or -vh added."""


def decide_topics(
    prefixed: Collection[str], ownership: OwnershipEvidence, request: ResetRequest, *, is_rerun: bool
) -> dict[str, TopicDecision]:
    """By the evidence of ownership, and then by the flags that name topics."""
    deleting = (*request.delete_topics, *request.internal_topics)
    for topic in deleting:
        if topic in request.keep_topics:
            raise UsageError(f"Topic {topic} is named both to be deleted and, with --keep-topic, to be kept.")
        if not topic.startswith(f"{ownership.application_id}-") or decide_topic(topic, ownership).is_user_topic:
            raise UsageError(
                f"Refusing to delete {topic}, which is not an internal topic of {ownership.application_id}: "
                f"{decide_topic(topic, ownership).reason}."
            )
    # An earlier try may have deleted some. A mistyped --delete-topic deletes nothing, and gets a warning.
    must_exist = () if request.missing_ok else (*request.keep_topics, *(() if is_rerun else request.internal_topics))
    if absent := [topic for topic in must_exist if topic not in prefixed]:
        raise NotFoundError(
            f"There is no topic {absent[0]} with the application's prefix.",
            f"{suggestion(absent[0], prefixed)} If an earlier reset deleted the topic, add --missing-ok.",
        )
    return {topic: _apply_flags(topic, decide_topic(topic, ownership), request) for topic in prefixed}


def _apply_flags(topic: str, decision: TopicDecision, request: ResetRequest) -> TopicDecision:
    if decision.is_user_topic:
        return decision
    if topic in request.keep_topics or request.offsets_only:
        return TopicDecision(TopicAction.KEEP, "--offsets-only" if request.offsets_only else "--keep-topic")
    if topic in request.delete_topics:
        return TopicDecision(TopicAction.DELETE, "--delete-topic")
    if not request.internal_topics:
        return decision
    if topic not in request.internal_topics:
        return TopicDecision(TopicAction.KEEP, "it is not among --internal-topics")
    if decision.action is TopicAction.KEEP:
        return TopicDecision(TopicAction.DOUBTFUL, f"it is among --internal-topics, but {decision.reason}")
    return TopicDecision(TopicAction.DELETE, "--internal-topics")


def plan_topics(
    cluster: "Cluster", decisions: Mapping[str, TopicDecision], counts: Mapping[str, int], request: ResetRequest
) -> tuple[TopicPlan, ...]:
    """Adds each topic's size to its decision."""
    chosen = {*request.delete_topics, *request.internal_topics}
    totals: dict[str, int] = {}
    partitions = [TopicPartition(topic, number) for topic in decisions for number in range(counts[topic])]
    for (topic, _), size in cluster.sizes(partitions).items():
        totals[topic] = totals.get(topic, 0) + size
    return tuple(
        TopicPlan(topic, each.action, each.reason, totals.get(topic), topic in chosen)
        for topic, each in decisions.items()
    )


def topic_warnings(decisions: Mapping[str, TopicDecision], *, has_commits: bool) -> Iterator[str]:
    if read := [topic for topic, decision in decisions.items() if decision.is_read]:
        yield (
            f"These topics are kept because another consumer group reads them: {listed(read)}. Streams will "
            "restore the old state from any that is a changelog. To delete one anyway, pass `--delete-topic "
            "TOPIC`."
        )
    if not has_commits and (guessed := [topic for topic, decision in decisions.items() if decision.is_by_name]):
        yield (
            f"The reset deletes {listed(guessed)} on the evidence of the name alone: the group has no committed "
            "offsets that would tell inputs from internal topics. For better evidence, pass --topology or "
            "--state-dir. To keep a topic, pass `--keep-topic TOPIC`."
        )


def check_lack_of_topics(ownership: OwnershipEvidence, topics: Collection[str], request: ResetRequest) -> Iterator[str]:
    """Warns of an application that has stores and no internal topic, and raises if they lie under another prefix."""
    application_id = ownership.application_id
    tasks = sample_tasks(request.state_dirs, application_id)
    logged = {changelog_topic(task.application_id, store) for task in tasks for store in task.stores}
    read = {*ownership.committed[application_id], *ownership.user_topics}
    if foreign := sorted(each for each in logged - read if each in topics and not internal_name(each, application_id)):
        raise UndecidedError(
            f"The local state of {application_id} is logged to {listed(foreign)}, without the application's "
            f"prefix, as happens with the setting {_OVERRIDE}. The reset would not delete these changelogs, so "
            "records would be counted twice.",
            "If the changelogs are the application's own, delete them and its repartition topics with "
            "`kafka-topics --delete`, and run the reset again. If the state is a copy of another "
            "application's, first clear the state with --local-only.",
        )
    if tasks or ownership.described:
        yield (
            f"{application_id} has stores, but no internal topic to delete. That is expected if the topics are "
            f"already deleted, or no store has a changelog. If the application sets {_OVERRIDE}, delete its "
            "internal topics with `kafka-topics --delete` before it starts, or records will be counted twice."
        )


def plan_subjects(plan: ResetPlan, address: RegistryAddress | None) -> ResetPlan:
    if address is None:
        if plan.delete_subjects:
            raise UsageError("--delete-subjects needs --schema-registry, or schema.registry.url in the settings.")
        return plan
    registry = Registry(address)
    try:
        subjects = registry.subjects() if plan.topics_to_delete else set()
    except UnreachableError as error:
        if plan.delete_subjects:
            raise
        return replace(plan, warnings=(*plan.warnings, f"The plan does not list the deleted topics' subjects. {error}"))
    if plan.delete_subjects:
        # A registry with ACLs leaves hidden subjects out of its listing, but refuses a question that names one.
        unlisted = {f"{topic}-{part}" for topic in plan.topics_to_delete for part in ("key", "value")} - subjects
        subjects |= {name for name in sorted(unlisted) if registry.get(f"subjects/{name}/versions", list)}
    matches = filter(None, map(_SUBJECT.fullmatch, sorted(subjects)))
    return replace(plan, subjects=tuple(match[0] for match in matches if match[1] in plan.topics_to_delete))
