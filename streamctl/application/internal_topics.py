"""The names that Streams gives to its internal topics, and whether ACLs hide such a topic.

A broker silently leaves a hidden topic out of its listings, but refuses a request that names the topic.
That is how a hidden topic is told from an absent one.
"""

import re
from collections.abc import Collection, Iterable

from streamctl.errors import DeniedError
from streamctl.model.names import changelog_topic
from streamctl.model.topics import LogSource

_INTERNAL = re.compile(
    r"(.+)-(?:changelog|repartition|subscription-(?:registration|response)-topic)"
    r"|(.*KTABLE-FK-JOIN-SUBSCRIPTION-(?:REGISTRATION|RESPONSE)-[0-9]+)-topic"
)
_GENERATED = re.compile(r"(?:KSTREAM|KTABLE|COGROUPKSTREAM)-[A-Z-]+[0-9]{10}.*")
_NUMBERED = re.compile(r"((?:KSTREAM|KTABLE|COGROUPKSTREAM)-[A-Z-]+|-STATE-STORE-)[0-9]{10}")


def internal_name(topic: str, application_id: str) -> str | None:
    """The store or operator after which the topic is named, if it has the form of an internal topic."""
    match = _INTERNAL.fullmatch(topic.removeprefix(f"{application_id}-"))
    return (match[1] or match[2]) if match and topic.startswith(f"{application_id}-") else None


def looks_internal(topic: str) -> bool:
    """Whether the topic has the form of an internal topic, of any application."""
    return _INTERNAL.fullmatch(topic) is not None


def longer_owner(topic: str, application_id: str, others: Iterable[str]) -> str | None:
    """Application foo with store bar-s, and application foo-bar with store s, make the same topic name."""
    longer = [other for other in others if other.startswith(f"{application_id}-") and internal_name(topic, other)]
    return max(longer, key=len, default=None)


def could_have_longer_owner(topic: str, application_id: str) -> bool:
    """Whether the name alone also fits an application whose id goes on after this one's."""
    name = internal_name(topic, application_id) or ""
    return "-" in name.strip("-") and not is_generated(name)


def repartition_topics(
    topics: Iterable[str], application_id: str, committed: Collection[str], groups: Collection[str]
) -> tuple[list[str], list[str]]:
    """The application's, those of foreign-key joins too, and the topics that may be an application's with a longer id.

    Only Streams itself reads such a topic, so a commit shows whose the topic is.
    """
    named = [each for each in sorted(topics) if internal_name(each, application_id) and not each.endswith("-changelog")]
    named = [each for each in named if each in committed or not longer_owner(each, application_id, groups)]
    doubtful = [each for each in named if each not in committed and could_have_longer_owner(each, application_id)]
    return [each for each in named if each not in doubtful], doubtful


def is_generated(name: str) -> bool:
    """Whether the DSL made the name up, from the operator's place in the topology."""
    return _GENERATED.fullmatch(name) is not None


def without_number(name: str) -> str:
    """What stays of a generated name when operators are added before its own. Any other name stays whole."""
    return _NUMBERED.sub(r"\1#", name)


def is_numbered(name: str) -> bool:
    """As is_generated, and also true of an unnamed table's store, which starts with the name of its topic."""
    return without_number(name) != name


def require_not_hidden(source: LogSource, topics: Iterable[str], listed: Collection[str]) -> None:
    """Raises DeniedError if any of the topics that are not listed may exist all the same."""
    source.topic_ids({topic for topic in topics if topic and topic not in listed})


def require_prefix_not_hidden(source: LogSource, application_id: str) -> None:
    """Raises DeniedError if ACLs can keep topics named after the application out of the listing."""
    require_not_hidden(source, [_unlikely_changelog(application_id)], ())


def may_hide_prefix(source: LogSource, application_id: str) -> bool:
    """Whether ACLs can keep topics named after the application out of the listing."""
    return hides_any(source, [_unlikely_changelog(application_id)])


def hides_any(source: LogSource, topics: Iterable[str]) -> bool:
    """Whether the login may not describe one of the topics, be the topic there or not."""
    try:
        require_not_hidden(source, topics, ())
    except DeniedError:
        return True
    return False


def _unlikely_changelog(application_id: str) -> str:
    """A name that only an ACL on the whole prefix is likely to cover."""
    return changelog_topic(application_id, "streamctl-any-store")
