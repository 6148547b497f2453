"""streamctl discover"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import GENERAL, flag
from streamctl.errors import UsageError
from streamctl.operations.sources import open_cluster
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "List the Streams applications of a cluster": "streamctl discover -b kafka:9092",
    "Show an application's stores": "streamctl discover -b kafka:9092 --application-id shop --like /data",
    "Save the stores as a layout file": "streamctl discover -b kafka:9092 --like /data --save layout.toml",
}


def discover(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    missing_ok: shared.MissingOk = False,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    assume_defaults: shared.AssumeDefaults = False,
    save: Annotated[
        Path | None,
        flag("--save", panel=GENERAL, metavar="FILE", text="Write the stores to FILE, for later use with --layout."),
    ] = None,
    overwrite: Annotated[bool, flag("--overwrite", panel=GENERAL, text="Let --save replace an existing file.")] = False,
    check: Annotated[
        bool, flag("--check", panel=GENERAL, text="Exit 8 if a fact that a restore needs is not known.")
    ] = False,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Find an application's stores, or list a cluster's Streams applications.

    For each store, show the sub-topology, kind, changelog and retention, and the evidence for each fact.

    Facts that a restore needs and that are not known are listed as open questions.
    """
    from streamctl.application.evidence import Clues
    from streamctl.application.questions import undecided
    from streamctl.operations import discover as operation
    from streamctl.output.reports.discover import applications_report, layout_report

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id, clues = properties.application_id(application_id), Clues(like, topology, layout)
    has_source = common.names_a_source(properties, bootstrap_server, from_log_dir)
    if not (has_source or clues != Clues()):
        clues = Clues(like=properties.state_dir(None) or common.default_state_dir(properties, application_id, output))
    if not (has_source or clues != Clues()):
        raise UsageError(
            "There is nothing to discover from: no cluster, state or file was named.",
            "Pass --bootstrap-server, --like, --topology or --layout.",
        )
    is_listing = application_id is None and clues == Clues() and not (save or from_log_dir)
    if is_listing and (connection := common.connection_of(properties, bootstrap_server, timeout)):
        with open_cluster(connection) as cluster:
            output.show(applications_report(operation.list_cluster_applications(cluster)))
        return
    with (
        common.source_of(properties, bootstrap_server, from_log_dir, timeout)
        if has_source
        else nullcontext() as source,
        common.tolerating_absence(missing_ok, "discover", output),
    ):
        found = operation.discover(
            source, application_id, clues, take_defaults=assume_defaults, scratch_dir=scratch_dir
        )
        if save:
            operation.save_layout(found.layout, save, overwrite=overwrite)
        if check and found.questions:
            raise undecided(found.questions)
        output.show(layout_report(found, save))
