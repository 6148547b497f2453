"""Runs a query, or lists the tables. DuckDB is imported only once one of these is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from streamctl.errors import DamagedError, NotFoundError, UndecidedError, UnsupportedError, UsageError, how_to_install
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.operations.inspect.sources import Stores
from streamctl.operations.sql.values import SqlRequest, SqlResult, SqlTable, SqlTables
from streamctl.state.files import scratch_directory


def require_engine() -> None:
    if not (find_spec("duckdb") and find_spec("arro3") and find_spec("arro3.io")):
        raise UsageError(
            "streamctl sql needs the libraries duckdb and arro3, which are not installed.",
            how_to_install("sql"),
        )


@contextmanager
def run_sql(
    stores: Stores, query: str, request: SqlRequest | None = None, on_progress: OnProgress = ignore_progress
) -> Iterator[SqlResult]:
    """Reads the stores that the query names. The query itself runs as the result is read, within the context."""
    require_engine()
    from streamctl.operations.sql.engine import explaining_errors, open_engine
    from streamctl.operations.sql.result import LoadedQuery
    from streamctl.operations.sql.statement import needs_of
    from streamctl.operations.sql.tables import load_store

    request, loaded = request or SqlRequest(), []
    with (
        scratch_directory(request.scratch_dir) as made,
        open_engine(scratch := made.resolve(), request.jobs, request.memory) as engine,
    ):
        with explaining_errors():
            needs = needs_of(query, engine)
            for number, name in enumerate(needs.stores):
                (home := scratch / str(number)).mkdir()
                with stores.opened(name, on_progress) as view:
                    loaded.append(
                        load_store(engine, view, request.serdes_of(name), needs, home, request.jobs, request.memory)
                    )
        yield LoadedQuery(engine, scratch, query, loaded)


def list_tables(stores: Stores, request: SqlRequest | None = None) -> SqlTables:
    """The types are those of a sample of each store. A query takes them from all rows."""
    require_engine()
    from streamctl.operations.sql.engine import explaining_errors, identifier, open_engine
    from streamctl.operations.sql.tables import load_sample

    request, listing = request or SqlRequest(), SqlTables()
    with scratch_directory(request.scratch_dir) as scratch, open_engine(scratch, 1, request.memory) as engine:
        for name in stores.names():
            try:
                store_format, sample = stores.sample(name)
            except (DamagedError, NotFoundError, UndecidedError, UnsupportedError) as error:
                listing.warnings.append(f"Store {name} cannot be queried. {error.message} {error.hint}".strip())
                continue
            if not sample:
                listing.warnings.append(f"No row of store {name} was found, so the types of its columns may be wrong.")
            with explaining_errors():
                loaded = load_sample(engine, name, store_format, sample, request.serdes_of(name), scratch)
                described = engine.execute(f"describe {identifier(name)}").fetchall()
            listing.tables.append(SqlTable(loaded, {column: kind for column, kind, *_ in described}))
    return listing
