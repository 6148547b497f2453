"""What a query is given and what it returns. None of this needs DuckDB to be installed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from streamctl.fold.context import DEFAULT_MEMORY
from streamctl.serdes.builtin import AUTO
from streamctl.serdes.guess import PARTS, StoreSerdes
from streamctl.stores.query import StoreView

Value: TypeAlias = str | int | float | bool | None


@dataclass
class Undecoded:
    """The keys or the values of a store that do not fit their format."""

    count: int = 0
    example: str = ""

    def add(self, count: int, example: str) -> None:
        self.count, self.example = self.count + count, self.example or example


@dataclass(frozen=True)
class LoadedStore:
    view: StoreView
    """Its databases may be gone by now."""
    serdes: StoreSerdes
    rows: int
    undecoded: dict[str, Undecoded]
    """For those of "key" and "value" that the query uses."""


def _recognized(_: str) -> StoreSerdes:
    return StoreSerdes(AUTO, AUTO, PARTS)


@dataclass(frozen=True, kw_only=True)
class SqlRequest:
    serdes_of: Callable[[str], StoreSerdes] = _recognized
    """The formats of each store, by its name."""
    scratch_dir: Path | None = None
    jobs: int = 1
    memory: int = DEFAULT_MEMORY


class SqlTable(NamedTuple):
    store: LoadedStore
    columns: dict[str, str]
    """Each with its type."""


@dataclass
class SqlTables:
    tables: list[SqlTable] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class SqlResult(Protocol):
    """A query whose tables are loaded. It can be read, or saved, once."""

    @property
    def stores(self) -> Sequence[LoadedStore]: ...

    def read(self) -> tuple[list[str], Iterator[tuple[Value, ...]]]:
        """The names of the columns, and the rows. Times are ISO 8601, bytes are hex, and nested values are JSON."""

    def save_parquet(self, path: Path) -> int:
        """Returns the number of rows."""
