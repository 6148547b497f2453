"""Makes a store a table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from streamctl.fold.context import JobContext
from streamctl.formats.base import Detail, StoreFormat
from streamctl.log.directory import LogDirectories
from streamctl.model.progress import ignore_progress
from streamctl.model.query import Entry
from streamctl.operations.sql.decoders import for_columns
from streamctl.operations.sql.engine import Engine, identifier, literal, no_glob, sql_type
from streamctl.operations.sql.extract import Extracted, ExtractJob, column_names
from streamctl.operations.sql.statement import Needs
from streamctl.operations.sql.values import LoadedStore, Undecoded
from streamctl.serdes.guess import PARTS, StoreSerdes
from streamctl.serdes.shapes import TEXT, ListOf, Shape, merged_all
from streamctl.state.directory import size_of
from streamctl.stores.columns import EntryBlock
from streamctl.stores.query import StoreView, TaskStore
from streamctl.workers.pool import run_jobs
from streamctl.workers.resources import is_small_job

_ENGINE = 64 << 20
"""What DuckDB takes in the parent while the workers run."""
_HEADERS = ListOf({"key": TEXT, "value": TEXT})
_NOWHERE = TaskStore(None, None, ())


def load_store(
    engine: Engine, view: StoreView, serdes: StoreSerdes, needs: Needs, home: Path, jobs: int, memory: int
) -> LoadedStore:
    """The table's files are written into `home`."""
    columns = _needed(view.store_format, needs)
    sample = view.sample() if any(name.startswith((*PARTS, "headers")) for name in columns) else []
    if set(columns) & set(PARTS):
        serdes = for_columns(serdes, sample)
    row_size = 1 + sum(len(each.key) + len(each.value or b"") for each in sample) // max(len(sample), 1)
    work = [
        ExtractJob(replace(view, parts=[part]), serdes, columns, row_size, home / f"{number}.parquet")
        for number, part in enumerate(view.parts or [_NOWHERE])
    ]
    sizes = [sum(size_of(path) for _, path in part.databases) for part in view.parts]
    context = JobContext(LogDirectories(()), home, memory - _ENGINE)
    with closing(run_jobs(work, context, 1 if is_small_job(sizes) else jobs, ignore_progress)) as ended:
        extracted = [each for _, each in sorted(ended, key=lambda each: each[0])]
    return _create(engine, view, work, extracted, needs)


def load_sample(
    engine: Engine, name: str, store_format: StoreFormat, sample: Sequence[Entry], serdes: StoreSerdes, home: Path
) -> LoadedStore:
    """A table of the sample alone, which shows the types of the columns."""
    view, needs = StoreView(None, name, store_format, [_NOWHERE]), Needs([name], frozenset(), has_whole_rows=True)
    job = ExtractJob(view, for_columns(serdes, sample), column_names(store_format), 1, home / "sample.parquet")
    return _create(engine, view, [job], [job.write([EntryBlock(sample)])], needs)


def _needed(store_format: StoreFormat, needs: Needs) -> list[str]:
    words = needs.words | {part for part in PARTS if f"{part}_error" in needs.words}
    names = [name for name in column_names(store_format) if needs.has_whole_rows or name in words]
    return [*names, *(f"{part}_raw" for part in PARTS if f"{part}_raw" in words)]


def _create(
    engine: Engine, view: StoreView, work: Sequence[ExtractJob], extracted: Sequence[Extracted], needs: Needs
) -> LoadedStore:
    undecoded = {part: Undecoded() for part in extracted[0].undecoded}
    for each in extracted:
        for part, found in each.undecoded.items():
            undecoded[part].add(found.count, found.example)
    errors = [f"{part}_error" for part, found in undecoded.items() if found.count or f"{part}_error" in needs.words]
    columns = ", ".join([*_expressions(view.store_format, work, extracted), *errors]) or "partition"
    # Without `hive_partitioning`, a directory such as a=b in the path would become a column.
    paths = ", ".join(literal(no_glob(path)) for each in extracted for path in each.files)
    files = f"read_parquet([{paths}], hive_partitioning = false)"
    engine.execute(f"create or replace view {identifier(view.name)} as select {columns} from {files}")
    return LoadedStore(view, work[0].serdes, sum(each.rows for each in extracted), undecoded)


def _expressions(
    store_format: StoreFormat, work: Sequence[ExtractJob], extracted: Sequence[Extracted]
) -> Iterator[str]:
    of_files = (job.view.parts[0].task for job, each in zip(work, extracted, strict=True) for _ in each.files)
    tasks = ", ".join("null" if task is None else literal(task) for task in of_files)
    for name in work[0].columns:
        expression = column = identifier(name)
        if name == "task":
            expression = f"([{tasks}]::varchar[])[file_index::bigint + 1]"
        elif name == "headers":
            expression = _from_json(column, _HEADERS)
        elif name in extracted[0].documents:
            expression = _from_json(column, merged_all(each.shapes[name] for each in extracted))
        elif name == "timestamp" or store_format.details.get(name) is Detail.TIME:
            beyond = f"case when {column} > 0 then 'infinity' when {column} < 0 then '-infinity' end"
            expression = f"coalesce(try(epoch_ms({column})), ({beyond})::timestamp)"
        yield f"{expression} as {column}"


def _from_json(column: str, shape: Shape) -> str:
    """from_json gives null for what does not fit, but the shape was made to hold every row."""
    return f"from_json({column}, {literal(json.dumps(sql_type(shape)))})"
