"""streamctl compaction"""

from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import GATE, SHOWING, flag, within
from streamctl.errors import UsageError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties, parse_assignments
from streamctl.settings.quantities import parse_duration

EXAMPLES = {
    "Find out why a topic is so big": "streamctl compaction -b kafka:9092 --topic shop-order-counts-changelog",
    "Fail if over 80% of a changelog partition is garbage": (
        "streamctl compaction -b kafka:9092 --application-id shop --max-garbage-ratio 0.8"
    ),
    "Read a broker's files, to see its real segments": "streamctl compaction --from-log-dir /kafka/logs --topic orders",
}


def compaction(
    context: typer.Context,
    topic: shared.Topics = None,
    application_id: shared.ApplicationId = None,
    partition: shared.Partitions = None,
    missing_ok: shared.MissingOk = False,
    max_garbage_ratio: Annotated[
        float | None,
        flag(
            "--max-garbage-ratio",
            panel=GATE,
            metavar="0..1",
            text="Exit 3 if more than this share of a partition's records is garbage, such as 0.8.",
        ),
    ] = None,
    max_tombstone_age: Annotated[
        str | None,
        flag(
            "--max-tombstone-age",
            panel=GATE,
            metavar="DURATION",
            text="Exit 3 if a partition has a tombstone older than DURATION, such as 7d.",
        ),
    ] = None,
    top: Annotated[
        int,
        flag(
            "--top",
            panel=SHOWING,
            metavar="N",
            callback=within(0, 100_000),
            text="Show the N keys that have the most records. Default: 5.",
        ),
    ] = 5,
    key_format: shared.KeyFormat = None,
    schema_registry: shared.SchemaRegistry = None,
    bootstrap_server: shared.BootstrapServer = None,
    from_log_dir: shared.FromLogDir = None,
    topic_setting: shared.TopicSettings = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    max_rate: shared.MaxRate = None,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    jobs: shared.Jobs = None,
    memory: shared.Memory = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.MetricsOrOtherFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Count a topic's live keys and garbage, and explain why the garbage is still there.

    Garbage is what compaction can remove: superseded values, tombstones, records without a key and aborted records.
    """
    from streamctl.application.evidence import Clues
    from streamctl.application.topic_choice import TopicChoice
    from streamctl.operations.compaction.run import CompactionRequest, measure_compaction
    from streamctl.output.reports.compaction import compaction_report

    output = common.output_of(context, output_format, debug, has_metrics=True)
    resources = common.resources_of(jobs, memory)
    common.start_workers(context, resources)
    if max_garbage_ratio is not None and not 0 <= max_garbage_ratio <= 1:
        raise UsageError("--max-garbage-ratio must be from 0 to 1, such as 0.8 for 80% of the records.")
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id = properties.application_id(application_id)
    formats = Formats(
        serdes_of(properties, schema_registry, timeout), layout, key_format, application_id=application_id
    )
    request = CompactionRequest(
        choice=TopicChoice(
            topics=common.names_of(topic),
            application_id=application_id,
            clues=Clues(like, topology, layout),
            partitions=partition or (),
            scratch_dir=scratch_dir,
        ),
        most_rewritten=top,
        max_garbage_ratio=max_garbage_ratio,
        max_tombstone_age=None if max_tombstone_age is None else parse_duration(max_tombstone_age),
        topic_settings=parse_assignments(topic_setting or (), "--topic-setting"),
    )
    with (
        common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate) as source,
        common.tolerating_absence(missing_ok, "compaction", output),
    ):
        with output.progress("Counting") as on_progress:
            stats = measure_compaction(source, request, **resources, on_progress=on_progress)
        output.conclude(compaction_report(stats, formats.keys, top))
