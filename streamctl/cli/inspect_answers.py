"""Picks the answer that the flags of inspect-store ask for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from heapq import merge
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from streamctl.cli.common import Resources
from streamctl.errors import NotFoundError, RunningError, StreamctlError, UsageError
from streamctl.model.names import listed_tasks, suggestion
from streamctl.model.query import Entry, Query
from streamctl.model.topics import LogSource
from streamctl.operations.inspect.local import LocalState, list_stores, named_store, open_store
from streamctl.operations.inspect.lookup import entries_of_each_schema, stored_keys
from streamctl.operations.inspect.statistics import measure
from streamctl.output.report import Report
from streamctl.output.reports import inspect as reports
from streamctl.output.streams import Output
from streamctl.output.text import for_people, inert
from streamctl.serdes.framed import SchemaSerde
from streamctl.stores.query import StoreView

if TYPE_CHECKING:
    from streamctl.operations.inspect.changelog import ChangelogRequest
    from streamctl.snapshots.repository import Snapshot

T = TypeVar("T")


@dataclass(frozen=True)
class InspectOptions:
    """What the flags ask for."""

    stores: Sequence[str]
    query: Query
    decoding: reports.Decoding
    limit: int | None
    typed_key: str | None
    """A key that has a schema. Its bytes depend on the store, so `query.key` only holds its place."""
    count: bool = field(kw_only=True)
    stats: bool = field(kw_only=True)
    raw: bool = field(kw_only=True)

    def __post_init__(self) -> None:
        query = self.query
        if self.stats and (self.count or self.raw or self.limit is not None):
            raise UsageError("--stats cannot be combined with --count, --raw or --limit.")
        if query.as_of is not None and (query.history or query.limits_time):
            raise UsageError("--as-of cannot be combined with --history, --from-time or --to-time.")
        if query.from_time > query.to_time or (query.to_key is not None and query.from_key > query.to_key):
            raise UsageError(
                "The range ends before it starts.",
                "Put the lower end in --from-key or --from-time; keys compare as bytes. To list the rows "
                "from last to first, add --reverse.",
            )

    @property
    def store(self) -> str | None:
        return self.stores[0] if len(self.stores) == 1 else None

    def require_no_query(self) -> None:
        """For a list of stores."""
        if self.query != Query() or self.limit is not None or self.count or self.stats or self.raw:
            raise UsageError(
                "A query needs one --store.", "Add `--store NAME`. To list the stores, leave out the query flags."
            )

    def queries(self, stored: Callable[[SchemaSerde], Iterable[Entry]]) -> list[Query]:
        """One query for each form that the key may have."""
        serde = self.decoding.key
        if self.typed_key is None or not isinstance(serde, SchemaSerde):
            return [self.query]
        keys = stored_keys(self.typed_key, serde, stored(serde))
        return [replace(self.query, key=key) for key in (reversed(keys) if self.query.reverse else keys)]


def answer_locally(state: LocalState, options: InspectOptions, output: Output, *, count_rows: bool) -> None:
    """One store shows its rows; none or several are listed."""
    if name := options.store or (None if options.stores else named_store(state)):
        _show_view(open_store(state, name), options, output)
    else:
        options.require_no_query()
        output.show(reports.listing_report(list_stores(state, options.stores, count_rows=count_rows)))


def answer_from_changelog(
    source: LogSource, request: "ChangelogRequest", options: InspectOptions, resources: Resources, output: Output
) -> None:
    from streamctl.operations.inspect.changelog import find_changelog, key_history

    if options.query.history and options.query.key is not None and not (options.stats or options.raw):
        log = find_changelog(source, request)
        output.warn(log.warnings)
        queries = options.queries(lambda _: (each.entry for each in key_history(source, log, Query())))
        found = merge(*(key_history(source, log, query) for query in queries), key=lambda each: each[:2])
        chosen = _chosen(reversed(list(found)) if options.query.reverse else found, options, request.store)
        output.show(
            _counted(chosen, request.store, log.warnings)
            if options.count
            else reports.history_report(log, chosen, options.decoding)
        )
    else:
        _show_replayed(source, request, options, resources, output)


def answer_from_snapshot(
    snapshot: "Snapshot", request: "ChangelogRequest", options: InspectOptions, resources: Resources, output: Output
) -> None:
    """One store shows its rows; none or several are listed."""
    from streamctl.output.reports.snapshot import contents_report
    from streamctl.snapshots.source import SnapshotLog

    snapshot.require_application(request.application_id)
    known = [store.name for store in snapshot.manifest.stores]
    if unknown := [name for name in options.stores if name not in known]:
        raise NotFoundError(f"There is no store {unknown[0]} in {snapshot}.", suggestion(unknown[0], known))
    if options.store:
        _show_replayed(SnapshotLog(snapshot), request, options, resources, output)
    else:
        options.require_no_query()
        output.show(contents_report(snapshot, options.stores))


def _show_replayed(
    source: LogSource, request: "ChangelogRequest", options: InspectOptions, resources: Resources, output: Output
) -> None:
    from streamctl.operations.inspect.changelog import replay_store

    with ExitStack() as stack:
        with output.progress("Reading") as on_progress:
            view = stack.enter_context(replay_store(source, request, **resources, on_progress=on_progress))
        _show_view(view, options, output)


def _show_view(view: StoreView, options: InspectOptions, output: Output) -> None:
    output.warn(view.warnings)  # Also when the key is not found, which they may explain.
    queries = options.queries(lambda serde: entries_of_each_schema(view, serde))
    entries = chain.from_iterable([view.entries(query) for query in queries if not (options.raw or options.stats)])
    raw_rows = chain.from_iterable([view.raw_rows(query) for query in queries if options.raw])
    if options.stats:
        report = reports.statistics_report(view, measure(view, *queries), options.decoding)
    elif options.count:
        rows = raw_rows if options.raw else entries
        report = _counted(_chosen(rows, options, view.name, view), view.name, view.warnings)
    elif options.raw:
        report = reports.raw_report(view, _chosen(raw_rows, options, view.name, view))
    else:
        report = reports.entries_report(view, _chosen(entries, options, view.name, view), options.decoding)
    output.show(report)


def _counted(rows: Iterable[object], store: str, warnings: Sequence[str]) -> Report:
    return reports.count_report(sum(1 for _ in rows), store, warnings)


def _chosen(found: Iterable[T], options: InspectOptions, store: str, view: StoreView | None = None) -> Iterator[T]:
    rows = iter(found)
    if options.query.key is not None and not options.count:
        first = list(islice(rows, 1))
        if not first:
            raise _key_not_found(options, store, view)
        rows = chain(first, rows)
    return islice(rows, options.limit)


def _key_not_found(options: InspectOptions, store: str, view: StoreView | None) -> StreamctlError:
    query, typed = options.query, options.typed_key
    key = for_people(options.decoding.key.show(query.key or b"")) if typed is None else inert(typed)
    wanted = f"key {key}" if query == Query(query.key) else f"key {key} that matches the other query flags"
    hints = (
        ["If the keys are not text, give their format with --key-format."]
        if options.decoding.key.name == "auto"
        else []
    )
    if view and view.is_running:
        return RunningError(
            f"Store {store} has nothing on disk for {wanted}, but the running application may have the key in memory.",
            " ".join(["Add --from-changelog to read the changelog, or stop the instance first.", *hints]),
        )
    if view and view.is_local and (tasks := [part.task for part in view.parts if part.task]):
        hints.append(
            f"Only {listed_tasks(tasks)} of this instance could be searched. "
            "To search all partitions, add --from-changelog."
        )
    return NotFoundError(f"Store {store} has nothing for {wanted}.", " ".join(hints))
