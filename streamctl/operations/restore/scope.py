"""Which stores a restore builds, in which tasks, and which it leaves to Streams."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streamctl.application.questions import (
    Question,
    assume_defaults,
    is_in_memory,
    is_on_disk,
    open_questions,
    undecided,
)
from streamctl.errors import NotFoundError, UnsupportedError
from streamctl.formats.kinds import CUSTOM
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.model.names import listed, suggestion
from streamctl.model.task import GLOBAL_TASK, TaskId
from streamctl.operations.restore.values import RestoreRequest, ShardAssignment, SkippedStore
from streamctl.stores.end_offsets import ChangelogRange, EndOffsets
from streamctl.stores.health import first_old_store
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.resumption import RestoreTarget
from streamctl.stores.snapshot_check import has_saved_records


@dataclass
class RestoreScope:
    stores: list[StoreLayout] = field(default_factory=list)
    """Those to restore."""
    targets: dict[TaskId, list[RestoreTarget]] = field(default_factory=dict)
    layouts: list[StoreLayout] = field(default_factory=list)
    """All of the application's stores, with any defaults assumed."""
    left: list[SkippedStore] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    skipped: set[TaskId] = field(default_factory=set)
    """Tasks that are left to Streams whole, because of an open question."""
    warnings: list[str] = field(default_factory=list)

    def unbuilt(self, task: TaskId) -> tuple[str, ...]:
        built = {target.layout.name for target in self.targets[task]}
        own = [store for store in self.layouts if store.subtopology.known == task.subtopology and store.changelog.known]
        return tuple(
            each.name for each in own if each.kind.settled and not is_in_memory(each) and each.name not in built
        )


def find_scope(
    layout: Layout, ends: EndOffsets, request: RestoreRequest, assignment: ShardAssignment | None = None
) -> RestoreScope:
    tasks = _all_tasks(layout)
    _check_filters(layout, tasks, request)
    wanted = [task for task in tasks if request.wants_task(task) and (assignment is None or assignment.includes(task))]
    scope = RestoreScope()
    for store in layout.stores:
        own = [task for task in wanted if task.subtopology == store.subtopology.known]
        is_wanted = request.wants_store(store.name) and (own or store.subtopology.known not in _subtopologies(tasks))
        scope.layouts.append(_add_or_skip(store, own, ends, request, scope) if is_wanted else store)
    if scope.questions and not request.skip_unknown:
        raise undecided(scope.questions)
    if uncounted := [each.name for each in scope.stores if not each.partitions.settled]:
        scope.warnings.append(
            f"The number of partitions is not known for these stores: {listed(uncounted, 3)}. "
            "Any partitions above the highest one found are not restored. Give `partitions` in a --layout file."
        )
    if scope.skipped:
        scope.warnings.append(
            f"Because of --skip-unknown, these tasks are left for Streams to restore: {listed(sorted(scope.skipped))}."
        )
    return scope


def _add_or_skip(
    store: StoreLayout, tasks: list[TaskId], ends: EndOffsets, request: RestoreRequest, scope: RestoreScope
) -> StoreLayout:
    is_logged = store.changelog.value and (store.changelog.settled or request.assume_defaults)
    changelog = None
    if is_logged and is_on_disk(store) and store.subtopology.settled:
        every = range(store.partitions.value or 0)
        changelog = ends.range_of(store, every if store.is_global else [task.partition for task in tasks])
    has_records = changelog is None or changelog.has_records or has_saved_records(request.snapshot, store.name)
    if request.assume_defaults:
        store, assumptions = assume_defaults(store, has_records=has_records)
        scope.warnings += assumptions
    if questions := open_questions(store, has_records=has_records):
        scope.questions += questions
        scope.skipped.update(tasks)
        scope.left.append(SkippedStore(store.name, store.kind.known, f"open: {questions[0].text}"))
    elif reason := _why_skipped(store):
        scope.left.append(SkippedStore(store.name, store.kind.known, reason))
    elif changelog:
        _add(store, tasks, changelog, scope)
    return store


def _add(store: StoreLayout, tasks: list[TaskId], changelog: ChangelogRange, scope: RestoreScope) -> None:
    for task in tasks:
        bounds = {
            each: at for each, at in changelog.bounds.items() if task.is_global or each.partition == task.partition
        }
        if (partition := next(iter(bounds))) not in changelog.stops:
            text = f"how far has the application read its source {partition}? Its group has no committed offset there."
            scope.questions.append(Question(store.name, "commit", text))
            scope.skipped.add(task)
        scope.targets.setdefault(task, []).append(RestoreTarget(task, store, bounds, changelog.stops))
    scope.stores.append(store)
    scope.warnings += changelog.warnings


def _why_skipped(store: StoreLayout) -> str | None:
    if is_in_memory(store):
        return "it is kept in memory, so Streams replays it at every start"
    if store.changelog.known == UNLOGGED:
        return "it has no changelog"
    if store.kind.known == CUSTOM:
        return "it is a custom store"
    return "it is a global store that the application's own processor fills" if store.verbatim.known is False else None


def _all_tasks(layout: Layout) -> list[TaskId]:
    tasks: set[TaskId] = set()
    for store in layout.stores:
        if store.is_global:
            tasks.add(GLOBAL_TASK)
        elif (subtopology := store.subtopology.known) is not None:
            tasks.update(TaskId(subtopology, number) for number in range(store.partitions.value or 0))
    return sorted(tasks)


def _subtopologies(tasks: list[TaskId]) -> set[int]:
    return {task.subtopology for task in tasks}


def _check_filters(layout: Layout, tasks: list[TaskId], request: RestoreRequest) -> None:
    if not tasks:
        return  # Then no store's sub-topology is known, which is the better thing to report.
    filters: dict[str, tuple[Iterable[object], Iterable[object]]] = {
        "store": (request.stores, [store.name for store in layout.stores]),
        "task": (request.tasks, tasks),
        "partition": (request.partitions, [task.partition for task in tasks]),
    }
    for noun, (wanted, known) in filters.items():
        names = list(map(str, known))
        if lacking := [name for name in map(str, wanted) if name not in names]:
            raise NotFoundError(
                f"Application {layout.application_id} has no {noun} {lacking[0]} to restore.",
                suggestion(lacking[0], names),
            )


def require_openable(copies: Sequence[LocalTask], layout: Layout, request: RestoreRequest) -> None:
    """Refuses to write stores that the application could not open. `copies` are of --state-dir and --like."""
    if request.kafka_version is None and (store := first_old_store(copies)):
        raise UnsupportedError(
            f"{store} was last opened by a Kafka Streams older than 3.0, which cannot open the stores that "
            "`streamctl restore` writes. Nothing was changed.",
            "If the application is being upgraded, name the version that will open the state, "
            "such as `--kafka-version 3.9`.",
        )
    for each in layout.stores:
        if request.wants_store(each.name) and each.kind.known != CUSTOM and each.changelog.known != UNLOGGED:
            _check_store(each, [task.stores[each.name] for task in copies if each.name in task.stores], request)


def _check_store(store: StoreLayout, copies: Sequence[LocalStore], request: RestoreRequest) -> None:
    needs_a_copy = not (store.kind.settled or request.assume_defaults or request.skip_unknown)
    for copy in copies:
        if copy.custom_part:
            raise UnsupportedError(
                f"The application opens {copy.directory.path} with {copy.custom_part}, "
                f"and so could not open a store {store.name} that streamctl has written.",
                f'Give store {store.name} `kind = "custom"` in the --layout file, which leaves the store to Streams.',
            )
        if needs_a_copy and isinstance(copy.damage, UnsupportedError):
            raise UnsupportedError(copy.damage.message, f"Give the kind of store {store.name} in a --layout file.")
