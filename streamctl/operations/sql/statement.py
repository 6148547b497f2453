"""Which stores, and which of their columns, a query needs. DuckDB's own parser tells."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streamctl.errors import UsageError
from streamctl.operations.sql.engine import Engine

_LONGEST = 250_000
_QUOTING = 'Put a store name that has a dash or a dot in double quotes, as in "order-counts".'


@dataclass(frozen=True)
class Needs:
    stores: list[str]
    words: frozenset[str]
    """Every name in the query, in lower case. Those of the columns that it names are among them."""
    has_whole_rows: bool
    """Whether it may use columns that it does not name, as with a star."""


def needs_of(query: str, engine: Engine) -> Needs:
    if len(query) > _LONGEST:
        raise UsageError(f"The query is longer than {_LONGEST:,} characters, which is the limit.")
    try:
        return _needs(_parsed(query, engine))
    except RecursionError as error:
        raise UsageError("The query is nested too deeply.") from error


def _needs(root: Any) -> Needs:
    nodes = list(_nodes(root))
    if any(node.get("show_type") == "SHOW_SPECIAL" for node in nodes):
        raise UsageError(
            "SHOW is not supported.", "To list the tables and their columns, run the command with no query."
        )
    stores = list(dict.fromkeys(_tables(root, frozenset())))
    if len({name.lower() for name in stores}) < len(stores):
        raise UsageError("The query has table names that differ only in case, which SQL cannot tell apart.")
    tables = {
        node[field].lower()
        for node in nodes
        for field in ("table_name", "alias")
        if node.get("type") == "BASE_TABLE" and field in node
    }
    words = frozenset(text.lower() for node in nodes for text in _texts(node))
    return Needs(stores, words, any(_uses_whole_rows(node, tables) for node in nodes))


def _parsed(query: str, engine: Engine) -> Any:
    if query != query.encode(errors="replace").decode():
        raise UsageError("The query is not valid UTF-8.")
    ((tree,),) = engine.execute(
        "select json_serialize_sql(?, skip_null := true, skip_empty := true)", [query]
    ).fetchall()
    parsed = json.loads(tree)
    if parsed.get("error_type") == "parser":
        raise UsageError(f"The query is not valid SQL: {parsed['error_message']}.", _QUOTING)
    if len(parsed.get("statements", ())) != 1:
        raise UsageError(
            "The query must be one SELECT statement.",
            "To write the result to a file, add --save. A PIVOT must list its values, with IN.",
        )
    return parsed["statements"][0]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in _children(tree):
        yield from _nodes(child)


def _children(tree: Any) -> list[Any]:
    return list(tree.values()) if isinstance(tree, dict) else tree if isinstance(tree, list) else []


def _texts(node: dict[str, Any]) -> Iterator[str]:
    for value in node.values():
        yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))


def _tables(tree: Any, defined: frozenset[str]) -> Iterator[str]:
    """`defined` are the names that WITH has given so far. Such a name hides a store, but not in its own definition."""
    if isinstance(tree, dict):
        for each in tree.get("cte_map", {}).get("map", ()):
            yield from _tables(each["value"], defined)
            defined |= {each["key"].lower()}
        if tree.get("type") == "RECURSIVE_CTE_NODE":
            defined |= {tree["cte_name"].lower()}
        if tree.get("type") == "BASE_TABLE":
            *schema, name = tree["qualified_name"]["path"]
            if schema:
                raise UsageError(f"There is no table {'.'.join(schema)}.{name}.", _QUOTING)
            yield from [] if name.lower() in defined else [name]
        tree = {field: child for field, child in tree.items() if field != "cte_map"}
    for child in _children(tree):
        yield from _tables(child, defined)


def _uses_whole_rows(node: dict[str, Any], tables: set[str]) -> bool:
    return (
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("type") == "PIVOT"
        or node.get("ref_type") == "NATURAL"
        or (node.get("type") == "BASE_TABLE" and "column_name_alias" in node)
        or (node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() in tables)
    )
