"""The rows of one key in all stores."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from streamctl.errors import NotFoundError, StreamctlError
from streamctl.formats.kinds import FORMATS
from streamctl.model.names import listed
from streamctl.model.units import counted
from streamctl.operations.inspect.everywhere import KeySearch, SearchedStore
from streamctl.operations.inspect.local import warnings_of
from streamctl.output.report import Report, Row, Table, as_text, offsets_by_partition
from streamctl.output.reports.inspect import CountRow, Decoding, entry_table
from streamctl.output.reports.store_notes import guess_notes, tail_notes

_DETAILS = {name: detail for each in FORMATS.values() for name, detail in each.details.items()}


def everywhere_report(
    search: KeySearch, decoding_of: Callable[[SearchedStore], Decoding], limit: int | None, *, count: bool
) -> Report:
    """Every kind's columns are there, so that scripts get the same ones whichever stores have the key."""
    holding = [(each, decoding_of(each)) for each in search.searched if each.found]
    if count:
        table = Table.of("counts", CountRow, [CountRow(each.view.name, len(each.found)) for each in search.searched])
    else:
        rows = islice((row for each in holding for row in _rows(*each)), limit)
        has_tasks = all(found.part.task for each, _ in holding for found in each.found)
        hidden = ("application_id", "kind", "partition" if has_tasks else "task")
        table = entry_table(("application_id", "store", "kind", "task", "partition"), _DETAILS, rows, hidden)
        table = replace(table, optional=(*table.optional, *_DETAILS))
    tails = {each.view.name: each.view.current_to for each in search.searched}
    facts: Row = {
        "searched": [each.view.name for each in search.searched],
        "not_searched": list(search.failed),
        "count": sum(len(each.found) for each in search.searched),
        "current_to": offsets_by_partition({where: at for each in tails.values() for where, at in each.items()}),
    }
    names = [each.view.name for each, _ in holding]
    closing = f"The key is in {len(names)} of {counted(len(search.searched), 'searched store')}"
    notes = [] if count else guess_notes({each.view.name: decoding for each, decoding in holding})
    return Report(
        "inspect-store",
        [table],
        facts,
        [f"{closing}: {listed(names, len(names))}." if names else f"{closing}."],
        [*search_warnings(search), *notes],
        _failure(search),
    )


def search_warnings(search: KeySearch) -> list[str]:
    return [
        *warnings_of([each.view for each in search.searched]),
        *tail_notes({each.view.name: each.view.current_to for each in search.searched}),
        *(f"Store {name} was not searched. {error.message}" for name, error in search.failed.items()),
    ]


def _failure(search: KeySearch) -> StreamctlError | None:
    """A store that the source does not have, such as one with no changelog, is only a warning."""
    for name, error in search.failed.items():
        if not isinstance(error, NotFoundError):
            return type(error)(
                f"The answer lacks store {name}. {error.message}",
                f"{error.hint} To search only some stores, name each with --store.".strip(),
            )
    return None


def _rows(searched: SearchedStore, decoding: Decoding) -> list[Row]:
    view = searched.view
    store = {"application_id": view.application_id, "store": view.name, "kind": view.store_format.kind}
    return [
        {**store, "task": as_text(part.task), "partition": part.partition, **decoding.cells(entry, view.store_format)}
        for part, _, entry in searched.found
    ]
