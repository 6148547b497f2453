"""streamctl clone"""

from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli import repair_options as acting
from streamctl.cli.options import flag
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "Copy a stopped application to a new id": (
        "streamctl clone -b kafka:9092 --application-id shop --like /data --to-application-id shop-v2 --execute"
    ),
    "Test on production state in another cluster": (
        "streamctl clone -b staging:9092 --from-snapshot s3://state/shop --to-application-id shop-test --execute"
    ),
}

ToApplicationId = Annotated[
    str | None,
    flag(
        "--to-application-id",
        panel=shared.SELECTION,
        metavar="ID",
        text="The new application.id, which must not exist.",
    ),
]
FromSnapshot = Annotated[
    str | None,
    flag(
        "--from-snapshot",
        panel=shared.SNAPSHOTS,
        metavar="URL",
        text="Copy a snapshot in this directory or bucket. The original may then run, or be on another cluster.",
    ),
]
AllowInexact = Annotated[
    bool,
    flag(
        "--allow-inexact",
        panel=shared.SNAPSHOTS,
        text="Use a snapshot that was taken while the application ran. Some records may count twice, or not at all.",
    ),
]


def clone(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    replication_factor: acting.ReplicationFactor = None,
    schema_registry: acting.SchemaRegistry = None,
    application_id: shared.ApplicationId = None,
    to_application_id: ToApplicationId = None,
    from_snapshot: FromSnapshot = None,
    snapshot: shared.SnapshotId = None,
    allow_inexact: AllowInexact = False,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    execute: acting.Execute = False,
    dry_run: acting.DryRun = False,
    save_plan: acting.SavePlan = None,
    plan: acting.Plan = None,
    wait: acting.Wait = None,
    backup_dir: acting.BackupDir = None,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Copy an application's changelogs and commits to a new application id.

    The original is never changed. Stop it first, or copy a snapshot. Both applications write to the same outputs.
    """
    from streamctl.application.evidence import Clues
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.clone.plan import plan_clone
    from streamctl.operations.clone.values import CloneRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    steps = Steps("clone", output, properties, access, timeout, application_id, mode, scratch_dir, jobs, memory)
    planned = {"--to-application-id": to_application_id, "--from-snapshot": from_snapshot, "--snapshot": snapshot}
    made = steps.saved_plan(None, {**planned, "--replication-factor": replication_factor, "--backup-dir": backup_dir})
    with steps.connected() as cluster:
        if made is None:
            fields = steps.request_fields(None, Clues(like, topology, layout), backup_dir)
            del fields["state_dirs"]
            request = CloneRequest(
                to_application_id=common.required(to_application_id, "--to-application-id"),
                snapshot=common.snapshot_of(from_snapshot, snapshot, timeout),
                allow_inexact=allow_inexact,
                replication_factor=steps.replication_factor(replication_factor),
                registry=steps.registry(schema_registry),
                **fields,
            )
            made = plan_clone(cluster, request)
        steps.run(cluster, made, registry=schema_registry)
