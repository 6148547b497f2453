"""Whether each changelog's settings suit its store."""

import math
from collections.abc import Iterator

from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import StoreLayout
from streamctl.model.topics import TopicInfo
from streamctl.model.units import MILLISECONDS, show_duration
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding

_Problem = tuple[Check, Effect, str, str]
"""Check, effect, reason, and the topic settings that would fix it."""

_DAY = MILLISECONDS["d"]


def check_topic_settings(deployment: Deployment, facts: ClusterFacts) -> Iterator[Finding]:
    for store in deployment.layout.stores:
        topic = store.changelog.known or ""
        info = facts.described.get(topic, TopicInfo())
        store_format = format_for_settings(store)
        for check, effect, reason, settings in _problems(store, store_format, info, deployment) if store_format else ():
            # What a user's own topic keeps is the user's choice.
            severity = effect if deployment.is_own_changelog(store) else Effect.WARNING
            if severity is Effect.RISK and any(at.start for each, at in facts.bounds.items() if each.topic == topic):
                reason += (
                    " Records have been deleted already. Once the setting is corrected, "
                    f"`{deployment.fixes.republish()}` shows which rows the disk can give back."
                )
            yield Finding(
                check,
                severity,
                f"Topic {topic} {reason}",
                deployment.fixes.configure(topic, settings),
                store=store.name,
            )


def format_for_settings(store: StoreLayout) -> StoreFormat | None:
    """None if the store may or may not have windows. With no copy on disk, only these very settings hint at that."""
    store_formats = [FORMATS[kind] for kind in store.possible_kinds if kind in FORMATS]
    has_windows = {each.segmented and each.expires for each in store_formats}
    return store_formats[0] if len(has_windows) == 1 else None


def _problems(
    store: StoreLayout, store_format: StoreFormat, info: TopicInfo, deployment: Deployment
) -> Iterator[_Problem]:
    if not info.policies:
        return
    period = (
        store.retention.known.period if store.retention.known else _least_retention(store, store_format, deployment)
    )
    retention = info.number("retention.ms") if "delete" in info.policies else None
    retention = None if retention == -1 else retention
    is_capped = "delete" in info.policies and (info.number("retention.bytes") or -1) >= 0
    if store_format.segmented and store_format.expires:
        yield from _of_windows(store, info, period, retention)
    elif retention is not None or is_capped:
        # With compaction too, it is most likely a time to live that someone meant.
        effect = Effect.WARNING if "compact" in info.policies else Effect.RISK
        reason = f"deletes old records, so a rebuild of store {store.name} loses keys that were not written recently."
        yield Check.CHANGELOG_POLICY, effect, reason, "cleanup.policy=compact"
    elif "compact" not in info.policies:
        yield Check.CHANGELOG_POLICY, Effect.WARNING, "is not compacted, and grows for ever.", "cleanup.policy=compact"
    if (
        store_format.has_versions
        and "compact" in info.policies
        and (info.number("min.compaction.lag.ms") or 0) < max(period, 1)
    ):
        reason = f"can be compacted within the history retention of store {store.name}, so a rebuild loses versions."
        yield Check.CHANGELOG_RETENTION, Effect.RISK, reason, f"min.compaction.lag.ms={period + _DAY}"


def _of_windows(store: StoreLayout, info: TopicInfo, period: int, retention: int | None) -> Iterator[_Problem]:
    if "delete" not in info.policies:
        reason = f"never deletes the expired windows of store {store.name}, and grows for ever."
        yield Check.CHANGELOG_POLICY, Effect.WARNING, reason, "cleanup.policy=[compact,delete]"
    elif retention is not None and retention < period:
        reason = (
            f"keeps records for {show_duration(retention)}, but store {store.name} keeps its windows for "
            f"{'' if store.retention.known else 'at least '}{show_duration(period)}. A rebuild loses the oldest ones."
        )
        yield Check.CHANGELOG_RETENTION, Effect.RISK, reason, f"retention.ms={period + _DAY}"


def _least_retention(store: StoreLayout, store_format: StoreFormat, deployment: Deployment) -> int:
    """Streams drops every segment that ends a whole retention before the newest key."""
    spreads = [0]
    for task in deployment.tasks:
        databases = task.stores[store.name].directory.databases if store.name in task.stores else ()
        starts = [each.segment for each in databases if each.segment]
        if store_format.segmented and len(starts) > 1:
            spreads.append(starts[-1] - starts[0] - math.gcd(*starts))
    return max(spreads)
