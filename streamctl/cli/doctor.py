"""streamctl doctor"""

from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import EVIDENCE, GATE, SELECTION, flag, within
from streamctl.model.version import Runtime
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "Predict the next start of this instance": "streamctl doctor --command-config app.properties --kafka-version 4.4",
    "Stop a deployment that would replay too much": (
        "streamctl doctor --command-config app.properties --kafka-version 4.4 --max-replay 100000"
    ),
    "Check in CI that a new topology keeps its state": (
        "streamctl doctor -b kafka:9092 --application-id shop --from-topology v1.txt --topology v2.txt"
    ),
}


def doctor(
    context: typer.Context,
    state_dir: shared.StateDirToRead = None,
    application_id: shared.ApplicationId = None,
    cluster_only: Annotated[
        bool,
        flag(
            "--cluster-only",
            panel=SELECTION,
            text="Check only --topology against the cluster. Read no state directory, even if the settings name one.",
        ),
    ] = False,
    kafka_version: shared.KafkaVersion = None,
    processing_guarantee: shared.ProcessingGuarantee = None,
    transactional_stores: Annotated[
        bool,
        flag(
            "--transactional-stores",
            panel=SELECTION,
            text="Assume that the application sets enable.transactional.statestores=true (Kafka 4.4 and later).",
        ),
    ] = False,
    task: shared.Tasks = None,
    missing_ok: shared.MissingOk = False,
    max_replay: Annotated[
        int | None,
        flag(
            "--max-replay",
            panel=GATE,
            metavar="N",
            callback=within(0),
            text="Exit 3 if the next start would replay more than N records, summed over all tasks.",
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        flag(
            "--ignore",
            panel=GATE,
            metavar="CHECK",
            text="Report the findings of CHECK, such as state-lost, but do not exit 3 for them. Repeatable.",
        ),
    ] = None,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    topology: shared.TopologyFile = None,
    from_topology: Annotated[
        Path | None,
        flag(
            "--from-topology",
            panel=EVIDENCE,
            metavar="FILE",
            text="Compare --topology with this output of Topology.describe(), from the version that wrote the state. "
            "This finds a store whose name has passed to another operator.",
        ),
    ] = None,
    layout: shared.LayoutFile = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.MetricsOrOtherFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Predict whether the next start will resume, replay, wipe, fail or lose state.

    Run it before a restart, an upgrade or a new topology. It changes nothing, and exits 3 if it finds a problem.
    """
    from streamctl.application.evidence import Clues
    from streamctl.operations.doctor.run import DoctorRequest, diagnose
    from streamctl.output.reports.doctor import doctor_report
    from streamctl.settings.next_start import NextStart

    output = common.output_of(context, output_format, debug, has_metrics=True)
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id = properties.application_id(application_id)
    state_dir = None if cluster_only else properties.state_dir(state_dir)
    # A topology and a cluster are a whole check, whose result must not depend on what else has run on the machine.
    if not (state_dir or cluster_only or (topology and common.names_a_source(properties, bootstrap_server, None))):
        flags = "--state-dir to check an instance, or --bootstrap-server and --topology to check a new topology"
        state_dir = common.state_dir_to_read(properties, None, application_id, output, flags)
    version, guarantee = common.version_of(kafka_version), properties.guarantee(processing_guarantee)
    if state_dir:
        common.required(version, "--kafka-version")
        common.required(guarantee, "--processing-guarantee, or the application's properties as --command-config")
    exactly_once = guarantee is not None and guarantee.is_exactly_once
    runtime = (
        Runtime(version, exactly_once, transactional_stores or properties.transactional_stores) if version else None
    )
    request = DoctorRequest(
        state_dir=state_dir,
        runtime=runtime,
        guarantee_assumed=runtime is not None and not (guarantee and guarantee.is_stated),
        settings=NextStart.read(properties, has_guarantee_flag=processing_guarantee is not None),
        application_id=application_id,
        clues=Clues(topology=topology, layout=layout, from_topology=from_topology),
        tasks=common.tasks_of(task),
        max_replay=max_replay,
        ignore=common.names_of(ignore),
        missing_ok=missing_ok,
        settings_file=command_config,
        scratch_dir=scratch_dir,
    )
    with (
        common.cluster_if_named(common.connection_of(properties, bootstrap_server, timeout)) as cluster,
        common.tolerating_absence(missing_ok, "doctor", output),
    ):
        output.conclude(doctor_report(diagnose(cluster, request)))
