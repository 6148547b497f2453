"""Which of the topics with an application's prefix are its own to delete."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from streamctl.application.internal_topics import could_have_longer_owner, internal_name, longer_claimant
from streamctl.model.names import listed


class Fate(StrEnum):
    DELETE = "delete"
    KEEP = "keep"
    DOUBTFUL = "doubtful"


@dataclass(frozen=True)
class Claims:
    """What points to one owner or another."""

    application_id: str
    inputs: Collection[str] = ()
    committed: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For every group on the cluster, the topics on which it has commits."""
    local_stores: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For every application in the given state directories, the names of its stores."""


def judge_topic(topic: str, claims: Claims) -> tuple[Fate, str]:
    own_id = claims.application_id
    if topic in claims.inputs:
        return Fate.KEEP, "it is an input topic"
    if internal_name(topic, own_id) is None:
        return Fate.KEEP, "it is not named like an internal topic"
    if topic.endswith("-changelog") and topic in claims.committed.get(own_id, ()):
        return Fate.KEEP, "the application reads it as an input"
    proof = _proof_of_ownership(topic, own_id, claims)
    if rival := _rival(topic, claims):
        if proof:
            return Fate.DOUBTFUL, f"{proof}, but it may belong to application {rival}"
        return Fate.KEEP, f"it belongs to application {rival}"
    if _readers(topic, claims):
        return _held_by_readers(topic, claims)
    if proof:
        return Fate.DELETE, proof
    # The group of an idle application expires, while its topics stay.
    if claims.local_stores.get(own_id) and could_have_longer_owner(topic, own_id):
        return (
            Fate.DOUBTFUL,
            "the local state does not know it, and an application with a longer id could own it",
        )
    return Fate.DELETE, "by name alone"


def is_held_by_readers(topic: str, claims: Claims) -> bool:
    """Whether the topic seems the application's own, and stays only since another group reads it."""
    return judge_topic(topic, claims) == _held_by_readers(topic, claims)


def _held_by_readers(topic: str, claims: Claims) -> tuple[Fate, str]:
    return Fate.KEEP, f"group {listed(_readers(topic, claims), 3)} reads it"


def _readers(topic: str, claims: Claims) -> list[str]:
    return sorted(
        group for group, topics in claims.committed.items() if group != claims.application_id and topic in topics
    )


def _proof_of_ownership(topic: str, application_id: str, claims: Claims) -> str | None:
    name = internal_name(topic, application_id)
    if name in claims.local_stores.get(application_id, ()):
        return f"the local state has store {name}"
    if name and topic in claims.committed.get(application_id, ()):
        return "the application commits on it"
    return None


def _rival(topic: str, claims: Claims) -> str | None:
    """An application with a longer id that the name fits, or one with a shorter id that has proof."""
    others = sorted({*claims.committed, *claims.local_stores} - {claims.application_id})
    proven = (other for other in others if _proof_of_ownership(topic, other, claims))
    return longer_claimant(topic, claims.application_id, others) or next(proven, None)
