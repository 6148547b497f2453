"""Where an erasure check looks, and what that leaves out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamctl.application.evidence import read_clues
from streamctl.application.internal_topics import internal_name, require_not_hidden
from streamctl.application.topic_choice import ChosenTopic, ChosenTopics, TopicChoice, choose_topics
from streamctl.errors import AbsentError, DeniedError, NotFoundError, UndecidedError, UsageError
from streamctl.model.layout import Layout
from streamctl.model.names import listed, suggestion
from streamctl.model.topics import LogSource, TopicPartition
from streamctl.operations.erasure.in_snapshots import SavedFiles, saved_files
from streamctl.operations.erasure.in_state import SearchLocation, state_locations
from streamctl.operations.erasure.values import Doubt, ErasureRequest
from streamctl.snapshots.repository import Snapshot
from streamctl.state.directory import find_application

_OTHER_BROKERS = (
    "Add the other brokers' log directories with --from-log-dir, or read from the cluster with --bootstrap-server."
)
_IF_DELETED = (
    "Check that this is the right cluster, and that the login may describe the topics. If the topics were deleted, "
    "pass --missing-ok."
)


@dataclass
class ErasureScope:
    application_dir: Path | None = None
    layout: Layout | None = None
    topics: list[ChosenTopic] = field(default_factory=list)
    disputed: list[ChosenTopic] = field(default_factory=list)
    """Topics that may belong to an application with a longer id."""
    state_locations: list[SearchLocation] = field(default_factory=list)
    saved_files: list[SavedFiles] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    not_searched: list[str] = field(default_factory=list)


def find_scope(source: LogSource | None, request: ErasureRequest) -> ErasureScope:
    if source is None and (request.topics or not request.repository):
        raise UsageError("Topics can be searched only with --bootstrap-server or --from-log-dir.")
    scope = ErasureScope()
    _require_like_directory(request)
    request = _find_snapshots(scope, request, is_alone=source is None)
    _find_state(scope, request)
    if source:
        _find_topics(scope, source, request)
    if scope.application_dir:
        scope.state_locations = list(state_locations(scope.application_dir, scope.layout))
    if request.stores:
        _keep_chosen_stores(scope, request)
    if source and _is_about_application(request):
        scope.doubts += _missing_changelogs(scope, source, request)
    if source and not source.lists_everything:
        scope.doubts += _missing_partitions(scope, source, request)
    scope.not_searched += (
        _other_topics(scope, source) if source else ["Topics. To search them too, pass --bootstrap-server."]
    )
    scope.not_searched += _never_searched(scope, request)
    return scope


def _find_snapshots(scope: ErasureScope, request: ErasureRequest, *, is_alone: bool) -> ErasureRequest:
    """Returns the request with the snapshots' application id, if it names neither an application nor a topic."""
    if (repository := request.repository) is None:
        return request
    manifests = repository.read_manifests(repository.ids()).readable
    scope.saved_files = saved_files(repository, manifests)
    if not (manifests or scope.saved_files):
        if is_alone or not request.missing_ok:
            raise repository.no_snapshot()
        scope.not_searched.append(f"Snapshots: {repository.no_snapshot()}")
    if not (manifests and _is_about_application(request)):
        return request
    newest = Snapshot(repository, manifests[max(manifests)])
    return replace(request, application_id=newest.require_application(request.application_id))


def _is_about_application(request: ErasureRequest) -> bool:
    return bool(request.application_id or not request.topics)


def _require_like_directory(request: ErasureRequest) -> None:
    """With --missing-ok, an absent --like directory must not pass for there being nothing to search."""
    try:
        if request.clues.like:
            read_clues(request.application_id, request.clues, request.scratch_dir)
    except AbsentError as error:
        raise NotFoundError(error.message, error.hint) from error


def _find_state(scope: ErasureScope, request: ErasureRequest) -> None:
    try:
        if request.state_dir:
            scope.application_dir = find_application(request.state_dir, request.application_id).resolve()
    except AbsentError as error:
        if not request.missing_ok:
            raise
        scope.not_searched.append(f"Local state: {error}")


def _find_topics(scope: ErasureScope, source: LogSource, request: ErasureRequest) -> None:
    application_dir, existing = scope.application_dir, source.topics()
    choice = TopicChoice(
        application_id=request.application_id or (application_dir.name if application_dir else None),
        clues=request.clues,
        state_dir=application_dir.parent if application_dir else None,
        scratch_dir=request.scratch_dir,
    )
    require_not_hidden(source, request.topics, existing)
    absent = [name for name in request.topics if request.missing_ok and name not in existing]
    scope.not_searched += [f"Topic {name}, which does not exist." for name in absent]
    named = [name for name in request.topics if name not in absent]
    choices = [replace(choice, topics=named)] if named else []
    choices += [choice] if _is_about_application(request) else []
    for each in choices:
        try:
            chosen = choose_topics(source, each)
        except AbsentError as error:
            # After a reset the topics are gone, and the backups are not.
            if each.topics or not (application_dir or named or scope.saved_files):
                raise
            scope.not_searched.append(f"The application's topics: {error}")
            scope.doubts += [] if request.missing_ok else [Doubt(UndecidedError(error.message, _IF_DELETED))]
        else:
            scope.layout = chosen.layout
            scope.topics += [topic for topic in chosen.topics if topic not in scope.topics]
            _add_uncertain_topics(scope, chosen, existing, request)
    if not (scope.topics or application_dir or scope.saved_files):
        raise AbsentError(f"There is no topic {absent[0]} in {source.name}.")


def _add_uncertain_topics(
    scope: ErasureScope, chosen: ChosenTopics, counts: Mapping[str, int], request: ErasureRequest
) -> None:
    """Adds disputed topics, and a doubt if some may be hidden. With --store, only the stores' changelogs matter."""
    if request.stores:
        return
    # The stores of a topology or a layout file are all that there are, and their changelogs have been chosen.
    is_settled = request.clues.topology or request.clues.layout
    scope.disputed += [
        ChosenTopic(name, tuple(TopicPartition(name, number) for number in range(counts[name])), None)
        for name in sorted(chosen.disputed.keys() & counts.keys())
        if name not in request.topics and not is_settled
    ]
    if chosen.may_be_hidden:
        message = "The login may not describe every topic that is named after the application, so some may be hidden."
        hint = (
            "Grant the login Describe on the topics that have the application id as a prefix. Or limit the check to "
            "some stores with --store, or to some topics with --topic and no application id."
        )
        scope.doubts.append(Doubt(DeniedError(message, hint)))


def _keep_chosen_stores(scope: ErasureScope, request: ErasureRequest) -> None:
    known = {topic.store.name for topic in scope.topics if topic.store}
    known |= {each.place.store for each in scope.state_locations if each.place.store}
    known |= {each.place.name for each in scope.saved_files}
    if unknown := sorted(set(request.stores) - known):
        raise NotFoundError(f"There is no store {unknown[0]} to search.", suggestion(unknown[0], known))
    scope.topics = [
        each
        for each in scope.topics
        if each.name in request.topics or (each.store and each.store.name in request.stores)
    ]
    left_out = {each.place.store or each.place.name for each in scope.state_locations} - set(request.stores)
    scope.state_locations = [each for each in scope.state_locations if each.place.store in request.stores]
    if left_out:
        scope.not_searched.append(f"Local state that --store leaves out: {listed(sorted(left_out))}.")
    if left_out := {each.place.name for each in scope.saved_files} - set(request.stores):
        scope.not_searched.append(f"What --store leaves out of the snapshots: {listed(sorted(left_out))}.")
    scope.saved_files = [each for each in scope.saved_files if each.place.name in request.stores]


def _missing_changelogs(scope: ErasureScope, source: LogSource, request: ErasureRequest) -> Iterator[Doubt]:
    stores = (
        [each for each in scope.layout.stores if each.name in (request.stores or [each.name])] if scope.layout else []
    )
    missing = sorted({topic for store in stores if (topic := store.changelog.known)} - set(source.topics()))
    if missing and not (source.lists_everything and request.missing_ok):
        hint = _IF_DELETED if source.lists_everything else _OTHER_BROKERS
        yield Doubt(UndecidedError(f"No partition of {listed(missing, 3)} is in {source.name}.", hint))


def _missing_partitions(scope: ErasureScope, source: LogSource, request: ErasureRequest) -> Iterator[Doubt]:
    """A log directory does not say how many partitions a topic has."""
    counts, uncounted = source.topics(), []
    for topic in scope.topics:
        count = max(counts[topic.name], (topic.store and topic.store.partitions.value) or 0)
        if missing := sorted(set(range(count)) - {each.partition for each in topic.partitions}):
            message = f"Partition {listed(missing)} of {topic.name} is not in {source.name}."
            yield Doubt(UndecidedError(message, _OTHER_BROKERS))
        elif not (topic.store and topic.store.partitions.settled):
            uncounted.append(topic.name)
    if (uncounted or not scope.topics) and not request.all_partitions:
        message = f"Other brokers may hold more partitions of {listed(uncounted, 3) or 'the application'}."
        yield Doubt(
            UndecidedError(
                message, f"{_OTHER_BROKERS} If {source.name} already has every partition, pass --all-partitions."
            )
        )


def _other_topics(scope: ErasureScope, source: LogSource) -> Iterator[str]:
    searched, inputs = {topic.name for topic in (*scope.topics, *scope.disputed)}, ""
    if scope.layout:
        own_id = scope.layout.application_id
        internal = {topic for topic in source.topics() if internal_name(topic, own_id)}
        if others := sorted(internal - searched):
            yield f"Other topics named after the application: {listed(others)}."
        if read := sorted({topic for topic, _ in source.commits(own_id)} - internal - searched):
            inputs = f", such as {listed(read)}"
        if unknown := [each.name for each in scope.layout.stores if not each.changelog.settled]:
            yield (
                f"Any input topic that serves as the changelog of store {listed(unknown)}. Pass --topology to include "
                "such topics."
            )
    yield f"Input and output topics that --topic does not name{inputs}."


def _never_searched(scope: ErasureScope, request: ErasureRequest) -> Iterator[str]:
    yield "Other replicas, mirrored clusters, and backups such as those made by `streamctl reset --backup-dir`."
    if request.repository:
        yield "Copies of the snapshots, and deleted files that the bucket's versioning or soft delete keeps."
    else:
        yield "Snapshots. To search those, pass --from-snapshot."
    if scope.application_dir:
        yield "Local state on other hosts, including standby tasks, and what running instances hold in memory."
    else:
        yield "Local state, on any host. To search the state on this host, pass --state-dir."
    yield (
        "Deleted data in files not yet compacted or removed: deleted rows in RocksDB's files, and records before a "
        "log's start offset."
    )
    yield (
        "Record headers."
        if request.in_values
        else "Values and headers that mention a key. To search values, pass --in-values."
    )
