"""Works out a new snapshot. Nothing is written."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import read_clues
from streamctl.application.internal_topics import internal_name, may_hide_prefix
from streamctl.application.questions import Question, open_questions, undecided
from streamctl.errors import AbsentError, NotFoundError, UndecidedError
from streamctl.model.layout import UNLOGGED, Layout
from streamctl.model.names import listed
from streamctl.model.topics import LogSource, TopicInfo
from streamctl.model.units import MILLISECONDS, now, show_age
from streamctl.operations.snapshot.changelog_plan import ChangelogPlanner
from streamctl.operations.snapshot.rollback_point import read_group
from streamctl.operations.snapshot.values import ChangelogPlan, NotCovered, SnapshotPlan, SnapshotRequest, StoreChange
from streamctl.snapshots.manifest import Manifest, SavedCommit, SavedTopic, new_id, time_of_id
from streamctl.snapshots.repository import Snapshot
from streamctl.stores.snapshot_check import why_another_cluster

_WITH_EVIDENCE = "run `streamctl snapshot create` once with --like, --topology or --layout"


def plan_snapshot(source: LogSource, request: SnapshotRequest) -> SnapshotPlan:
    previous = _previous(source, request)
    layout = _find_layout(source, request, previous)
    taken_at, counts = now(), source.topics()
    group = read_group(source, layout, counts)
    names = {name for name in counts if internal_name(name, layout.application_id)}
    names |= {each.topic for each in group.commits} | {store.changelog.known or "" for store in layout.stores}
    topics = source.describe(sorted(names & counts.keys()))
    planner = ChangelogPlanner(source, request, previous, topics, layout.application_id)
    stores = tuple(map(planner.plan, layout.stores))
    questions = tuple(_questions(stores))
    if questions and previous is None and not request.allow_unknown:
        raise undecided(questions, "To take the snapshot now, and answer when you restore, add --allow-unknown.")
    changes = _changes(previous, layout, planner.recreated)
    outline = Manifest(
        id=new_id(taken_at, previous.id if previous else None),
        application_id=layout.application_id,
        taken_at=taken_at,
        cluster_id=source.cluster_id(),
        stores=(),
        ignored=layout.ignored,
        topics={name: _saved_topic(info, counts[name]) for name, info in topics.items()},
        commits=tuple(SavedCommit(*each, *commit) for each, commit in sorted(group.commits.items())),
        why_no_rollback=group.why_no_rollback,
    )
    warnings = (
        *layout.warnings,
        *_hidden_warnings(source, layout, request),
        *_clock_warnings(previous, taken_at),
        *_change_warnings(changes, previous),
        *planner.warnings(),
        *_question_warnings(questions),
    )
    not_covered = (*_not_covered(layout), *planner.not_covered)
    return SnapshotPlan(
        request.repository,
        previous,
        outline,
        stores,
        not_covered,
        questions,
        changes,
        group.unprocessed,
        group.ends,
        warnings,
        request.scratch_dir,
    )


def _previous(source: LogSource, request: SnapshotRequest) -> Snapshot | None:
    previous = None
    with suppress(AbsentError):
        previous = request.repository.snapshot()
    if previous and not request.full and (reason := why_another_cluster(previous.manifest, source)):
        raise UndecidedError(
            f"Cannot add to the snapshots in {request.repository.url}: {reason}.",
            "Check --bootstrap-server and --to. If the application has moved to this cluster, add --full.",
        )
    return previous


def _find_layout(source: LogSource, request: SnapshotRequest, previous: Snapshot | None) -> Layout:
    """--missing-ok is for an application that has yet to run, and must not hide that backups have stopped."""
    try:
        evidence = read_clues(request.application_id, request.clues, request.scratch_dir, snapshot=previous)
        evidence.remember(previous, source, forget_lost=True)
        layout = discover_layout(evidence, source)
        if not any(store.changelog.known for store in layout.stores):
            raise AbsentError(f"No store of application {layout.application_id} is known to have a changelog to save.")
    except AbsentError as error:
        if previous is None:
            raise
        raise NotFoundError(
            f"{error.message} No snapshot was added to {previous.repository.url}.", error.hint
        ) from error
    return layout


def _saved_topic(info: TopicInfo, partitions: int) -> SavedTopic:
    return SavedTopic(info.real_id, partitions, dict(sorted(info.config.items())), tuple(sorted(info.overrides)))


def _questions(stores: Collection[ChangelogPlan]) -> Iterator[Question]:
    for store in stores:
        has_records = any(each.writes or each.kept.layers for each in store.partitions)
        yield from open_questions(store.layout, has_records=has_records or not store.partitions)


def _not_covered(layout: Layout) -> Iterator[NotCovered]:
    for store in layout.stores:
        if store.changelog.known == UNLOGGED:
            yield NotCovered(store.name, "the store has no changelog")
        elif not store.changelog.settled:
            yield NotCovered(store.name, "it is not known which topic is the store's changelog, if any")
    for name in layout.ignored:
        yield NotCovered(name, "it is not a store of this application, or no longer")


def _changes(previous: Snapshot | None, layout: Layout, recreated: Collection[str]) -> dict[str, StoreChange]:
    if previous is None:
        return {}
    before, after = {store.name for store in previous.manifest.stores}, {store.name for store in layout.stores}
    changed = {StoreChange.GAINED: after - before, StoreChange.LOST: before - after, StoreChange.RECREATED: recreated}
    return {name: change for change, names in changed.items() for name in sorted(names)}


def _change_warnings(changes: Mapping[str, StoreChange], previous: Snapshot | None) -> Iterator[str]:
    older = f"Snapshot {previous.id if previous else ''} has the earlier data until that snapshot is pruned."
    texts = {
        StoreChange.GAINED: "The application has gained these stores since the previous snapshot: {}.",
        StoreChange.LOST: f"These stores are no longer the application's, or have lost their changelogs: {{}}. {older}",
        StoreChange.RECREATED: "The changelogs of these stores were deleted and created again, or have lost their "
        f"latest records, and are saved from their start: {{}}. {older}",
    }
    for change, text in texts.items():
        if names := [name for name, each in changes.items() if each is change]:
            yield f"{text.format(listed(names))} If the topology has changed, {_WITH_EVIDENCE}."


def _clock_warnings(previous: Snapshot | None, time: int) -> Iterator[str]:
    if previous and (ahead := time_of_id(previous.id) - time) > MILLISECONDS["h"]:
        yield (
            f"The id of snapshot {previous.id} is {show_age(ahead)} ahead of this machine's clock. New ids must sort "
            "after that one, and layers are not merged by their age meanwhile. If that snapshot's clock was wrong, "
            "remove the snapshots with such ids: `streamctl snapshot prune --snapshot ID`."
        )


def _question_warnings(questions: Collection[Question]) -> Iterator[str]:
    if stores := list(dict.fromkeys(each.store for each in questions)):
        yield (
            f"A restore from this snapshot will need to be told more about these stores: {listed(stores)}. "
            f"To have the snapshots hold the answers, {_WITH_EVIDENCE}."
        )


def _hidden_warnings(source: LogSource, layout: Layout, request: SnapshotRequest) -> Iterator[str]:
    """A topology names every store, and discovery refuses a known changelog that is hidden."""
    if not request.clues.topology and may_hide_prefix(source, layout.application_id):
        yield (
            f"The login may not describe every topic that starts with {layout.application_id}-, so a new store's "
            "changelog could be missed. Grant the login Describe and Read on that prefix."
        )
