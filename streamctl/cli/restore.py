"""streamctl restore"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import EVIDENCE, GENERAL, SELECTION, flag
from streamctl.errors import AbsentError
from streamctl.model.task import Shard
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "Build the state on a new disk, with the stores that an old one has": (
        "streamctl restore -b kafka:9092 --application-id shop --state-dir /data --like /old --kafka-version 4.4"
    ),
    "See how far existing state is behind, and change nothing": (
        "streamctl restore -b kafka:9092 --state-dir /data --dry-run"
    ),
    "Build the tasks of the first of three instances, from the newest snapshot": (
        "streamctl restore -b kafka:9092 --from-snapshot s3://state/shop --state-dir /data --kafka-version 4.4 "
        "--shard 0/3"
    ),
}
_EXISTING = "Existing state"


def restore(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    max_rate: shared.MaxRate = None,
    application_id: shared.ApplicationId = None,
    state_dir: Annotated[
        Path | None, shared.state_dir_flag("The state.dir in which to build or update the state.")
    ] = None,
    store: shared.Stores = None,
    task: shared.Tasks = None,
    partition: shared.Partitions = None,
    shard: Annotated[
        str | None,
        flag(
            "--shard",
            panel=SELECTION,
            metavar="I/N",
            variable="SHARD",
            text="Restore only the tasks of instance I of N, counting from 0. "
            "I may be the name of a StatefulSet's pod, as in shop-0/3.",
        ),
    ] = None,
    until_offset: shared.UntilOffset = None,
    until_time: shared.UntilTime = None,
    missing_ok: shared.MissingOk = False,
    from_snapshot: Annotated[
        str | None,
        shared.from_snapshot_flag(
            "Build stores from a snapshot in this directory or bucket, and then catch up from the changelogs."
        ),
    ] = None,
    snapshot: shared.SnapshotId = None,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    kafka_version: shared.KafkaVersion = None,
    assume_defaults: shared.AssumeDefaults = False,
    skip_unknown: Annotated[
        bool,
        flag(
            "--skip-unknown",
            panel=EVIDENCE,
            text="Skip each task that has a store about which too little is known. Streams then restores those tasks.",
        ),
    ] = False,
    rebuild: Annotated[
        bool,
        flag(
            "--rebuild",
            panel=_EXISTING,
            text="Rebuild existing stores from the start of their changelogs instead of catching them up.",
        ),
    ] = False,
    allow_rebuild: Annotated[
        bool,
        flag(
            "--allow-rebuild",
            panel=_EXISTING,
            text="Rebuild a store even if it may hold data that its changelog no longer has.",
        ),
    ] = False,
    purge: shared.Purge = False,
    dry_run: Annotated[
        bool,
        flag(
            "--dry-run",
            panel=GENERAL,
            text="Show which stores would be restored and how much would be read. Change nothing.",
        ),
    ] = False,
    no_space_check: Annotated[
        bool,
        flag(
            "--no-space-check",
            panel=GENERAL,
            text="Restore even if the changelogs are larger than the free disk space.",
        ),
    ] = False,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Build an application's state from its changelogs or a snapshot, or bring it up to date.

    Streams then starts without replaying the changelogs. No instance may be running in the state directory.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.restore.apply import apply_restore
    from streamctl.operations.restore.plan import plan_restore
    from streamctl.operations.restore.values import RestoreRequest
    from streamctl.output.reports.restore import plan_report, result_report
    from streamctl.snapshots.source import SnapshotLog

    output = common.output_of(context, output_format, debug)
    resources = common.resources_of(jobs, memory)
    common.start_workers(context, resources)
    properties = Properties.load(command_config, command_property or (), application_id)
    request = RestoreRequest(
        state_dir=common.required(properties.state_dir(state_dir), "--state-dir"),
        application_id=properties.application_id(application_id),
        clues=Clues(like, topology, layout),
        kafka_version=common.version_of(kafka_version),
        tasks=common.tasks_of(task),
        stores=common.names_of(store),
        partitions=partition or (),
        shard=None if shard is None else Shard.parse(shard),
        until=common.until_of(until_offset, until_time),
        assume_defaults=assume_defaults,
        skip_unknown=skip_unknown,
        rebuild=rebuild,
        allow_rebuild=allow_rebuild,
        purge=purge,
        missing_ok=missing_ok,
        check_space=not no_space_check,
        at_least_once=properties.states_at_least_once(unreadable_ok=True),
        scratch_dir=scratch_dir,
    )
    has_source = common.names_a_source(properties, bootstrap_server, from_log_dir)
    with ExitStack() as stack:
        plan = None
        with common.tolerating_absence(missing_ok, "restore", output):
            try:
                request = replace(request, snapshot=common.snapshot_of(from_snapshot, snapshot, timeout))
            except AbsentError as error:
                if not (missing_ok and has_source and request.clues != Clues()):
                    raise
                output.warn([f"{error} The stores are built from their changelogs."])
            source = (
                SnapshotLog(request.snapshot)
                if request.snapshot and not has_source
                else stack.enter_context(
                    common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate)
                )
            )
            plan = plan_restore(source, request)
        if plan and dry_run:
            output.show(plan_report(plan))
        elif plan:
            output.warn(plan.warnings)
            if jobs is None and plan.is_small:
                resources["jobs"] = 1
            with output.progress("Restoring") as on_progress:
                result = apply_restore(source, plan, **resources, on_progress=on_progress)
            output.show(result_report(result))
