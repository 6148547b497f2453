"""streamctl snapshot create, list, check and prune"""

from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import EVIDENCE, GENERAL, SELECTION, SNAPSHOTS, flag, within
from streamctl.errors import StreamctlError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration

ABOUT = "Back up an application's state to a directory or to object storage, and manage those snapshots."
_WHERE = "a directory, or a URL such as s3://bucket/path, gs://bucket/path or az://container/path"
_UNSAVED = "Run the command again. An unfinished snapshot is never listed or restored, and a prune removes its files."
_UNPRUNED = "Every snapshot that is still listed is whole. Run the same command again to finish the prune."
_KEEP = "What to remove"

Location = Annotated[str, typer.Argument(help=f"Where the snapshots are: {_WHERE}.", show_default=False)]
MissingOk = Annotated[
    bool, flag("--missing-ok", panel=GENERAL, variable="MISSING_OK", text="Exit 0 if there is no snapshot yet.")
]


def create(
    context: typer.Context,
    to: Annotated[
        str | None, flag("--to", panel=SNAPSHOTS, metavar="URL", text=f"Where to keep the snapshots: {_WHERE}.")
    ] = None,
    merge: Annotated[
        bool,
        flag(
            "--merge",
            panel=SNAPSHOTS,
            text="Merge all earlier layers into the new snapshot, which drops deleted keys and what has expired.",
        ),
    ] = False,
    full: Annotated[
        bool,
        flag("--full", panel=SNAPSHOTS, text="Read each changelog from its start, and use no earlier snapshot's data."),
    ] = False,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    max_rate: shared.MaxRate = None,
    application_id: shared.ApplicationId = None,
    missing_ok: shared.MissingOk = False,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    allow_unknown: Annotated[
        bool,
        flag(
            "--allow-unknown",
            panel=EVIDENCE,
            text="Take the first snapshot even if too little is known about a store to restore it.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, flag("--dry-run", panel=GENERAL, text="Show how much would be read and merged. Write nothing.")
    ] = False,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Save a snapshot of an application's stores, read from their changelogs.

    The application may be running. A later snapshot reads and stores only what has changed, and remembers the stores.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.snapshot.apply import apply_snapshot
    from streamctl.operations.snapshot.plan import plan_snapshot
    from streamctl.operations.snapshot.values import SnapshotRequest
    from streamctl.output.reports.snapshot import create_report

    output = common.output_of(context, output_format, debug)
    resources = common.resources_of(jobs, memory)
    common.start_workers(context, resources)
    properties = Properties.load(command_config, command_property or (), application_id)
    request = SnapshotRequest(
        repository=common.repository_of(common.required(to, "--to"), timeout),
        application_id=properties.application_id(application_id),
        clues=Clues(like, topology, layout),
        full=full,
        merge=merge,
        allow_unknown=allow_unknown,
        scratch_dir=scratch_dir,
    )
    with common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate) as source:
        plan = result = None
        with common.tolerating_absence(missing_ok, "snapshot create", output):
            plan = plan_snapshot(source, request)
        if plan and not dry_run:
            output.warn(plan.warnings)
            if jobs is None and plan.is_small:
                resources["jobs"] = 1
            with output.progress("Saving") as on_progress, common.if_interrupted(_UNSAVED):
                result = apply_snapshot(source, plan, **resources, on_progress=on_progress)
        if plan:
            output.show(create_report(plan, result))


def list_(
    context: typer.Context,
    repository: Location,
    missing_ok: MissingOk = False,
    timeout: shared.StorageTimeout = "30s",
    output_format: shared.MetricsOrOtherFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """List the snapshots in a directory or a bucket, the oldest first.

    No broker is needed, and nothing is changed.
    """
    from streamctl.operations.snapshot.check import list_snapshots
    from streamctl.output.reports.snapshot import list_report

    output = common.output_of(context, output_format, debug, has_metrics=True)
    with common.tolerating_absence(missing_ok, "snapshot list", output):
        output.conclude(list_report(list_snapshots(common.repository_of(repository, timeout))))


def check(
    context: typer.Context,
    repository: Location,
    snapshot: Annotated[
        str | None, flag("--snapshot", panel=SELECTION, metavar="ID", text="Check only this snapshot. Default: all.")
    ] = None,
    quick: Annotated[
        bool,
        flag("--quick", panel=GENERAL, text="Check only that each file exists and has its size. Download no data."),
    ] = False,
    missing_ok: MissingOk = False,
    timeout: shared.StorageTimeout = "30s",
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Check that every file of every snapshot is there and matches its checksum.

    The command exits 7 if a snapshot is damaged. No broker is needed, and nothing is changed.
    """
    from streamctl.operations.snapshot.check import check_snapshots
    from streamctl.output.reports.snapshot import check_report

    output = common.output_of(context, output_format, debug)
    with common.tolerating_absence(missing_ok, "snapshot check", output):
        with output.progress("Checking", "files") as on_progress:
            opened = common.repository_of(repository, timeout)
            found = check_snapshots(opened, snapshot, quick=quick, on_progress=on_progress)
        output.conclude(check_report(found))


def prune(
    context: typer.Context,
    repository: Location,
    keep_last: Annotated[
        int | None,
        flag("--keep-last", panel=_KEEP, metavar="N", callback=within(1), text="Keep the newest N snapshots."),
    ] = None,
    keep_within: Annotated[
        str | None,
        flag(
            "--keep-within",
            panel=_KEEP,
            metavar="DURATION",
            text="Keep the snapshots taken within DURATION, such as 7d, of the newest snapshot.",
        ),
    ] = None,
    snapshot: Annotated[
        list[str] | None, flag("--snapshot", panel=_KEEP, metavar="ID", text="Remove this snapshot. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, flag("--dry-run", panel=GENERAL, text="Show the plan and change nothing.")] = False,
    execute: Annotated[bool, flag("--execute", panel=GENERAL, text="Prune without asking for confirmation.")] = False,
    missing_ok: MissingOk = False,
    timeout: shared.StorageTimeout = "30s",
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Remove old snapshots, and the files that no remaining snapshot needs.

    A snapshot stays if --keep-last or --keep-within keeps it. Files that streamctl did not write are left alone.
    """
    from streamctl.operations.snapshot.prune import PruneRequest, apply_prune, plan_prune
    from streamctl.output.reports.snapshot import prune_report

    output = common.output_of(context, output_format, debug)
    common.require_a_way_to_confirm(output, "prune", "prune", execute=execute, dry_run=dry_run)
    request = PruneRequest(
        repository=common.repository_of(repository, timeout),
        keep_last=keep_last,
        keep_within=None if keep_within is None else parse_duration(keep_within),
        remove=common.names_of(snapshot),
    )
    with common.tolerating_absence(missing_ok, "snapshot prune", output):
        plan, deleted = plan_prune(request), None
        if not dry_run:
            asks = not execute and (plan.removed or plan.unneeded.files)
            if asks and not output.confirm(prune_report(plan, None), f"Prune {request.repository.url}?"):
                raise StreamctlError("The prune was not confirmed. Nothing was changed.")
            with common.if_interrupted(_UNPRUNED):
                deleted = apply_prune(plan)
        output.show(prune_report(plan, deleted))


SUBCOMMANDS = {
    create: {
        "Take the first snapshot, learning the stores from a state directory": (
            "streamctl snapshot create -b kafka:9092 --application-id shop --like /data --to s3://state/shop"
        ),
        "Take a later snapshot, as from cron": "streamctl snapshot create -b kafka:9092 --to s3://state/shop",
    },
    list_: {
        "List the snapshots in a bucket": "streamctl snapshot list s3://state/shop",
        "List those in a directory, for a script": "streamctl snapshot list /backups/shop --output json",
    },
    check: {
        "Download every file and verify its checksum": "streamctl snapshot check s3://state/shop",
        "Look only for missing and cut files": "streamctl snapshot check s3://state/shop --quick",
    },
    prune: {
        "Preview keeping the last seven": "streamctl snapshot prune s3://state/shop --keep-last 7 --dry-run",
        "Keep two days of snapshots": "streamctl snapshot prune s3://state/shop --keep-within 2d --execute",
    },
}
