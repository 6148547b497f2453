"""A query whose tables are loaded."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from streamctl.operations.sql.cells import rows_of, unique_names
from streamctl.operations.sql.engine import Engine, confine, explaining_errors, identifier, literal
from streamctl.operations.sql.saving import replacing
from streamctl.operations.sql.values import LoadedStore, Value
from streamctl.serdes.shapes import HUGE

_PARQUET = "format parquet, use_tmp_file false, row_group_size_bytes '16MB'"


class LoadedQuery:
    """The `SqlResult` that DuckDB computes."""

    def __init__(self, engine: Engine, scratch: Path, query: str, stores: Sequence[LoadedStore]) -> None:
        self._engine, self._scratch, self._query = engine, scratch, query
        self.stores = stores

    def read(self) -> tuple[list[str], Iterator[tuple[Value, ...]]]:
        relation = self._relation()
        return unique_names(relation.columns), rows_of(self._engine, self._query, relation.types)

    def save_parquet(self, path: Path) -> int:
        with replacing(path) as partial, explaining_errors():
            # To keep the stores' order where the query asks for none, DuckDB would hold rows back in memory.
            self._engine.execute("set preserve_insertion_order = false")
            relation = self._relation(partial)
            # A sum of integers has 128 bits, which DuckDB would write as a double.
            columns = [
                f"#{number}{f'::{HUGE}' * kind.id.endswith('hugeint')} as {identifier(name)}"
                for number, (name, kind) in enumerate(
                    zip(unique_names(relation.columns), relation.types, strict=True), 1
                )
            ]
            selection = f"select {', '.join(columns)} from query({literal(self._query)})"
            ((rows,),) = self._engine.execute(f"copy ({selection}) to {literal(partial)} ({_PARQUET})").fetchall()
        return int(rows)

    def _relation(self, *writable: Path) -> duckdb.DuckDBPyRelation:
        with explaining_errors():
            confine(self._engine, self._scratch, writable)
            return self._engine.sql(self._query)
