"""An application's stores, and a cluster's applications."""

from pathlib import Path
from typing import Any

from streamctl.model.layout import UNLOGGED, Fact, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.retention import FOREVER
from streamctl.model.units import counted, show_duration
from streamctl.operations.discover import ClusterApplications, Discovery
from streamctl.output.report import Report, Row, Table, as_text

_STORE_COLUMNS = (
    *("store", "subtopology", "kind", "changelog", "partitions"),
    *("retention_ms", "segment_interval_ms", "verbatim", "possible_kinds"),
)


def layout_report(discovery: Discovery, saved_as: Path | None) -> Report:
    layout = discovery.layout
    facts = [row for store in layout.stores for row in _fact_rows(store, layout.application_id)]
    questions = [{"store": each.store, "fact": each.fact, "question": each.text} for each in discovery.questions]
    tables = [
        Table("stores", _STORE_COLUMNS, map(_store_row, layout.stores), for_scripts=_STORE_COLUMNS),
        Table("facts", ("store", "fact", "value", "settled", "source"), facts, for_scripts=("settled",)),
        Table(
            "questions",
            ("store", "fact", "question"),
            questions,
            "Open, and needed for a restore:",
            ("fact",),
        ),
    ]
    closing = [f"{counted(len(layout.stores), 'store')} and {counted(len(questions), 'open question')}."]
    if saved_as:
        closing.append(f"Saved the layout as {saved_as}.")
    document = {
        "application_id": layout.application_id,
        "saved_as": as_text(saved_as),
        "ignored": layout.ignored,
    }
    return Report("discover", tables, document, closing, layout.warnings)


def applications_report(found: ClusterApplications) -> Report:
    columns = ("application_id", "protocol", "state", "changelogs", "other_internal_topics")
    table = Table("applications", columns, map(vars, found.applications))
    closing = [f"{counted(len(found.applications), 'application')}. Pass --application-id to see the stores of one."]
    return Report("discover", [table], closing=closing, warnings=found.warnings)


def _store_row(store: StoreLayout) -> Row:
    """Only what is settled."""
    retention = store.retention.known
    return {
        "store": store.name,
        "subtopology": "global" if store.is_global else as_text(store.subtopology.known),
        "kind": store.kind.known,
        "changelog": store.changelog.known,
        "partitions": store.partitions.known,
        "retention_ms": retention.period if retention else None,
        "segment_interval_ms": retention.segment_interval if retention else None,
        "verbatim": store.verbatim.known,
        "possible_kinds": store.possible_kinds,
    }


def _fact_rows(store: StoreLayout, application_id: str) -> list[Row]:
    """A value that is not settled is the DSL's default, and ends in a question mark."""
    topic = store.changelog.value or UNLOGGED
    period = store.retention.value.period if store.retention.value else 0
    shown: list[tuple[str, Fact[Any], object]] = [
        ("subtopology", store.subtopology, "global" if store.is_global else store.subtopology.value),
        ("kind", store.kind, store.kind.value),
        (
            "changelog",
            store.changelog,
            "its own" if topic == changelog_topic(application_id, store.name) else topic or "none",
        ),
        ("partitions", store.partitions, store.partitions.value),
        ("retention", store.retention, "forever" if period == FOREVER else show_duration(period)),
        ("verbatim", store.verbatim, "yes" if store.verbatim.value else "no"),
    ]
    return [
        {
            "store": store.name,
            "fact": name,
            "value": f"{value}{'' if fact.settled else '?'}",
            "settled": fact.settled,
            "source": fact.source or "the DSL's default",
        }
        for name, fact, value in shown
        if fact.value is not None
    ]
