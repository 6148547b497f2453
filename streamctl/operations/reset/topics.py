"""The fate of each topic with the application's prefix."""

from collections.abc import Collection

from streamctl.errors import NotFoundError, UsageError
from streamctl.model.names import suggestion
from streamctl.operations.reset.ownership import OwnershipEvidence, TopicAction, TopicDecision, judge_topic
from streamctl.operations.reset.values import ResetRequest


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
