"""streamctl rename-store"""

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
    "Carry the state over to a new version of the topology": (
        "streamctl rename-store -b kafka:9092 --application-id shop --state-dir /data --from-topology v1.txt "
        "--topology v2.txt --execute"
    ),
    "Give one store a name": (
        "streamctl rename-store KSTREAM-AGGREGATE-STATE-STORE-0000000003=totals -b kafka:9092 --application-id shop "
        "--state-dir /data --execute"
    ),
}
_NAMES = "Old and new names"

Pairs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OLD=NEW]...",
        help="A store or repartition topic, and its new name. OLD= says that it was removed.",
        show_default=False,
    ),
]
StateDirs = Annotated[list[Path] | None, state_dir_flag("Move the stores in this state.dir too. Repeatable.")]
FromTopology = Annotated[
    Path | None,
    flag(
        "--from-topology",
        panel=_NAMES,
        metavar="FILE",
        text="Read the old topology from FILE, which holds Topology.describe() of the version that wrote the state.",
    ),
]
NewTopology = Annotated[
    Path | None,
    flag(
        "--topology",
        panel=_NAMES,
        metavar="FILE",
        text="Read the new topology from FILE, which holds Topology.describe() of the new version.",
    ),
]
Overwrite = Annotated[
    bool,
    flag(
        "--overwrite",
        panel=_NAMES,
        text="Replace the records that a new name already has, as when the new version was started too early.",
    ),
]


def rename_store(
    context: typer.Context,
    pairs: Pairs = None,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    schema_registry: acting.SchemaRegistry = None,
    application_id: shared.ApplicationId = None,
    state_dir: StateDirs = None,
    from_topology: FromTopology = None,
    topology: NewTopology = None,
    overwrite: Overwrite = False,
    like: shared.Like = None,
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
    """Carry the state over to the store names and task numbers of a new topology.

    All renames apply at once. Stop every instance first, and then start only the new version. The present state is
    saved, so that `rollback` can undo the rename.
    """
    from streamctl.application.evidence import Clues
    from streamctl.application.topology_pairs import parse_pairs
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.rename.plan import plan_rename
    from streamctl.operations.rename.values import RenameRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    steps = Steps("rename-store", output, properties, access, timeout, application_id, mode, scratch_dir, jobs, memory)
    planned = {"OLD=NEW": pairs or None, "--from-topology": from_topology, "--overwrite": overwrite}
    made = steps.saved_plan(state_dir, {**planned, "--backup-dir": backup_dir})
    with steps.connected() as cluster:
        if made is None:
            request = RenameRequest(
                pairs=parse_pairs(pairs or ()),
                overwrite=overwrite,
                registry=steps.registry(schema_registry),
                **steps.request_fields(state_dir, Clues(like, topology, layout, from_topology), backup_dir),
            )
            made = plan_rename(cluster, request)
        steps.run(cluster, made, registry=schema_registry)
