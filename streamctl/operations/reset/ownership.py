"""Which of the topics with an application's prefix are its own to delete."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from streamctl.application.internal_topics import could_have_longer_owner, internal_name, longer_owner
from streamctl.model.names import listed


class TopicAction(StrEnum):
    DELETE = "delete"
    KEEP = "keep"
    DOUBTFUL = "doubtful"


class TopicDecision(NamedTuple):
    action: TopicAction
    reason: str
    is_user_topic: bool = False
    """The topic is not an internal one, so no flag can have it deleted."""
    is_read: bool = False
    """It seems the application's own, and stays only since another group reads it."""
    is_by_name: bool = False
    """It is deleted although its name is the only evidence."""


@dataclass(frozen=True)
class OwnershipEvidence:
    """What shows which application owns a topic."""

    application_id: str
    user_topics: Mapping[str, str] = field(default_factory=dict)
    """Topics that the application reads and did not make, each with how that is known."""
    described: Mapping[str, str] | None = None
    """The internal topics that a given topology or layout knows, each with which of them does."""
    committed: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For every group on the cluster, the topics on which it has commits."""
    local_stores: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For every application in the given state directories, the names of its stores."""
    unread_groups: Collection[str] = ()
    """Those of the groups whose commits ACLs hide."""
    hidden_groups: Collection[str] = ()
    """Longer ids of which ACLs keep the broker from saying whether they have a group."""
    lacks_global_source: bool = False
    """The local state has a global store and does not say from which topic. No commit shows that topic either."""
    is_unconfirmed: bool = False
    """Nothing shows that the application exists, but for topics that a longer id could own as well."""
    strict: bool = False


def decide_topic(topic: str, ownership: OwnershipEvidence) -> TopicDecision:
    own_id = ownership.application_id
    if topic in ownership.user_topics:
        return TopicDecision(TopicAction.KEEP, ownership.user_topics[topic], is_user_topic=True)
    if internal_name(topic, own_id) is None:
        return TopicDecision(TopicAction.KEEP, "it is not named like an internal topic", is_user_topic=True)
    if topic.endswith("-changelog") and topic in ownership.committed.get(own_id, ()):
        return TopicDecision(TopicAction.KEEP, "the application reads it as an input", is_user_topic=True)
    proof = (ownership.described or {}).get(topic) or _proof_of_ownership(topic, own_id, ownership)
    if other_owner := _other_owner(topic, ownership):
        if proof:
            return TopicDecision(TopicAction.DOUBTFUL, f"{proof}, but it may belong to application {other_owner}")
        return TopicDecision(TopicAction.KEEP, f"it belongs to application {other_owner}")
    if readers := sorted(group for group, topics in ownership.committed.items() if group != own_id and topic in topics):
        return TopicDecision(TopicAction.KEEP, f"group {listed(readers, 3)} reads it", is_read=True)
    return TopicDecision(TopicAction.DELETE, proof) if proof else _decide_by_name(topic, ownership)


def possible_longer_owners(topic: str, application_id: str) -> set[str]:
    """The ids that go on after this one's, and would name an internal topic the same."""
    if not could_have_longer_owner(topic, application_id):
        return set()
    ids = {topic[:index] for index in range(len(application_id) + 1, len(topic)) if topic[index] == "-"}
    return {each for each in ids if internal_name(topic, each)}


def _decide_by_name(topic: str, ownership: OwnershipEvidence) -> TopicDecision:
    was_described = ownership.described is not None or ownership.local_stores.get(ownership.application_id)
    # The group of an idle application expires, while its topics stay.
    if was_described and could_have_longer_owner(topic, ownership.application_id):
        return TopicDecision(
            TopicAction.DOUBTFUL,
            "the given state, topology or layout does not mention it, and an application with a longer id could own it",
        )
    if ownership.is_unconfirmed:
        return TopicDecision(
            TopicAction.DOUBTFUL,
            "the application has no group, and an application with a longer id could own the topic",
        )
    if hidden := longer_owner(topic, ownership.application_id, ownership.hidden_groups):
        return TopicDecision(
            TopicAction.DOUBTFUL, f"ACLs hide whether there is an application {hidden}, which would own it"
        )
    if ownership.lacks_global_source and topic.endswith("-changelog"):
        return TopicDecision(
            TopicAction.DOUBTFUL, "it may be the source topic of a global store; --topology would show that"
        )
    if ownership.strict:
        return TopicDecision(
            TopicAction.DOUBTFUL, "only its name matches the application, and --strict requires more evidence"
        )
    return TopicDecision(TopicAction.DELETE, "only its name matches the application", is_by_name=True)


def _proof_of_ownership(topic: str, application_id: str, ownership: OwnershipEvidence) -> str | None:
    name = internal_name(topic, application_id)
    if name in ownership.local_stores.get(application_id, ()):
        return f"the local state has store {name}"
    if name and topic in ownership.committed.get(application_id, ()):
        return "the application has committed offsets on it"
    return None


def _other_owner(topic: str, ownership: OwnershipEvidence) -> str | None:
    """An application with a longer id that the name fits, or one with a shorter id that has proof."""
    others = sorted({*ownership.committed, *ownership.local_stores} - {ownership.application_id})
    proven = (other for other in others if _proof_of_ownership(topic, other, ownership))
    return longer_owner(topic, ownership.application_id, others) or next(proven, None)
