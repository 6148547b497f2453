"""streamctl sql"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import SELECTION, SHOWING, flag
from streamctl.cli.store_sources import DiskOnly, SourceFlags
from streamctl.errors import NotFoundError, UsageError
from streamctl.model.names import suggestion
from streamctl.output.report import Format
from streamctl.output.streams import Output
from streamctl.serdes.choice import split_format
from streamctl.settings.properties import Properties

if TYPE_CHECKING:
    from streamctl.operations.inspect.sources import Stores
    from streamctl.operations.sql.values import SqlRequest

EXAMPLES = {
    "List the tables and their columns": "streamctl sql --state-dir /data",
    "Find the ten largest counts": "streamctl sql 'from counts order by value desc limit 10' --state-dir /data",
    "Export a store from a snapshot": (
        """streamctl sql 'select * from "hourly-sales"' --from-snapshot s3://state/shop --save sales.parquet"""
    ),
}


def sql(
    context: typer.Context,
    query: Annotated[
        str | None, typer.Argument(help="One SELECT statement, in DuckDB's SQL.", show_default=False)
    ] = None,
    state_dir: Annotated[Path | None, shared.state_dir_flag("Read the stores in this state.dir.")] = None,
    application_id: shared.ApplicationId = None,
    task: shared.Tasks = None,
    partition: shared.Partitions = None,
    from_changelog: Annotated[
        bool, flag("--from-changelog", panel=SELECTION, text="Read the stores from their changelogs, not from disk.")
    ] = False,
    from_snapshot: Annotated[
        str | None,
        shared.from_snapshot_flag("Read the stores from a snapshot in this directory or bucket. No broker is needed."),
    ] = None,
    snapshot: shared.SnapshotId = None,
    disk_only: DiskOnly = False,
    until_offset: shared.UntilOffset = None,
    until_time: shared.UntilTime = None,
    include_expired: Annotated[
        bool, flag("--include-expired", panel=SELECTION, text="Also read rows that are past their retention.")
    ] = False,
    key_format: Annotated[
        list[str] | None,
        flag(
            "--key-format",
            panel=SHOWING,
            metavar="[STORE=]FORMAT",
            text="The format of one store's keys, or of all stores' keys: any that inspect-store takes. Repeatable.",
        ),
    ] = None,
    value_format: Annotated[
        list[str] | None,
        flag(
            "--value-format",
            panel=SHOWING,
            metavar="[STORE=]FORMAT",
            text="The format of one store's values, as in counts=long, or of all stores' values. Default: as in the "
            "layout file, or else recognized from the store's rows. Repeatable.",
        ),
    ] = None,
    schema_registry: shared.SchemaRegistry = None,
    save: Annotated[
        Path | None,
        flag("--save", panel=SHOWING, metavar="FILE", text="Write the result to FILE.parquet, FILE.csv or FILE.jsonl."),
    ] = None,
    overwrite: Annotated[bool, flag("--overwrite", panel=SHOWING, text="Let --save replace an existing file.")] = False,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    max_rate: shared.MaxRate = None,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    assume_defaults: shared.AssumeDefaults = False,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Query an application's stores in SQL, with each store as a table.

    With no query, list the tables and their columns. Put a store name that has a dash or a dot in double quotes.
    Nothing is changed.
    """
    from streamctl.operations.sql.run import require_engine
    from streamctl.operations.sql.saving import check_target
    from streamctl.operations.sql.values import SqlRequest

    output = common.output_of(context, output_format, debug)
    require_engine()
    if save:
        check_target(save, overwrite=overwrite)
        common.required(query, "a query for --save")
    properties = Properties.load(command_config, command_property or (), application_id)
    source = SourceFlags(
        output=output,
        properties=properties,
        application_id=application_id,
        directory=state_dir,
        from_changelog=from_changelog,
        from_log_dir=from_log_dir,
        from_snapshot=from_snapshot,
        snapshot_id=snapshot,
        disk_only=disk_only,
        tasks=task,
        partitions=partition,
        until_offset=until_offset,
        until_time=until_time,
        include_expired=include_expired,
        servers=bootstrap_server,
        timeout=timeout,
        max_rate=max_rate,
        like=like,
        topology=topology,
        layout=layout,
        assume_defaults=assume_defaults,
        jobs=jobs,
        memory=memory,
        scratch_dir=scratch_dir,
    )
    keys, values = _by_store(key_format), _by_store(value_format)
    formats = Formats(
        serdes_of(properties, schema_registry, timeout),
        layout,
        keys.pop(None, None),
        values.pop(None, None),
        application_id=source.chosen_id,
        state=source.state_dir,
        snapshot=source.snapshot,
    )
    request = SqlRequest(
        serdes_of=lambda store: formats.decoding(store, keys.get(store), values.get(store)),
        scratch_dir=scratch_dir,
        **source.resources,
    )
    with source.local_stores() if source.is_local else source.logged_stores() as stores:
        _require_stores([name for name in (*keys, *values) if name], stores)
        _answer(stores, query, request, save, output)


def _answer(stores: "Stores", query: str | None, request: "SqlRequest", save: Path | None, output: Output) -> None:
    from streamctl.operations.sql.run import list_tables, run_sql
    from streamctl.output.reports import sql as reports

    if query is None:
        output.show(reports.tables_report(list_tables(stores, request)))
        return
    with ExitStack() as stack:
        with output.progress("Reading") as on_progress:
            result = stack.enter_context(run_sql(stores, query, request, on_progress))
        output.warn(reports.result_warnings(result))
        output.show(reports.saved_report(result, save) if save else reports.result_report(result))


def _by_store(flags: Sequence[str] | None) -> dict[str | None, str]:
    """None stands for all stores. A schema file's path may have an equals sign too, but only after a colon."""
    formats: dict[str | None, str] = {}
    for each in flags or ():
        store, _, written = each.partition("=") if "=" in each.partition(":")[0] else (None, "", each)
        split_format(written)
        if formats.setdefault(store, written) != written:
            raise UsageError(
                f"Two formats are given for {f'store {store}' if store else 'all stores'}.",
                "Write each as STORE=FORMAT.",
            )
    return formats


def _require_stores(names: Sequence[str], stores: "Stores") -> None:
    known = stores.names() if names else []
    for name in set(names) - set(known):
        raise NotFoundError(f"A format is given for {name}, but there is no such store.", suggestion(name, known))
