"""streamctl reset"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import CLUSTER, flag, state_dir_flag
from streamctl.cli.repair_options import DryRun, Plan, SavePlan, Wait
from streamctl.errors import UsageError
from streamctl.operations.reset.offsets_file import parse_topic_list
from streamctl.output.report import Format
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration

EXAMPLES = {
    "Preview reprocessing from the start": (
        "streamctl reset -b kafka:9092 --application-id shop --input-topics orders --state-dir /data --dry-run"
    ),
    "Skip one record, and keep the state": (
        "streamctl reset -b kafka:9092 --application-id shop --input-topics orders:0 --shift-by 1 --offsets-only "
        "--execute"
    ),
    "Clear the local state of another instance": (
        "streamctl reset --local-only --application-id shop --state-dir /data --execute"
    ),
}

_OFFSETS, _TOPICS, _LOCAL, _ACTING = "Input offsets", "What is deleted", "Local state", "Preview and execution"

SchemaRegistry = Annotated[
    str | None,
    flag(
        "--schema-registry",
        panel=CLUSTER,
        metavar="URL",
        variable="SCHEMA_REGISTRY",
        text="List the subjects that the deleted topics have in this Schema Registry.",
    ),
]

InputTopics = Annotated[
    list[str] | None,
    flag(
        "--input-topics",
        panel=_OFFSETS,
        metavar="A,B:0,1",
        text="Move the committed offsets of these input topics. To move only some partitions, write orders:0,1.",
    ),
]
AllInputTopics = Annotated[
    bool,
    flag(
        "--all-input-topics",
        panel=_OFFSETS,
        text="Move every input topic on which the group has committed offsets, and every source topic of --topology.",
    ),
]
IntermediateTopics = Annotated[
    list[str] | None,
    flag(
        "--intermediate-topics",
        panel=_OFFSETS,
        metavar="A,B",
        text="Move the offsets of these through() topics to their end. Deprecated in Kafka.",
    ),
]
ToEarliest = Annotated[
    bool,
    flag(
        "--to-earliest", panel=_OFFSETS, text="Move each input partition to its earliest offset. This is the default."
    ),
]
ToLatest = Annotated[bool, flag("--to-latest", panel=_OFFSETS, text="Move each input partition to its end.")]
ToOffset = Annotated[
    int | None, flag("--to-offset", panel=_OFFSETS, metavar="N", text="Move each input partition to offset N.")
]
ShiftBy = Annotated[
    int | None,
    flag(
        "--shift-by",
        panel=_OFFSETS,
        metavar="N",
        text="Move each committed offset forward by N, or back if N is negative.",
    ),
]
ToDatetime = Annotated[
    str | None,
    flag(
        "--to-datetime",
        panel=_OFFSETS,
        metavar="TIME",
        text="Move each input partition to its first record at or after TIME (ISO 8601 or epoch milliseconds).",
    ),
]
ByDuration = Annotated[
    str | None,
    flag(
        "--by-duration",
        panel=_OFFSETS,
        metavar="DURATION",
        text="Move each input partition to its first record of the last DURATION, such as PT1H or 90m.",
    ),
]
FromFile = Annotated[
    Path | None,
    flag(
        "--from-file",
        panel=_OFFSETS,
        metavar="FILE",
        text="Move to the offsets in FILE, as saved by an earlier reset, or exported or printed by a Kafka tool.",
    ),
]
OffsetsOnly = Annotated[
    bool,
    flag("--offsets-only", panel=_OFFSETS, text="Move the offsets only. Keep the internal topics and the local state."),
]
OffsetsDir = Annotated[
    Path | None,
    flag(
        "--offsets-dir",
        panel=_OFFSETS,
        metavar="DIR",
        variable="OFFSETS_DIR",
        text="Save the old offsets as a CSV file in DIR. Default: --backup-dir, or else the working directory.",
    ),
]

InternalTopics = Annotated[
    list[str] | None,
    flag(
        "--internal-topics",
        panel=_TOPICS,
        metavar="A,B",
        text="Delete only these internal topics, and keep the others.",
    ),
]
DeleteTopic = Annotated[
    list[str] | None,
    flag(
        "--delete-topic",
        panel=_TOPICS,
        metavar="TOPIC",
        text="Confirm that TOPIC belongs to the application, and delete it. Repeatable.",
    ),
]
KeepTopic = Annotated[
    list[str] | None,
    flag(
        "--keep-topic",
        panel=_TOPICS,
        metavar="TOPIC",
        text="Keep TOPIC, even if it is an internal topic of the application. Repeatable.",
    ),
]
Strict = Annotated[
    bool,
    flag(
        "--strict",
        panel=_TOPICS,
        text="Refuse to reset if a topic's name is the only evidence that the topic belongs to the application.",
    ),
]
DeleteGroup = Annotated[
    bool,
    flag(
        "--delete-group",
        panel=_TOPICS,
        text="Delete the group, then commit its offsets again. A streams-protocol group then forgets its topology.",
    ),
]
DeleteSubjects = Annotated[
    bool,
    flag("--delete-subjects", panel=_TOPICS, text="Soft-delete the Schema Registry subjects of the deleted topics."),
]
BackupDir = Annotated[
    Path | None,
    flag(
        "--backup-dir",
        panel=_TOPICS,
        metavar="DIR",
        text="Save the changelogs and commits in DIR first, so that `streamctl rollback` can undo the reset.",
    ),
]

StateDirs = Annotated[
    list[Path] | None, state_dir_flag("Clear the application's local state in this state.dir. Repeatable.", _LOCAL)
]
LocalOnly = Annotated[
    bool, flag("--local-only", panel=_LOCAL, text="Clear only the local state. No broker is contacted.")
]
Tasks = Annotated[
    list[str] | None,
    flag(
        "--task", panel=_LOCAL, metavar="ID", text="Clear only this task, such as 0_1. Needs --local-only. Repeatable."
    ),
]
Once = Annotated[
    str | None,
    flag(
        "--once",
        panel=_LOCAL,
        metavar="TOKEN",
        text="Clear each state directory only the first time that TOKEN is given, as in an init container. "
        "Needs --local-only.",
    ),
]

Execute = Annotated[bool, flag("--execute", panel=_ACTING, text="Carry out the reset without asking for confirmation.")]
Force = Annotated[
    bool,
    flag(
        "--force",
        panel=_ACTING,
        text="Evict stopped instances that are still members of the group (classic protocol only).",
    ),
]


def reset(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    schema_registry: SchemaRegistry = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    missing_ok: shared.MissingOk = False,
    input_topics: InputTopics = None,
    all_input_topics: AllInputTopics = False,
    intermediate_topics: IntermediateTopics = None,
    to_earliest: ToEarliest = False,
    to_latest: ToLatest = False,
    to_offset: ToOffset = None,
    shift_by: ShiftBy = None,
    to_datetime: ToDatetime = None,
    by_duration: ByDuration = None,
    from_file: FromFile = None,
    offsets_only: OffsetsOnly = False,
    offsets_dir: OffsetsDir = None,
    internal_topics: InternalTopics = None,
    delete_topic: DeleteTopic = None,
    keep_topic: KeepTopic = None,
    strict: Strict = False,
    delete_group: DeleteGroup = False,
    delete_subjects: DeleteSubjects = False,
    backup_dir: BackupDir = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    state_dir: StateDirs = None,
    local_only: LocalOnly = False,
    task: Tasks = None,
    once: Once = None,
    execute: Execute = False,
    dry_run: DryRun = False,
    save_plan: SavePlan = None,
    plan: Plan = None,
    wait: Wait = None,
    force: Force = False,
    purge: shared.Purge = False,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Reset an application, so that it processes its input again.

    Moves the committed offsets of the input topics, deletes the internal topics and clears the local state.

    Stop every instance first. To be able to undo the reset, pass --backup-dir. To keep the state, pass --offsets-only.
    """
    from streamctl.cli.reset_steps import Steps, target_of
    from streamctl.operations.reset.values import ResetRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    if execute and (dry_run or save_plan):
        raise UsageError("--execute cannot be combined with --dry-run or --save-plan.")
    if not (execute or dry_run or save_plan or output.can_ask):
        raise UsageError(
            "There is no terminal at which to confirm the reset.",
            "Pass --dry-run to see the plan, or --execute to carry it out.",
        )
    if plan and to_earliest:
        raise UsageError("--plan cannot be combined with an offset target, such as --to-earliest.")
    seconds = 0 if wait is None else parse_duration(wait) / 1000
    properties = Properties.load(command_config, command_property or (), application_id)
    names_topics = all_input_topics or not (local_only or offsets_only)
    request = ResetRequest(
        application_id=properties.application_id(application_id, names_topics=names_topics),
        input_topics=parse_topic_list(common.filled(input_topics)),
        all_input_topics=all_input_topics,
        intermediate_topics=tuple(common.names_of(intermediate_topics)),
        read_committed=properties.consumer("isolation.level") == "read_committed",
        uncommitted_at_start=properties.consumer("auto.offset.reset") == "earliest",
        internal_topics=tuple(common.names_of(internal_topics)),
        delete_topics=tuple(common.names_of(delete_topic)),
        keep_topics=tuple(common.names_of(keep_topic)),
        strict=strict,
        topology=topology,
        layout=layout,
        state_dirs=state_dir or list(filter(None, [properties.state_dir(None)])),
        tasks=tuple(common.tasks_of(task)),
        once=once,
        purge=purge,
        offsets_only=offsets_only,
        delete_group=delete_group,
        delete_subjects=delete_subjects,
        backup_dir=backup_dir,
        force=force,
        missing_ok=missing_ok,
    )
    target = target_of(request, to_earliest, to_latest, to_offset, shift_by, to_datetime, by_duration, from_file)
    steps = Steps(output, replace(request, target=target), properties, plan, local_only=local_only)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    with steps.connected(bootstrap_server, schema_registry, timeout):
        if dry_run or save_plan:
            steps.preview(save_plan, access)
        else:
            steps.act(wait=seconds, ask=not execute, offsets_dir=offsets_dir, access=access)
