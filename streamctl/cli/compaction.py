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
    "TODO": "streamctl compaction -b kafka:9092 --application-id shop --max-garbage-ratio 0.8",
}


def compaction(
    context: typer.Context,
    topic: shared.Topics = None,
    application_id: shared.ApplicationId = None,
    partition: shared.Partitions = None,
    missing_ok: shared.MissingOk = False,
    max_garbage_ratio: Annotated[
        float | None,
        flag("--max-garbage-ratio", panel=GATE, metavar="0..1", text="Exit 3 if more of a partition is garbage."),
    ] = None,
    max_tombstone_age: Annotated[
        str | None, flag("--max-tombstone-age", panel=GATE, metavar="DURATION", text="Exit 3 on an older tombstone.")
    ] = None,
    top: Annotated[
        int,
        flag(
            "--top",
            panel=SHOWING,
            metavar="N",
            callback=within(0, 100_000),
            text="The most rewritten keys. Default: 5.",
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
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Count a topic's live keys and garbage exactly, and say what holds the garbage."""
    from streamctl.application.evidence import Clues
    from streamctl.application.topic_choice import TopicChoice
    from streamctl.operations.compaction.run import CompactionRequest, measure_compaction
    from streamctl.output.reports.compaction import compaction_report

    output = common.output_of(context, output_format, debug)
    resources = common.resources_of(jobs, memory)
    if max_garbage_ratio is not None and not 0 <= max_garbage_ratio <= 1:
        raise UsageError("--max-garbage-ratio is a share, from 0 to 1.")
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
            census = measure_compaction(source, request, **resources, on_progress=on_progress)
        output.conclude(compaction_report(census, formats.keys, top))
