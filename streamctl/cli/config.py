"""streamctl config"""

import os
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import CLUSTER, flag
from streamctl.errors import UsageError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties
from streamctl.settings.sources.entries import Entry
from streamctl.settings.uses import SHAPING_STATE

EXAMPLES = {
    "See what streamctl reads from an application's file": "streamctl config --command-config app.properties",
    "Test the connection and the login": "streamctl config --command-config app.properties --check",
    "Apply a Spring profile": "streamctl config --command-config application.yml -X spring.profiles.active=prod",
}

_PROPERTIES = {
    "bootstrap_server": "bootstrap.servers",
    "application_id": "application.id",
    "state_dir": "state.dir",
    "processing_guarantee": "processing.guarantee",
    "schema_registry": "schema.registry.url",
    "command_config": "--command-config",
    "timeout": "--timeout",
}


def config(
    context: typer.Context,
    check: Annotated[
        bool,
        flag("--check", panel=CLUSTER, text="Also connect to the cluster, and to the schema registry if one is set."),
    ] = False,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    schema_registry: Annotated[
        str | None,
        flag(
            "--schema-registry",
            panel=CLUSTER,
            metavar="URL",
            variable="SCHEMA_REGISTRY",
            text="The URL of the schema registry.",
        ),
    ] = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    state_dir: shared.StateDir = None,
    processing_guarantee: shared.ProcessingGuarantee = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Show the settings in force and where each comes from, with secrets masked.

    Use this to see what streamctl reads from an application's settings file, or why it cannot connect.
    """
    from streamctl.operations.config import check_services, effective_settings, ignored_settings
    from streamctl.output.reports.config import config_report
    from streamctl.registry.client import RegistryLogin

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    checks, refusal = [], None
    try:
        properties.application_id(application_id)
        properties.state_dir(state_dir)
        properties.guarantee(processing_guarantee)
        for name in ("security.protocol", "enable.transactional.statestores", *SHAPING_STATE):
            properties.values.get(name)  # It raises for what cannot be read.
        connection = common.connection_of(properties, bootstrap_server, timeout)
        registry = properties.registry(schema_registry, connection.timeout if connection else 1)
        if registry:
            RegistryLogin(registry)  # It raises for what cannot be honoured.
        if check:
            checks = check_services(properties, connection, registry)
    except UsageError as error:
        refusal = error  # The table is most needed when something is wrong, so it is shown first.
    flags = dict(_flags(context)) | dict(_other_variables(context))
    settings, ignored = effective_settings(properties, flags), ignored_settings(properties, flags)
    output.conclude(config_report(properties.resolution, settings, ignored, checks, refusal))


def _flags(context: typer.Context) -> Iterator[tuple[str, Entry]]:
    for option in context.command.params:
        own = option.name or ""
        if (name := _PROPERTIES.get(own)) and (value := context.params[own]) not in (None, ""):
            sources = {"COMMANDLINE": f"flag {option.opts[0]}", "ENVIRONMENT": f"variable {option.envvar}"}
            source = context.get_parameter_source(own)
            yield name, Entry(name, str(value), sources.get(source.name if source else "", "default"))


def _other_variables(context: typer.Context) -> Iterator[tuple[str, Entry]]:
    """The STREAMCTL_* variables that are set for the flags of other commands."""
    for option in _options(context.find_root().command):
        if option.name not in _PROPERTIES and option.envvar and (value := os.environ.get(option.envvar)):
            yield option.opts[0], Entry(option.opts[0], value, f"variable {option.envvar}")


def _options(command: Any) -> Iterator[Any]:
    yield from command.params
    for inner in getattr(command, "commands", {}).values():
        yield from _options(inner)
