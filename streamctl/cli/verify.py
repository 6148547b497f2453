"""streamctl verify"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import SHOWING, flag, within
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "Compare every store with its changelog": "streamctl verify -b kafka:9092 --state-dir /data",
    "Compare the state with a standby's copy": "streamctl verify --state-dir /data --against /mnt/standby",
    "Look for damaged files, with no broker": "streamctl verify --state-dir /data --checksums",
}
_CHECKS = "What to check"


def verify(
    context: typer.Context,
    state_dir: shared.StateDirToRead = None,
    application_id: shared.ApplicationId = None,
    store: shared.Stores = None,
    task: shared.Tasks = None,
    missing_ok: shared.MissingOk = False,
    against: Annotated[
        Path | None,
        flag(
            "--against",
            panel=_CHECKS,
            metavar="DIR",
            text="Compare with the copy of the state in DIR, such as a standby's, instead of with the changelogs.",
        ),
    ] = None,
    checksums: Annotated[
        bool,
        flag(
            "--checksums",
            panel=_CHECKS,
            text="Read every block of every RocksDB database, and check its checksum. Needs no broker.",
        ),
    ] = False,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    max_rate: shared.MaxRate = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    examples: Annotated[
        int,
        flag(
            "--examples",
            panel=SHOWING,
            metavar="N",
            callback=within(0),
            text="Show up to N missing, N extra and N differing rows, and N misplaced keys, per store and task. "
            "Default: 3.",
        ),
    ] = 3,
    key_format: shared.KeyFormat = None,
    value_format: shared.ValueFormat = None,
    schema_registry: shared.SchemaRegistry = None,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.MetricsOrOtherFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Check that each store matches its changelog, or another copy.

    Reports missing, extra and differing rows, and keys that added partitions have left in the wrong task.

    The instance must be stopped. Nothing is changed.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.verify.run import verify_state
    from streamctl.operations.verify.values import VerifyRequest
    from streamctl.output.reports.verify import verify_report

    output = common.output_of(context, output_format, debug, has_metrics=True)
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id = properties.application_id(application_id)
    resources = common.resources_of(jobs, memory)
    common.start_workers(context, resources)
    request = VerifyRequest(
        state_dir=common.state_dir_to_read(properties, state_dir, application_id, output),
        application_id=application_id,
        clues=Clues(topology=topology, layout=layout),
        stores=common.names_of(store),
        tasks=common.tasks_of(task),
        against=against,
        checksums=checksums,
        examples=examples,
        scratch_dir=scratch_dir,
    )
    serdes = serdes_of(properties, schema_registry, timeout)
    formats = Formats(
        serdes, layout, key_format, value_format, application_id=request.application_id, state=request.state_dir
    )
    has_source = common.names_a_source(properties, bootstrap_server, from_log_dir)
    with (
        common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate)
        if has_source
        else nullcontext() as source,
        common.tolerating_absence(missing_ok, "verify", output),
    ):
        with output.progress("Verifying", "bytes or records" if checksums else "records") as on_progress:
            result = verify_state(source, request, **resources, on_progress=on_progress)
        output.conclude(verify_report(result, formats.decoding))
