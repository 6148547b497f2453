"""streamctl inspect-store"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import SELECTION, SHOWING, flag, within
from streamctl.errors import NotFoundError, UsageError
from streamctl.model.query import Query
from streamctl.model.retention import FOREVER
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "List the stores in a state directory": "streamctl inspect-store /data",
    "Look up one key": "streamctl inspect-store /data --store counts --key alice --value-format long",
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
        list[str] | None, flag("--store", panel=SELECTION, metavar="NAME", text="Show this store's rows.")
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
    until_offset: shared.UntilOffset = None,
    until_time: shared.UntilTime = None,
    missing_ok: shared.MissingOk = False,
    key: Annotated[str | None, flag("--key", panel=_QUERY, metavar="KEY", text="Show only the rows of KEY.")] = None,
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
    """List the stores in a state directory, or query the rows of one store.

    With --from-changelog, read the store from its changelog, which also works for in-memory stores. With
    --from-snapshot, read the store from a snapshot. Nothing is changed.
    """
    from streamctl.cli.inspect_answers import (
        InspectOptions,
        answer_from_changelog,
        answer_from_snapshot,
        answer_locally,
    )
    from streamctl.operations.inspect.local import LocalState, named_store
    from streamctl.serdes.framed import SchemaSerde

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    from_log = bool(from_changelog or from_log_dir)
    if from_snapshot is not None and (from_log or path):
        raise UsageError("--from-snapshot cannot be combined with a directory, --from-changelog or --from-log-dir.")
    saved = None
    with common.tolerating_absence(missing_ok, "inspect-store", output):
        saved = common.snapshot_of(from_snapshot, snapshot, timeout)
    if from_snapshot is not None and saved is None:
        return
    application_id = properties.application_id(application_id, names_topics=from_log)
    directory = None if saved else properties.state_dir(path or state_dir)
    serdes = serdes_of(properties, schema_registry, timeout)
    formats = Formats(
        serdes, layout, key_format, value_format, application_id=application_id, state=directory, snapshot=saved
    )
    stores = common.names_of(store)
    if layout and directory and directory.exists() and not (stores or from_log):
        with suppress(NotFoundError):
            stores = list(filter(None, [named_store(LocalState(path=directory, application_id=application_id))]))
    decoding = formats.decoding(stores[0] if len(stores) == 1 else None)
    typed = key if isinstance(decoding.key, SchemaSerde) else None
    keys = [None if text is None else decoding.key.parse(text) for text in (prefix, from_key, to_key)]
    exact = None if key is None else b"" if typed is not None else decoding.key.parse(key)
    last_time = common.time_of(to_time)
    query = Query(
        key=exact,
        prefix=keys[0] or b"",
        from_key=keys[1] or b"",
        to_key=keys[2],
        reverse=reverse,
        from_time=common.time_of(from_time) or 0,
        to_time=FOREVER if last_time is None else last_time,
        as_of=common.time_of(as_of),
        history=history,
    )
    options = InspectOptions(stores, query, decoding, limit, typed, count=count, stats=stats, raw=raw)
    tasks, until = common.tasks_of(task), common.until_of(until_offset, until_time)
    with common.tolerating_absence(missing_ok, "inspect-store", output):
        if from_log or saved:
            from streamctl.application.evidence import Clues
            from streamctl.operations.inspect.changelog import ChangelogRequest

            request = ChangelogRequest(
                store=(options.store or "") if saved else common.required(options.store, "--store"),
                application_id=application_id,
                clues=Clues(like, topology, layout),
                state_dir=directory,
                tasks=tasks,
                partitions=partition or (),
                until=until,
                assume_defaults=assume_defaults,
                include_expired=include_expired,
                scratch_dir=scratch_dir,
            )
            resources = common.resources_of(jobs, memory)
            if saved:
                answer_from_snapshot(saved, request, options, resources, output)
                return
            with common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate) as source:
                answer_from_changelog(source, request, options, resources, output)
        elif until:
            raise UsageError(
                "--until-offset and --until-time do not apply to local state.",
                "To see the store as it was earlier, add --from-changelog.",
            )
        else:
            state = LocalState(
                path=common.required(directory, "--state-dir, or --from-changelog"),
                application_id=application_id,
                tasks=tasks,
                partitions=partition or (),
                layout=layout,
                include_expired=include_expired,
                scratch_dir=scratch_dir,
            )
            answer_locally(state, options, output, count_rows=not no_count)
