"""streamctl checkpoint show, and streamctl checkpoint migrate"""

from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import GENERAL, flag
from streamctl.errors import StreamctlError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

ABOUT = "Show the changelog offsets that an instance has saved, or move them for another Kafka version."
_UNFINISHED = "Each task is either migrated or unchanged. Run the command again before you start the application."


def show(
    context: typer.Context,
    state_dir: shared.StateDirToRead = None,
    application_id: shared.ApplicationId = None,
    task: shared.Tasks = None,
    store: shared.Stores = None,
    kafka_version: shared.KafkaVersion = None,
    missing_ok: shared.MissingOk = False,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.MetricsOrOtherFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Show each store's saved changelog offset, and where the offset is saved.

    With --bootstrap-server, also show how far each store lags behind its changelog. Nothing is changed.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.checkpoint.show import OffsetsRequest, show_offsets
    from streamctl.output.reports.checkpoint import offsets_report

    output = common.output_of(context, output_format, debug, has_metrics=True)
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id = properties.application_id(application_id)
    request = OffsetsRequest(
        state_dir=common.state_dir_to_read(properties, state_dir, application_id, output),
        application_id=application_id,
        clues=Clues(topology=topology, layout=layout),
        kafka_version=common.version_of(kafka_version),
        tasks=common.tasks_of(task),
        stores=common.names_of(store),
        scratch_dir=scratch_dir,
    )
    with (
        common.cluster_if_named(common.connection_of(properties, bootstrap_server, timeout)) as cluster,
        common.tolerating_absence(missing_ok, "checkpoint show", output),
    ):
        output.conclude(offsets_report(show_offsets(cluster, request)))


def migrate(
    context: typer.Context,
    state_dir: shared.StateDir = None,
    application_id: shared.ApplicationId = None,
    kafka_version: shared.KafkaVersion = None,
    processing_guarantee: shared.ProcessingGuarantee = None,
    task: shared.Tasks = None,
    missing_ok: shared.MissingOk = False,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    dry_run: Annotated[bool, flag("--dry-run", panel=GENERAL, text="Show the plan and change nothing.")] = False,
    execute: Annotated[bool, flag("--execute", panel=GENERAL, text="Migrate without asking for confirmation.")] = False,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Convert a stopped instance's state for a newer or an older Streams version.

    Kafka 4.3 and later keep offsets inside the stores, and older versions keep them in .checkpoint files.

    Migrate the state so that Streams resumes instead of restoring. No broker is needed.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.checkpoint.apply import apply_migration
    from streamctl.operations.checkpoint.plan import plan_migration
    from streamctl.operations.checkpoint.values import MigrationRequest
    from streamctl.output.reports.checkpoint import migration_report
    from streamctl.workers.resources import available_cores

    output = common.output_of(context, output_format, debug)
    common.require_a_way_to_confirm(output, "migration", "migrate", execute=execute, dry_run=dry_run)
    properties = Properties.load(command_config, command_property or (), application_id)
    request = MigrationRequest(
        state_dir=common.required(properties.state_dir(state_dir), "--state-dir"),
        kafka_version=common.required(common.version_of(kafka_version), "--kafka-version"),
        application_id=properties.application_id(application_id),
        clues=Clues(topology=topology, layout=layout),
        tasks=common.tasks_of(task),
        at_least_once=properties.states_at_least_once(processing_guarantee),
        scratch_dir=scratch_dir,
    )
    with common.tolerating_absence(missing_ok, "checkpoint migrate", output):
        plan = plan_migration(request)
        if not dry_run:
            question = f"Migrate {plan.application_id} for Kafka {plan.version}?"
            if plan.changing and not (execute or output.confirm(migration_report(plan, is_done=False), question)):
                raise StreamctlError("The migration was not confirmed. Nothing was changed.")
            with output.progress("Migrating", "tasks") as on_progress, common.if_interrupted(_UNFINISHED):
                apply_migration(plan, jobs=available_cores(), on_progress=on_progress)
        output.show(migration_report(plan, is_done=not dry_run))


SUBCOMMANDS = {
    show: {
        "Show an instance's saved offsets": "streamctl checkpoint show --state-dir /data",
        "Add each store's lag behind its changelog": "streamctl checkpoint show --state-dir /data -b kafka:9092",
    },
    migrate: {
        "Preview a downgrade to Kafka 3.9": (
            "streamctl checkpoint migrate --state-dir /data --kafka-version 3.9 --dry-run"
        ),
        "Prepare the state for Kafka 4.3": (
            "streamctl checkpoint migrate --state-dir /data --kafka-version 4.3 --execute"
        ),
    },
}
