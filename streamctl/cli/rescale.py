"""streamctl rescale"""

from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli import repair_options as acting
from streamctl.cli.options import flag, state_dir_flag, within
from streamctl.errors import UsageError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "An input has grown, and the application does not start": (
        "streamctl rescale -b kafka:9092 --application-id shop --state-dir /data --backup-dir ./before --execute"
    ),
    "See beforehand what growing to 12 partitions would involve": (
        "streamctl rescale -b kafka:9092 --application-id shop --topology topology.txt --partitions 12 --dry-run"
    ),
}
_KEYS = "Keys and partitions"

StateDirs = Annotated[list[Path] | None, state_dir_flag("Rebuild the tasks in this state.dir too. Repeatable.")]
Partitioners = Annotated[
    list[str] | None,
    flag(
        "--partitioner",
        panel=_KEYS,
        metavar="NAME",
        text="Assume this partitioner for stores with too few keys to prove theirs: murmur2 (Java), crc32 (librdkafka) "
        "or fnv1a (Sarama). Write STORE=NAME for one store. Repeatable.",
    ),
]
TopicPartitions = Annotated[
    list[str] | None,
    flag(
        "--topic-partitions",
        panel=_KEYS,
        metavar="TOPIC=N",
        text="The partition count that the application gives a named repartition topic. Repeatable.",
    ),
]
Partitions = Annotated[
    int | None,
    flag(
        "--partitions",
        panel=_KEYS,
        metavar="N",
        callback=within(1, 100_000),
        text="With --dry-run, show the plan for inputs that have grown to N partitions.",
    ),
]
InputTopics = Annotated[
    list[str] | None,
    flag(
        "--input-topics",
        panel=_KEYS,
        metavar="LIST",
        text="Assume the count of --partitions only for these input topics. Default: all inputs.",
    ),
]


def rescale(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    state_dir: StateDirs = None,
    partitioner: Partitioners = None,
    topic_partitions: TopicPartitions = None,
    partitions: Partitions = None,
    input_topics: InputTopics = None,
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
    """Fit the state to the partition counts that the inputs have now.

    Each record goes to the partition of its key, once the data has shown that the store is partitioned by its key.
    Stop every instance first. The present state is saved, so that `rollback` can undo the rescale.
    """
    from streamctl.application.evidence import Clues
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.rescale.plan import plan_rescale
    from streamctl.operations.rescale.values import RescaleRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    if partitions is not None and (execute or save_plan or not dry_run):
        raise UsageError("--partitions goes only with --dry-run.", "Add the partitions to the inputs yourself.")
    steps = Steps("rescale", output, properties, access, timeout, application_id, mode, scratch_dir, jobs, memory)
    planned = {"--partitioner": partitioner, "--topic-partitions": topic_partitions, "--partitions": partitions}
    made = steps.saved_plan(state_dir, {**planned, "--input-topics": input_topics, "--backup-dir": backup_dir})
    with steps.connected() as cluster:
        if made is None:
            request = RescaleRequest(
                partitioners=common.names_of(partitioner),
                topic_partitions=dict(map(_topic_and_count, common.names_of(topic_partitions))),
                partitions=partitions,
                input_topics=common.names_of(input_topics),
                **steps.request_fields(state_dir, Clues(like, topology, layout), backup_dir),
            )
            with output.progress("Examining keys") as on_progress:
                made = plan_rescale(cluster, request, **steps.resources(), on_progress=on_progress)
        steps.run(cluster, made)


def _topic_and_count(text: str) -> tuple[str, int]:
    topic, _, count = (part.strip() for part in text.partition("="))
    if not (topic and count.isdecimal() and len(count) < 7 and int(count)):
        raise UsageError(f"{text!r} is not a topic with a partition count.", "Write it as in by-region-repartition=8.")
    return topic, int(count)
