"""Picks the answer that the flags of inspect-store ask for."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from streamctl.cli.inspect_question import Question
from streamctl.errors import NotFoundError, RunningError, StreamctlError
from streamctl.model.names import listed, listed_tasks, suggestion
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Query
from streamctl.operations.inspect.everywhere import KeySearch, find_key
from streamctl.operations.inspect.local import list_stores, named_store
from streamctl.operations.inspect.lookup import keys_in_log, keys_in_store
from streamctl.operations.inspect.sources import LocalStores, Stores
from streamctl.operations.inspect.statistics import measure
from streamctl.output.report import Report
from streamctl.output.reports import inspect as reports
from streamctl.output.reports.everywhere import everywhere_report, search_warnings
from streamctl.output.reports.store_notes import view_warnings
from streamctl.output.streams import Output
from streamctl.output.text import inert
from streamctl.stores.query import SAMPLE_ENTRIES, StoreView

if TYPE_CHECKING:
    from streamctl.operations.inspect.logged import LoggedStores
    from streamctl.snapshots.repository import Snapshot

T = TypeVar("T")


def answer_locally(stores: LocalStores, question: Question, output: Output, *, count_rows: bool) -> None:
    """One store shows its rows; none or several are searched for the key, or listed."""
    if name := question.store or (None if question.stores else named_store(stores.state)):
        _show_store(stores, name, question, output)
    elif question.typed.key is not None:
        _show_everywhere(stores, question, output)
    else:
        question.require_no_query()
        if stores.tails and count_rows:
            with output.progress("Reading") as on_progress:
                with_tail = partial(stores.tails.added_to, on_progress=on_progress)
                listing = list_stores(stores.state, question.stores, with_tail=with_tail)
            if names := [] if question.stores else stores.names_in_memory():
                listing.warnings.append(
                    f"The list lacks the stores that are not on disk: {listed(names, len(names))}. "
                    "To see the rows of one, add --store NAME."
                )
        else:
            listing = list_stores(stores.state, question.stores, count_rows=count_rows)
        output.show(reports.listing_report(listing))


def answer_from_changelog(stores: "LoggedStores", question: Question, output: Output) -> None:
    if question.store is None:
        _show_everywhere(stores, question, output)
    elif question.query.history and question.typed.key is not None and not (question.stats or question.raw):
        _show_history(stores, question.store, question, output)
    else:
        _show_store(stores, question.store, question, output)


def answer_from_snapshot(snapshot: "Snapshot", stores: "LoggedStores", question: Question, output: Output) -> None:
    """One store shows its rows; none or several are searched for the key, or listed."""
    from streamctl.output.reports.snapshot import contents_report

    known = [store.name for store in snapshot.manifest.stores]
    if unknown := [name for name in question.stores if name not in known]:
        raise NotFoundError(f"There is no store {unknown[0]} in {snapshot}.", suggestion(unknown[0], known))
    if question.store:
        _show_store(stores, question.store, question, output)
    elif question.typed.key is not None:
        _show_everywhere(stores, question, output)
    else:
        question.require_no_query()
        output.show(contents_report(snapshot, question.stores))


def _show_history(stores: "LoggedStores", name: str, question: Question, output: Output) -> None:
    from streamctl.operations.inspect.changelog import key_history, logged_entries

    source, log = stores.source, stores.changelog(name)
    output.warn(log.warnings)
    sample = cache(lambda: list(islice(logged_entries(source, log), SAMPLE_ENTRIES)))
    every = partial(key_history, source, log, Query())
    queries = question.queries(name, partial(keys_in_log, entries=lambda: (each.entry for each in every())), sample)
    found = key_history(source, log, *queries)
    chosen = _chosen(reversed(list(found)) if question.query.reverse else found, question, name)
    output.show(
        _counted(chosen, name, log.warnings)
        if question.count
        else reports.history_report(log, chosen, question.shown_as(name, sample))
    )


def _show_store(stores: Stores, name: str, question: Question, output: Output) -> None:
    with ExitStack() as stack:
        with _progress(stores, output) as on_progress:
            view = stack.enter_context(stores.opened(name, on_progress))
        output.warn(view_warnings(view))  # Also when the key is not found, which they may explain.
        output.show(_report_on(view, question))


def _report_on(view: StoreView, question: Question) -> Report:
    sample = cache(view.sample)
    queries = question.queries(view.name, partial(_raw_keys if question.raw else keys_in_store, view=view), sample)
    entries = chain.from_iterable([view.entries(query) for query in queries if not (question.raw or question.stats)])
    raw_rows = chain.from_iterable([view.raw_rows(query) for query in queries if question.raw])
    if question.stats:
        return reports.statistics_report(view, measure(view, *queries), question.shown_as(view.name, sample))
    if question.count:
        rows = _chosen(raw_rows if question.raw else entries, question, view.name, view)
        return _counted(rows, view.name, view_warnings(view))
    if question.raw:
        return reports.raw_report(view, _chosen(raw_rows, question, view.name, view))
    chosen, is_whole = _chosen(entries, question, view.name, view), queries == [Query()] and question.limit is None
    return reports.entries_report(view, chosen, question.shown_as(view.name, sample), is_whole=is_whole)


def _raw_keys(text: str, decoding: reports.Decoding, view: StoreView) -> list[bytes]:
    """--raw prints a key with all that the store adds to it, and that too can be typed."""
    keys = keys_in_store(text, decoding, view)
    with suppress(ValueError):
        whole = bytes.fromhex(text.removeprefix("0x"))
        key = view.store_format.record_key(whole)
        rows = view.raw_rows(Query(key, history=view.store_format.has_versions))
        keys += [key] if any(row.key in (whole, view.store_format.indexed_key(whole)) for _, _, row in rows) else []
    return keys


def _show_everywhere(stores: Stores, question: Question, output: Output) -> None:
    question.require_no_query()
    with _progress(stores, output) as on_progress:
        search = find_key(stores, question.typed.key or "", question.decoding_of, question.stores, on_progress)
    report = everywhere_report(
        search,
        lambda each: question.shown_as(each.view.name, lambda: each.sample),
        question.limit,
        count=question.count,
    )
    if not (question.count or any(each.found for each in search.searched)):
        output.warn(search_warnings(search))
        raise report.failure or _nowhere(question, search)
    output.conclude(report)


def _progress(stores: Stores, output: Output) -> AbstractContextManager[OnProgress]:
    is_on_disk = isinstance(stores, LocalStores) and stores.tails is None
    return nullcontext(ignore_progress) if is_on_disk else output.progress("Reading")


def _counted(rows: Iterable[object], store: str, warnings: Sequence[str]) -> Report:
    return reports.count_report(sum(1 for _ in rows), store, warnings)


def _chosen(found: Iterable[T], question: Question, store: str, view: StoreView | None = None) -> Iterator[T]:
    rows = iter(found)
    if question.typed.key is not None and not question.count:
        first = list(islice(rows, 1))
        if not first:
            raise _key_not_found(question, f"Store {store} has", [view] if view else [])
        rows = chain(first, rows)
    return islice(rows, question.limit)


def _nowhere(question: Question, search: KeySearch) -> StreamctlError:
    views = [each.view for each in search.searched]
    if not views:
        return NotFoundError("There is no store to search.", "To search in-memory stores, add --from-changelog.")
    return _key_not_found(question, f"The stores {listed(view.name for view in views)} have", views)


def _key_not_found(question: Question, subject: str, views: Sequence[StoreView]) -> StreamctlError:
    key = inert(question.typed.key or "")
    wanted = f"key {key}" if question.is_only_a_key else f"key {key} that matches the other query flags"
    is_named = "key" not in question.decoding_of(question.store).unnamed
    hints = [] if is_named else ["If the keys are not text or numbers, give their format with --key-format."]
    if any(view.is_running and not view.current_to for view in views):
        advice = "The warning above says how to add what is in memory. Or add --from-changelog, or stop the instance."
        return RunningError(
            f"{subject} nothing on disk for {wanted}, but the running application may have the key in memory.",
            " ".join([advice, *hints]),
        )
    if tasks := sorted({part.task for view in views if view.is_local for part in view.parts if part.task}):
        hints.append(
            f"Only {listed_tasks(tasks)} of this instance could be searched. "
            f"To search all partitions{'' if question.store else ' and the in-memory stores'}, add --from-changelog."
        )
    return NotFoundError(f"{subject} nothing for {wanted}.", " ".join(hints))
