"""DuckDB, confined to a scratch directory and a budget of memory."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

import duckdb

from streamctl.errors import NoSpaceError, StreamctlError, UsageError, hint_for, lack_of_space
from streamctl.serdes.shapes import TEXT, UNKNOWN, ListOf, MapOf, Shape

Engine: TypeAlias = duckdb.DuckDBPyConnection

_MIB = 1 << 20
_UNCOUNTED = 160 * _MIB
"""Python, the libraries, and what DuckDB uses beyond its own limit."""
_FOR_A_THREAD = 96 * _MIB
_LIST_TABLES = "To list the tables and their columns, run the command with no query."


@contextmanager
def open_engine(scratch: Path, jobs: int, memory: int) -> Iterator[Engine]:
    limit = (memory - _UNCOUNTED) * 9 // 10
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_persistent_secrets": False,
        "python_enable_replacements": False,
        "memory_limit": f"{limit}B",
        "threads": max(min(jobs, limit // _FOR_A_THREAD), 1),
        "temp_directory": str(scratch / "spill"),
    }
    with closing(duckdb.connect(config=settings)) as engine:
        engine.execute("set TimeZone = 'UTC'; set enable_progress_bar = false; set enable_external_file_cache = false")
        yield engine


def confine(engine: Engine, scratch: Path, writable: Sequence[Path] = ()) -> None:
    """From here on a query reaches no other file, and no network."""
    engine.execute(f"set allowed_directories = [{literal(scratch)}, {literal(no_glob(scratch))}]")
    engine.execute(f"set allowed_paths = [{', '.join(map(literal, writable))}]")
    engine.execute("set enable_external_access = false; set lock_configuration = true")


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        hint = "Raise --memory, or free some space in --scratch-dir."
        raise StreamctlError(f"The query ran out of memory: {_first_line(error)}", hint) from error
    except duckdb.PermissionException as error:
        raise UsageError("A query can read only the application's stores, and no file or URL.", _LIST_TABLES) from error
    except duckdb.IOException as error:
        failure = NoSpaceError if lack_of_space(error) else StreamctlError
        raise failure(f"The query failed: {_first_line(error)}", hint_for(str(error))) from error
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except duckdb.Error as error:
        is_about_names = isinstance(error, duckdb.BinderException | duckdb.CatalogException)
        raise UsageError(f"The query failed. {str(error).strip()}", _LIST_TABLES if is_about_names else "") from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def no_glob(path: Path) -> str:
    """DuckDB takes the name of a file to read for a pattern."""
    return glob.escape(str(path))


def sql_type(shape: Shape) -> str:
    if isinstance(shape, ListOf):
        return f"{sql_type(shape.item)}[]"
    if isinstance(shape, MapOf):
        return f"MAP(VARCHAR, {sql_type(shape.item)})"
    if isinstance(shape, dict):
        fields = ", ".join(f"{identifier(name)} {sql_type(each)}" for name, each in shape.items())
        return f"STRUCT({fields})" if shape else "JSON"
    return TEXT if shape == UNKNOWN else shape


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
