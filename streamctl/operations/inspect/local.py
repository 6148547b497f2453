"""Stores as they lie in a state directory."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamctl.application.layout_file import read_layout
from streamctl.errors import NotFoundError, StreamctlError, UndecidedError, UnsupportedError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed, listed_tasks, suggestion
from streamctl.model.query import Query
from streamctl.model.task import TaskId
from streamctl.model.topics import TopicPartition
from streamctl.model.units import show_time
from streamctl.state.directory import size_of
from streamctl.state.locate import TaskDir, locate
from streamctl.state.lock import lock_holder
from streamctl.stores import health
from streamctl.stores.local import LocalTask, possible_formats, possible_kinds
from streamctl.stores.query import StoreView, TaskStore
from streamctl.stores.reading import read_task

_ADD_A_CLUSTER = "To add those rows from the changelog, name the cluster with --bootstrap-server or --command-config."


@dataclass(frozen=True, kw_only=True)
class LocalState:
    """Which local state to read."""

    path: Path
    """A state directory, or one application, task or store in it."""
    application_id: str | None = None
    tasks: Collection[TaskId] = ()
    partitions: Collection[int] = ()
    layout: Path | None = None
    """Needed only where a store's rows do not tell its kind."""
    include_expired: bool = False
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class StoreSummary:
    application_id: str | None
    task: TaskId | None
    store: str
    kind: str | None
    size: int
    rows: int | None
    offsets: Mapping[TopicPartition, int]
    current_to: Mapping[TopicPartition, int] | None = None
    """If `rows` includes the changelog's tail, the last offset that it does."""


@dataclass
class StoreListing:
    stores: list[StoreSummary] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def named_store(state: LocalState) -> str | None:
    """The store, if the path is that of one."""
    return next((directory.only_store for directory in locate(state.path, state.application_id)), None)


def store_names(state: LocalState) -> list[str]:
    return sorted({store.name for each in _locate(state) for store in each.stores})


def running_application(state: LocalState) -> Path | None:
    """The application's directory, if the path is that of one whole application, and that is running."""
    directories = {each.application_dir for each in _locate(state)}
    directory = directories.pop() if len(directories) == 1 else None
    is_whole = directory and state.path.resolve() in (directory, directory.parent)
    return directory if directory and is_whole and lock_holder(directory) else None


def list_stores(
    state: LocalState,
    only: Collection[str] = (),
    *,
    count_rows: bool = True,
    with_tail: Callable[[StoreView], AbstractContextManager[StoreView]] = nullcontext,
) -> StoreListing:
    """`with_tail` brings the store of a running application up to date before its rows are counted."""
    directories, listing = _locate(state), StoreListing()
    for name in only:
        _holding(directories, name, state)
    for application_dir in dict.fromkeys(each.application_dir for each in directories):
        tasks = [
            read_task(each, state.scratch_dir, only or None)
            for each in directories
            if each.application_dir == application_dir
        ]
        holder = lock_holder(application_dir) if application_dir else None
        summaries: list[StoreSummary] = []
        for name in sorted({name for task in tasks for name in task.stores if not only or name in only}):
            holders = [task for task in tasks if name in task.stores]
            with with_tail(_view(name, holders, state, holder)) as view:
                listing.warnings += [each for each in view.warnings if each not in listing.warnings]
                summaries += _summaries(view, holders, count_rows)
        listing.stores += sorted(summaries, key=lambda each: each.task or TaskId(0, 0))
    return listing


def open_store(state: LocalState, name: str) -> StoreView:
    holding = _holding(_locate(state), name, state)
    applications = sorted({each.application_dir.name for each in holding if each.application_dir})
    if len(applications) > 1:
        raise UsageError(f"Applications {listed(applications)} each have a store {name}.", "Pass --application-id.")
    tasks, application_dir = (
        [read_task(each, state.scratch_dir, {name}) for each in holding],
        holding[0].application_dir,
    )
    view = _view(name, tasks, state, lock_holder(application_dir) if application_dir else None)
    return replace(view, warnings=[*view.warnings, *_expiry_warning([view])])


def warnings_of(views: Sequence[StoreView]) -> list[str]:
    """Those of several stores, each told once."""
    others = [each for view in views for each in view.warnings if each not in _expiry_warning([view])]
    return [*dict.fromkeys(others), *_expiry_warning([view for view in views if view.is_local])]


def _expiry_warning(views: Sequence[StoreView]) -> list[str]:
    horizon = max((part.horizon for view in views for part in view.parts), default=0)
    hidden = f"Rows that have expired by stream time are hidden. All of them are from before {show_time(horizon)}."
    return [f"{hidden} To see them, add --include-expired."] if horizon else []


def unflushed_warning(application_dir: Path, holder: str | None, advice: str = _ADD_A_CLUSTER) -> str:
    return (
        f"Application {application_dir.name} is running ({holder}). "
        f"Rows that it has not flushed to disk yet are missing from this answer, and that can be all rows. {advice}"
    )


def _holding(directories: list[TaskDir], name: str, state: LocalState) -> list[TaskDir]:
    holding = [each for each in directories if name in {store.name for store in each.stores}]
    if not holding:
        known = {store.name for each in directories for store in each.stores}
        raise NotFoundError(
            f"There is no store {name} in {state.path}.",
            f"{suggestion(name, known)} To read an in-memory store, add --from-changelog.",
        )
    return holding


def _locate(state: LocalState) -> list[TaskDir]:
    directories = locate(state.path, state.application_id)
    present = [each.task for each in directories if each.task]
    if lacking := [task for task in state.tasks if task not in present]:
        raise NotFoundError(
            f"There is no task {lacking[0]} in {state.path}.", suggestion(str(lacking[0]), map(str, present))
        )
    if absent := set(state.partitions) - {task.partition for task in present}:
        raise NotFoundError(f"There is no task of partition {min(absent)} in {state.path}.")
    return [
        each
        for each in directories
        if (not state.tasks or each.task in state.tasks)
        and (not state.partitions or (each.task and each.task.partition in state.partitions))
    ]


def _view(name: str, tasks: Sequence[LocalTask], state: LocalState, holder: str | None) -> StoreView:
    """`holder` is whoever has the application's lock."""
    for task in tasks:
        if damage := task.stores[name].damage:
            raise damage
    store_format, application_dir = _format_of(name, tasks, state), tasks[0].directory.application_dir
    parts = [
        TaskStore(
            task.directory.task,
            task.id.partition if task.directory.task and not task.id.is_global else None,
            task.stores[name].directory.databases,
            0
            if state.include_expired or isinstance(store_format, StreamctlError)
            else _oldest_visible(name, task, store_format),
        )
        for task in tasks
    ]
    application_id = application_dir.name if application_dir else None
    return StoreView(
        application_id,
        name,
        store_format,
        parts,
        _warnings(name, tasks, holder),
        state.scratch_dir,
        is_running=bool(holder),
        is_local=True,
        application_dir=application_dir,
        holder=holder,
    )


def _format_of(name: str, tasks: Sequence[LocalTask], state: LocalState) -> StoreFormat | StreamctlError:
    """The store's format, or the error to raise if rows must be decoded."""
    declared = read_layout(state.layout).stores.get(name) if state.layout else None
    stated = declared.kind if declared and declared.kind in FORMATS and not FORMATS[declared.kind].in_memory else None
    copies = [task.stores[name] for task in tasks]
    formats = possible_formats(copies, stated, trust_stated=True)
    if not formats:
        return UnsupportedError(
            f"Store {name} is a custom store, so streamctl cannot decode its rows.",
            "If the store uses RocksDB, add --raw to see its bytes.",
        )
    if stated and not all(copy.families <= formats[0].families for copy in copies):
        return UndecidedError(
            f"The layout says that store {name} is of kind {stated}, but on disk it is {possible_kinds(copies)[0]}.",
            "Correct the store's kind in the --layout file.",
        )
    if len(formats) > 1 and any(copy.samples for copy in copies):
        return UndecidedError(
            f"The rows of store {name} fit several kinds: {listed([each.kind for each in formats])}.",
            "Give the store's kind in a --layout file, or add --raw to see the stored bytes.",
        )
    return formats[0]


def _oldest_visible(name: str, task: LocalTask, store_format: StoreFormat) -> int:
    """Streams saves neither retention nor stream time, so these are known only of what streamctl restored."""
    note = task.stores[name].current_note
    if note is None or note.retention is None or note.stream_time is None:
        return 0
    return store_format.oldest_visible(note.retention, note.stream_time)


def _warnings(name: str, tasks: Sequence[LocalTask], holder: str | None) -> list[str]:
    application_dir = tasks[0].directory.application_dir
    if application_dir and holder:
        return [unflushed_warning(application_dir, holder)]
    warnings = [str(damage) for task in tasks for damage in (task.checkpoint_damage, task.notes_damage) if damage]
    if len({task.id.subtopology for task in tasks if task.directory.task}) > 1:
        warnings.append(
            f"Store {name} lies in several sub-topologies, as after a change of topology. "
            "To read only one of them, name its tasks with --task."
        )
    if unclean := [task.id for task in tasks if task.directory.task and health.was_left_unclean(task.stores[name])]:
        warnings.append(
            f"Store {name} was not closed cleanly in {listed_tasks(unclean)}. "
            "Rows that the application had not flushed to disk are missing from this answer."
        )
    if unlisted := [path for task in tasks for path in task.stores[name].unlisted_files]:
        warnings.append(
            f"{unlisted[0]} is not listed in its database's MANIFEST, as after a crash or damage. Rows may be missing."
        )
    return warnings


def _summaries(view: StoreView, tasks: Sequence[LocalTask], count_rows: bool) -> Iterator[StoreSummary]:
    kinds = possible_kinds(task.stores[view.name] for task in tasks)
    is_readable = not isinstance(view.format_or_reason, StreamctlError)
    kind = kinds[0] if len(kinds) == 1 else None
    if is_readable and any(task.stores[view.name].samples for task in tasks):
        kind = view.store_format.kind
    for task, part in zip(tasks, view.parts, strict=True):
        store, alone = task.stores[view.name], replace(view, parts=[part])
        yield StoreSummary(
            view.application_id,
            task.directory.task,
            view.name,
            kind,
            size_of(store.directory.path),
            alone.count(Query()) if count_rows and is_readable else None,
            store.applied_offsets(store.logged_to or ""),
            part.current_to,
        )
