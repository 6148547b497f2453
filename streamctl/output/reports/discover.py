"""An application's stores, and a cluster's applications."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streamctl.model.layout import UNLOGGED, Fact, StoreLayout
from streamctl.model.names import changelog_topic
from streamctl.model.retention import FOREVER
from streamctl.model.units import counted, show_duration
from streamctl.operations.discover import ClusterApplications, Discovery
from streamctl.output.report import Report, Table, as_text


class StoreRow(NamedTuple):
    """Only what is settled."""

    store: str
    subtopology: str | None
    kind: str | None
    changelog: str | None
    partitions: int | None
    retention_ms: int | None
    segment_interval_ms: int | None
    verbatim: bool | None
    possible_kinds: Sequence[str]


class FactRow(NamedTuple):
    store: str
    fact: str
    value: str
    settled: bool
    source: str


class QuestionRow(NamedTuple):
    store: str
    fact: str
    question: str


class ApplicationRow(NamedTuple):
    application_id: str
    protocol: str
    state: str
    changelogs: int
    other_internal_topics: int


def layout_report(discovery: Discovery, saved_as: Path | None) -> Report:
    layout = discovery.layout
    facts = [row for store in layout.stores for row in _fact_rows(store, layout.application_id)]
    questions = [QuestionRow(each.store, each.fact, each.text) for each in discovery.questions]
    tables = [
        Table.of("stores", StoreRow, map(_store_row, layout.stores), for_scripts=StoreRow._fields),
        Table.of("facts", FactRow, facts, for_scripts=("settled",)),
        Table.of(
            "questions",
            QuestionRow,
            questions,
            "Open questions, which a restore needs answered:",
            for_scripts=("fact",),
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
    rows = [
        ApplicationRow(each.application_id, each.protocol, each.state, each.changelogs, each.other_internal_topics)
        for each in found.applications
    ]
    table = Table.of("applications", ApplicationRow, rows)
    closing = [
        f"{counted(len(found.applications), 'application')}. To see an application's stores, add --application-id ID."
    ]
    return Report("discover", [table], closing=closing, warnings=found.warnings)


def _store_row(store: StoreLayout) -> StoreRow:
    retention = store.retention.known
    return StoreRow(
        store=store.name,
        subtopology="global" if store.is_global else as_text(store.subtopology.known),
        kind=store.kind.known,
        changelog=store.changelog.known,
        partitions=store.partitions.known,
        retention_ms=retention.period if retention else None,
        segment_interval_ms=retention.segment_interval if retention else None,
        verbatim=store.verbatim.known,
        possible_kinds=store.possible_kinds,
    )


def _fact_rows(store: StoreLayout, application_id: str) -> list[FactRow]:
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
        FactRow(
            store.name, name, f"{value}{'' if fact.settled else '?'}", fact.settled, fact.source or "the DSL's default"
        )
        for name, fact, value in shown
        if fact.value is not None
    ]
