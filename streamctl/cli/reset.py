"""streamctl reset"""

from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import SELECTION, flag
from streamctl.errors import StreamctlError, UsageError
from streamctl.operations.sources import open_cluster
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLE = "streamctl reset -b kafka:9092 --application-id shop --input-topics orders --state-dir /data --dry-run"
_ACTING = "Acting"


def reset(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    input_topics: Annotated[
        list[str] | None,
        flag("--input-topics", panel=SELECTION, metavar="A,B", text="Read these from the start again."),
    ] = None,
    state_dir: Annotated[Path | None, shared.state_dir_flag("Clear the application's state in this state.dir.")] = None,
    delete_topic: Annotated[
        list[str] | None,
        flag(
            "--delete-topic",
            panel=SELECTION,
            metavar="TOPIC",
            text="It is the application's own. Repeatable.",
        ),
    ] = None,
    keep_topic: Annotated[
        list[str] | None,
        flag("--keep-topic", panel=SELECTION, metavar="TOPIC", text="It must stay. Repeatable."),
    ] = None,
    missing_ok: shared.MissingOk = False,
    execute: Annotated[bool, flag("--execute", panel=_ACTING, text="Act without asking.")] = False,
    dry_run: Annotated[bool, flag("--dry-run", panel=_ACTING, text="Show the plan; change nothing.")] = False,
    purge: shared.Purge = False,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Start an application over: rewind its inputs, delete its internal topics, clear its local state."""
    from streamctl.operations.reset.apply import apply_reset, require_applicable, require_settled
    from streamctl.operations.reset.plan import plan_reset
    from streamctl.operations.reset.values import ResetRequest
    from streamctl.output.reports.reset import reset_report

    output = common.output_of(context, output_format, debug)
    if execute and dry_run:
        raise UsageError("--execute and --dry-run exclude each other.")
    if not (execute or dry_run or output.can_ask):
        raise UsageError("There is no terminal at which to confirm the reset.", "Pass --dry-run or --execute.")
    properties = Properties.load(command_config, command_property or ())
    request = ResetRequest(
        application_id=common.required(properties.application_id(application_id), "--application-id"),
        input_topics=common.names_of(input_topics),
        state_dirs=[path for path in [properties.state_dir(state_dir)] if path],
        delete_topics=common.names_of(delete_topic),
        keep_topics=common.names_of(keep_topic),
        purge=purge,
        missing_ok=missing_ok,
    )
    connection = common.connection_of(properties, bootstrap_server, timeout)
    with open_cluster(common.required(connection, "--bootstrap-server")) as cluster:
        plan = plan_reset(cluster, request)
        if dry_run:
            require_settled(plan)
        else:
            if not execute:
                require_applicable(cluster, plan)
                if not output.confirm(reset_report(plan, executed=False), f"Reset {plan.application_id}?"):
                    raise StreamctlError("The reset was not confirmed. Nothing was changed.")
            apply_reset(cluster, plan)
    output.show(reset_report(plan, executed=not dry_run))
