"""Tells a topic that is absent from one that ACLs hide.

A broker leaves a hidden topic out of its listings in silence, but refuses a question that names it.
"""

from collections.abc import Collection, Iterable

from streamctl.model.names import changelog_topic
from streamctl.model.topics import LogSource


def require_not_hidden(source: LogSource, topics: Iterable[str], listed: Collection[str]) -> None:
    """Raises DeniedError if any of the topics that are not listed may exist all the same."""
    source.topic_ids({topic for topic in topics if topic and topic not in listed})


def require_prefix_not_hidden(source: LogSource, application_id: str) -> None:
    require_not_hidden(source, [changelog_topic(application_id, "streamctl-any-store")], ())
