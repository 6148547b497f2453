"""streamctl inspect-store"""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import SELECTION, SHOWING, flag, within
from streamctl.cli.store_sources import DiskOnly, SourceFlags
from streamctl.errors import UsageError
from streamctl.model.query import Query
from streamctl.model.retention import FOREVER
from streamctl.output.report import Format
from streamctl.output.streams import Output, ReaderLeftError
from streamctl.settings.properties import Properties

if TYPE_CHECKING:
    from streamctl.cli.inspect_question import Question

EXAMPLES = {
    "List the stores in a state directory": "streamctl inspect-store /data",
    "Find a key in every store of a running application": "streamctl inspect-store /data --key alice -b kafka:9092",
    "Read a store from its changelog": (
        "streamctl inspect-store -b kafka:9092 --application-id shop --store counts --from-changelog"
    ),
}
_QUERY = "Query"


def inspect_store(
    context: typer.Context,
    path: Annotated[
        Path | None, typer.Argument(help="A state, application, task or store directory.", show_default=False)
    ] = None,
    state_dir: Annotated[
        Path | None, shared.state_dir_flag("Read this directory. The same as giving the path.")
    ] = None,
    application_id: shared.ApplicationId = None,
    store: Annotated[
        list[str] | None,
        flag(
            "--store",
            panel=SELECTION,
            metavar="NAME",
            text="Show this store's rows. Repeat the flag to search several stores for --key.",
        ),
    ] = None,
    task: shared.Tasks = None,
    partition: shared.Partitions = None,
    from_changelog: Annotated[
        bool, flag("--from-changelog", panel=SELECTION, text="Read the store from its changelog, not from local state.")
    ] = False,
    from_snapshot: Annotated[
        str | None,
        shared.from_snapshot_flag("Read the store from a snapshot in this directory or bucket. No broker is needed."),
    ] = None,
    snapshot: shared.SnapshotId = None,
    disk_only: DiskOnly = False,
    until_offset: shared.UntilOffset = None,
    until_time: shared.UntilTime = None,
    missing_ok: shared.MissingOk = False,
    key: Annotated[
        str | None,
        flag(
            "--key", panel=_QUERY, metavar="KEY", text="Show only the rows of KEY. With no --store, search every store."
        ),
    ] = None,
    prefix: Annotated[
        str | None, flag("--prefix", panel=_QUERY, metavar="KEY", text="Show only keys that start with KEY.")
    ] = None,
    from_key: Annotated[
        str | None,
        flag("--from-key", panel=_QUERY, metavar="KEY", text="Show only KEY and later keys, compared as bytes."),
    ] = None,
    to_key: Annotated[
        str | None,
        flag("--to-key", panel=_QUERY, metavar="KEY", text="Show only KEY and earlier keys, compared as bytes."),
    ] = None,
    from_time: Annotated[
        str | None,
        flag(
            "--from-time",
            panel=_QUERY,
            metavar="TIME",
            text="Show only windows that start, and sessions that end, at or after TIME.",
        ),
    ] = None,
    to_time: Annotated[
        str | None,
        flag(
            "--to-time",
            panel=_QUERY,
            metavar="TIME",
            text="Show only windows and sessions that start at or before TIME.",
        ),
    ] = None,
    as_of: Annotated[
        str | None,
        flag(
            "--as-of",
            panel=_QUERY,
            metavar="TIME",
            text="Show the versions of a versioned store that were valid at TIME.",
        ),
    ] = None,
    history: Annotated[
        bool,
        flag(
            "--history",
            panel=_QUERY,
            text="Show every version in a versioned store, or with --from-changelog every record of --key.",
        ),
    ] = False,
    include_expired: Annotated[
        bool, flag("--include-expired", panel=_QUERY, text="Also show rows that are past their retention.")
    ] = False,
    reverse: Annotated[bool, flag("--reverse", panel=_QUERY, text="Show the rows in reverse order.")] = False,
    limit: Annotated[
        int | None,
        flag("--limit", panel=_QUERY, metavar="N", callback=within(0), text="Show at most N rows."),
    ] = None,
    key_format: shared.KeyFormat = None,
    value_format: shared.ValueFormat = None,
    schema_registry: shared.SchemaRegistry = None,
    save_formats: Annotated[
        bool,
        flag(
            "--save-formats",
            panel=SHOWING,
            text="Save --key-format and --value-format for this store in the --layout file.",
        ),
    ] = False,
    count: Annotated[bool, flag("--count", panel=SHOWING, text="Print only the number of rows.")] = False,
    stats: Annotated[
        bool,
        flag("--stats", panel=SHOWING, text="Show rows and bytes per partition, their skew, and the largest rows."),
    ] = False,
    raw: Annotated[bool, flag("--raw", panel=SHOWING, text="Show the bytes as RocksDB stores them, in hex.")] = False,
    no_count: Annotated[
        bool, flag("--no-count", panel=SHOWING, text="List the stores without counting their rows, which is faster.")
    ] = False,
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
    """List the stores in a state directory, query the rows of one store, or find a key in all of them.

    With --from-changelog, read the store from its changelog, which also works for in-memory stores. With
    --from-snapshot, read the store from a snapshot. If the application is running, name its cluster to get a current
    answer. No state is changed.
    """
    from streamctl.cli.inspect_question import Question, TypedKeys

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    if from_snapshot is not None and path:
        raise UsageError("--from-snapshot cannot be combined with a directory, --from-changelog or --from-log-dir.")
    source = SourceFlags(
        output=output,
        properties=properties,
        application_id=application_id,
        directory=path or state_dir,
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
        layout=None if save_formats and layout and not layout.exists() else layout,
        assume_defaults=assume_defaults,
        jobs=jobs,
        memory=memory,
        scratch_dir=scratch_dir,
    )
    stores, last_time = common.names_of(store), common.time_of(to_time)
    named = {name: each for name, each in (("key_format", key_format), ("value_format", value_format)) if each}
    if save_formats and not (layout and len(stores) == 1 and named):
        raise UsageError("--save-formats needs --layout, one --store, and --key-format or --value-format.")
    query = Query(
        reverse=reverse,
        from_time=common.time_of(from_time) or 0,
        to_time=FOREVER if last_time is None else last_time,
        as_of=common.time_of(as_of),
        history=history,
    )
    with common.tolerating_absence(missing_ok, "inspect-store", output):
        formats = Formats(
            serdes_of(properties, schema_registry, timeout),
            source.layout,
            key_format,
            value_format,
            application_id=source.chosen_id,
            state=source.state_dir,
            snapshot=source.snapshot,
        )
        question = Question(
            stores=stores,
            typed=TypedKeys(key, prefix, from_key, to_key),
            query=query,
            decoding_of=formats.decoding,
            may_guess=output_format in (Format.TABLE, Format.MARKDOWN),
            limit=limit,
            count=count,
            stats=stats,
            raw=raw,
        )
        with suppress(*([ReaderLeftError] if save_formats else [])):
            _answer(source, question, output, count_rows=not no_count)
        if save_formats and layout:
            from streamctl.application import saved_formats

            saved_formats.save_formats(layout, stores[0], named)
            output.warn([f"The formats of store {stores[0]} are now saved in {layout}."])


def _answer(source: SourceFlags, question: "Question", output: Output, *, count_rows: bool) -> None:
    from streamctl.cli.inspect_answers import answer_from_changelog, answer_from_snapshot, answer_locally

    if source.is_local:
        with source.local_stores() as local:
            answer_locally(local, question, output, count_rows=count_rows)
        return
    if not source.snapshot and question.typed.key is None:
        common.required(question.store, "--store")
    with source.logged_stores() as logged:
        if source.snapshot:
            answer_from_snapshot(source.snapshot, logged, question, output)
        else:
            answer_from_changelog(logged, question, output)
