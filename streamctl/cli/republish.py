"""streamctl republish"""

from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli import repair_options as acting
from streamctl.cli.options import flag, state_dir_flag
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "See which changelogs lack rows that this disk has": (
        "streamctl republish -b kafka:9092 --application-id shop --state-dir /data --dry-run"
    ),
    "Rebuild them from the best copy of each task on two disks": (
        "streamctl republish -b kafka:9092 --application-id shop --state-dir /mnt/a --state-dir /mnt/b "
        "--layout layout.toml --execute"
    ),
}
_COPIES = "Doubtful copies"

StateDirs = Annotated[
    list[Path] | None, state_dir_flag("Read the stores in this state.dir. Repeatable: each task's best copy is used.")
]
AllowUnclean = Annotated[
    bool,
    flag(
        "--allow-unclean",
        panel=_COPIES,
        text="Use a store that was not closed cleanly. It may lack its last writes, or hold aborted ones.",
    ),
]
AllowOutdated = Annotated[
    bool,
    flag(
        "--allow-outdated",
        panel=_COPIES,
        text="Use a store even though its changelog has had writes that the store lacks.",
    ),
]


def republish(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    replication_factor: acting.ReplicationFactor = None,
    application_id: shared.ApplicationId = None,
    state_dir: StateDirs = None,
    store: shared.Stores = None,
    task: shared.Tasks = None,
    allow_unclean: AllowUnclean = False,
    allow_outdated: AllowOutdated = False,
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
    """Rebuild changelogs that were deleted, emptied or cut, from the stores on disk.

    Changelogs that lack nothing are left alone. Stop every instance first, and clear no disk until this is done.
    """
    from streamctl.application.evidence import Clues
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.republish.plan import plan_republish
    from streamctl.operations.republish.values import RepublishRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    steps = Steps("republish", output, properties, access, timeout, application_id, mode, scratch_dir, jobs, memory)
    planned = {"--store": store, "--task": task, "--allow-unclean": allow_unclean, "--allow-outdated": allow_outdated}
    made = steps.saved_plan(
        state_dir, {**planned, "--replication-factor": replication_factor, "--backup-dir": backup_dir}
    )
    with steps.connected() as cluster:
        if made is None:
            request = RepublishRequest(
                stores=common.names_of(store),
                tasks=common.tasks_of(task),
                allow_unclean=allow_unclean,
                allow_outdated=allow_outdated,
                replication_factor=steps.replication_factor(replication_factor),
                **steps.request_fields(state_dir, Clues(None, topology, layout), backup_dir),
            )
            with output.progress("Comparing") as on_progress:
                made = plan_republish(cluster, request, **steps.resources(), on_progress=on_progress)
        steps.run(cluster, made)
