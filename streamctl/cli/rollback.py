"""streamctl rollback"""

from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli import repair_options as acting
from streamctl.cli.options import flag, state_dir_flag
from streamctl.errors import UsageError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "See what returning to the newest snapshot would change": (
        "streamctl rollback -b kafka:9092 --application-id shop --to s3://state/shop --state-dir /data --dry-run"
    ),
    "Take back a bad deployment": (
        "streamctl rollback -b kafka:9092 --application-id shop --to s3://state/shop --snapshot 20260301T0900 "
        "--state-dir /data --execute"
    ),
    "Take back a reset that was run with --backup-dir": (
        "streamctl rollback -b kafka:9092 --application-id shop --to ./reset-backup --state-dir /data --execute"
    ),
}
_POINT = "What to return to"

To = Annotated[
    str | None,
    flag(
        "--to",
        panel=_POINT,
        metavar="URL",
        text="A directory or bucket of snapshots, or the --backup-dir of a reset or of a repair.",
    ),
]
SnapshotId = Annotated[
    str | None,
    flag(
        "--snapshot",
        panel=_POINT,
        metavar="ID",
        text="Return to this snapshot, which was taken while the application was stopped. Default: the newest.",
    ),
]
OffsetsFile = Annotated[
    Path | None,
    flag(
        "--offsets-file",
        panel=_POINT,
        metavar="FILE",
        text="The offsets that a reset by streamctl 0.1 has saved, if they are not in its --backup-dir.",
    ),
]
DeleteGroup = Annotated[
    bool,
    flag(
        "--delete-group",
        panel=_POINT,
        text="Delete the group before committing its offsets. A streams-protocol group then forgets its topology.",
    ),
]
DiscardClone = Annotated[
    bool,
    flag(
        "--discard-clone",
        panel=_POINT,
        text="When undoing a clone, delete the clone even if it has processed input since.",
    ),
]
IntermediateTopics = Annotated[
    list[str] | None,
    flag(
        "--intermediate-topics",
        panel=_POINT,
        metavar="LIST",
        text="Topics that the application both writes and reads. Their offsets move to the end.",
    ),
]
StateDirs = Annotated[list[Path] | None, state_dir_flag("Bring the state in this state.dir back too. Repeatable.")]


def rollback(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    replication_factor: acting.ReplicationFactor = None,
    schema_registry: acting.SchemaRegistry = None,
    application_id: shared.ApplicationId = None,
    state_dir: StateDirs = None,
    to: To = None,
    snapshot: SnapshotId = None,
    offsets_file: OffsetsFile = None,
    delete_group: DeleteGroup = False,
    discard_clone: DiscardClone = False,
    intermediate_topics: IntermediateTopics = None,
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
    """Return all stores and the input offsets together to a snapshot, or to the backup of a reset.

    The application then processes its input again from that point. Output topics keep what was written to them.

    Stop every instance first. The present state is saved, so that the rollback can be undone.
    """
    from streamctl.application.evidence import Clues
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.repair.backup import read_manifest
    from streamctl.operations.rollback.from_backup import is_backup
    from streamctl.operations.rollback.plan import plan_rollback
    from streamctl.operations.rollback.values import RollbackRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    steps = Steps("rollback", output, properties, access, timeout, application_id, mode, scratch_dir, jobs, memory)
    planned = {"--to": to, "--snapshot": snapshot, "--offsets-file": offsets_file, "--delete-group": delete_group}
    planned |= {"--intermediate-topics": ",".join(intermediate_topics or ()) or None, "--discard-clone": discard_clone}
    made = steps.saved_plan(
        state_dir, {**planned, "--replication-factor": replication_factor, "--backup-dir": backup_dir}
    )
    with steps.connected() as cluster:
        if made is None:
            to = common.required(to, "--to")
            backup = Path(to) if to.strip() and is_backup(Path(to)) else None
            if snapshot if backup else offsets_file:
                kind, other = ("a backup", "--snapshot") if backup else ("a place for snapshots", "--offsets-file")
                raise UsageError(f"{to} is {kind}, so {other} cannot be used.")
            reversal = manifest.reversal if backup and (manifest := read_manifest(backup)) else None
            request = RollbackRequest(
                registry=steps.registry(schema_registry) if reversal and reversal.subjects else None,
                to=backup or common.repository_of(to, timeout).snapshot(snapshot),
                offsets_file=offsets_file,
                delete_group=delete_group,
                discard_clone=discard_clone,
                intermediate_topics=common.names_of(intermediate_topics),
                replication_factor=steps.replication_factor(replication_factor),
                **steps.request_fields(state_dir, Clues(like, topology, layout), backup_dir),
            )
            with output.progress("Comparing") as on_progress:
                made = plan_rollback(cluster, request, **steps.resources(), on_progress=on_progress)
        steps.run(cluster, made, registry=schema_registry)
