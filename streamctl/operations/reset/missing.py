"""Which internal topics a reset deletes, and which it would miss."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from streamctl.application.internal_topics import hides_any, internal_name, may_hide_prefix
from streamctl.errors import DeniedError, NotFoundError, UndecidedError, UsageError
from streamctl.model.names import changelog_topic, is_legal_name, listed, suggestion
from streamctl.operations.reset.evidence import sample_tasks
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, TopicDecision, judge_topic
from streamctl.operations.reset.values import ResetRequest

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


_OVERRIDE = "__internal.override.topic.prefix__"


def require_none_hidden(
    cluster: "Cluster", claims: OwnershipEvidence, topics: Collection[str], request: ResetRequest, *, owns_topics: bool
) -> None:
    application_id = claims.application_id
    if request.offsets_only or request.internal_topics:
        return
    expected = {changelog_topic(application_id, store) for store in claims.local_stores.get(application_id, ())}
    expected |= {topic for topic in claims.described or () if internal_name(topic, application_id)}
    unlisted = sorted(topic for topic in expected if topic not in topics and is_legal_name(topic))
    if hides_any(cluster, unlisted) if expected or owns_topics else may_hide_prefix(cluster, application_id):
        which = f", among {listed(unlisted)}" if unlisted else ""
        raise DeniedError(
            f"ACLs may be hiding internal topics of {application_id}{which}. The reset would leave them.",
            f"Give the login Delete on the topics {application_id}-*, or name all that are to go with "
            "--internal-topics. If the application has no internal topic, --offsets-only is enough.",
        )


def without_topics(claims: OwnershipEvidence, topics: Collection[str], request: ResetRequest) -> Iterator[str]:
    """Warns of an application that has stores and no internal topic, and raises if they lie under another prefix."""
    application_id = claims.application_id
    tasks = sample_tasks(request.state_dirs, application_id)
    logged = {changelog_topic(task.application_id, store) for task in tasks for store in task.stores}
    read = {*claims.committed[application_id], *claims.users_topics}
    if foreign := sorted(each for each in logged - read if each in topics and not internal_name(each, application_id)):
        raise UndecidedError(
            f"The local state of {application_id} is logged to {listed(foreign)}, without the application's prefix, "
            f"as under {_OVERRIDE}. The reset would leave those changelogs, and records would count twice.",
            "If they are the application's own, delete them and its repartition topics with kafka-topics, and run "
            "the reset again. If the state is a copy of another application's, first clear it with --local-only.",
        )
    if tasks or claims.described:
        yield (
            f"{application_id} has stores, but no internal topic to delete. That is right if the topics are already "
            f"deleted, or no store has a changelog. If the application sets {_OVERRIDE}, delete its topics with "
            "kafka-topics before it starts, or records will count twice."
        )


def judge_topics(
    prefixed: Collection[str], claims: OwnershipEvidence, request: ResetRequest, *, is_rerun: bool
) -> dict[str, TopicDecision]:
    deleting = (*request.delete_topics, *request.internal_topics)
    for topic in deleting:
        if topic in request.keep_topics:
            raise UsageError(f"Topic {topic} is named both to be deleted and to stay.")
        if not topic.startswith(f"{claims.application_id}-") or judge_topic(topic, claims).is_users:
            raise UsageError(
                f"{topic} is no internal topic of {claims.application_id}: {judge_topic(topic, claims).reason}."
            )
    # An earlier try may have deleted some. A mistyped --delete-topic deletes nothing, and gets a warning.
    must_exist = () if request.missing_ok else (*request.keep_topics, *(() if is_rerun else request.internal_topics))
    if absent := [topic for topic in must_exist if topic not in prefixed]:
        raise NotFoundError(
            f"There is no topic {absent[0]} with the application's prefix.",
            f"{suggestion(absent[0], prefixed)} If an earlier try deleted it, add --missing-ok.",
        )
    return {topic: _overrule(topic, judge_topic(topic, claims), request) for topic in prefixed}


def _overrule(topic: str, verdict: TopicDecision, request: ResetRequest) -> TopicDecision:
    if verdict.is_users:
        return verdict
    if topic in request.keep_topics or request.offsets_only:
        return TopicDecision(TopicAction.KEEP, "--offsets-only" if request.offsets_only else "--keep-topic")
    if topic in request.delete_topics:
        return TopicDecision(TopicAction.DELETE, "--delete-topic")
    if not request.internal_topics:
        return verdict
    if topic not in request.internal_topics:
        return TopicDecision(TopicAction.KEEP, "it is not among --internal-topics")
    if verdict.fate is TopicAction.KEEP:
        return TopicDecision(TopicAction.DOUBTFUL, f"it is among --internal-topics, but {verdict.reason}")
    return TopicDecision(TopicAction.DELETE, "--internal-topics")
