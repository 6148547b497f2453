"""The settings with which Streams would create a store's changelog."""

from typing import TYPE_CHECKING

from streamctl.application.internal_topics import internal_name
from streamctl.formats.base import StoreFormat
from streamctl.model.retention import FOREVER
from streamctl.model.units import MILLISECONDS

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_ADDED = MILLISECONDS["d"]
"""What Streams adds to a store's retention, unless windowstore.changelog.additional.retention.ms says otherwise."""


def changelog_settings(store_format: StoreFormat, period: int | None, *, keeps_duplicates: bool) -> dict[str, str]:
    """`period` is the store's retention. Where it is not known, the topic keeps everything."""
    settings = {"message.timestamp.type": "CreateTime", "cleanup.policy": "compact"}
    kept = FOREVER if period is None else min(period + _ADDED, FOREVER)
    if store_format.has_versions:
        settings["min.compaction.lag.ms"] = str(kept)
    elif store_format.expires:
        settings["cleanup.policy"] = "delete" if keeps_duplicates else "compact,delete"
        settings["retention.ms"] = str(-1 if period is None else kept)
    return settings


def usual_replication(cluster: "Cluster", application_id: str) -> int | None:
    """That of an internal topic which the application still has."""
    named = (topic for topic in sorted(cluster.topics()) if internal_name(topic, application_id))
    return next(map(cluster.topic_admin.replication_factor, named), None)
