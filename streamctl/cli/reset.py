"""streamctl reset"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.options import CLUSTER, flag, state_dir_flag
from streamctl.errors import UsageError
from streamctl.operations.reset.offsets_file import parse_topic_list
from streamctl.output.report import Format
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration

EXAMPLES = {
    "TODO": "streamctl reset -b kafka:9092 --application-id shop --input-topics orders --state-dir /data --dry-run",
}

_OFFSETS, _TOPICS, _LOCAL, _ACTING = "Input offsets", "What is deleted", "Local state", "Acting"

SchemaRegistry = Annotated[
    str | None,
    flag(
        "--schema-registry",
        panel=CLUSTER,
        metavar="URL",
        variable="SCHEMA_REGISTRY",
        text="List the deleted topics' subjects.",
    ),
]

InputTopics = Annotated[
    list[str] | None,
    flag("--input-topics", panel=_OFFSETS, metavar="A,B:0,1", text="The topics, or partitions, to move."),
]
AllInputTopics = Annotated[
    bool, flag("--all-input-topics", panel=_OFFSETS, text="Those with commits, and those of --topology.")
]
IntermediateTopics = Annotated[
    list[str] | None,
    flag("--intermediate-topics", panel=_OFFSETS, metavar="A,B", text="Move these to their end. Deprecated in Kafka."),
]
ToEarliest = Annotated[bool, flag("--to-earliest", panel=_OFFSETS, text="To the log start. The default.")]
ToLatest = Annotated[bool, flag("--to-latest", panel=_OFFSETS, text="To the log end.")]
ToOffset = Annotated[int | None, flag("--to-offset", panel=_OFFSETS, metavar="N", text="To this offset.")]
ShiftBy = Annotated[
    int | None, flag("--shift-by", panel=_OFFSETS, metavar="N", text="From the commit; negative goes back.")
]
ToDatetime = Annotated[
    str | None, flag("--to-datetime", panel=_OFFSETS, metavar="TIME", text="To the first record from then on.")
]
ByDuration = Annotated[
    str | None, flag("--by-duration", panel=_OFFSETS, metavar="DURATION", text="The same, for this long ago.")
]
FromFile = Annotated[
    Path | None,
    flag("--from-file", panel=_OFFSETS, metavar="FILE", text="To the offsets that a Kafka tool exported or printed."),
]
OffsetsOnly = Annotated[bool, flag("--offsets-only", panel=_OFFSETS, text="Keep the state: delete and clear nothing.")]
OffsetsDir = Annotated[
    Path | None,
    flag(
        "--offsets-dir",
        panel=_OFFSETS,
        metavar="DIR",
        variable="OFFSETS_DIR",
        text="Save the old offsets here. Default: the working directory.",
    ),
]

InternalTopics = Annotated[
    list[str] | None, flag("--internal-topics", panel=_TOPICS, metavar="A,B", text="Delete only these.")
]
DeleteTopic = Annotated[
    list[str] | None,
    flag("--delete-topic", panel=_TOPICS, metavar="TOPIC", text="It is the application's own. Repeatable."),
]
KeepTopic = Annotated[
    list[str] | None, flag("--keep-topic", panel=_TOPICS, metavar="TOPIC", text="It must stay. Repeatable.")
]
Strict = Annotated[bool, flag("--strict", panel=_TOPICS, text="Delete no topic by its name alone.")]
DeleteGroup = Annotated[bool, flag("--delete-group", panel=_TOPICS, text="Delete the group before committing.")]
DeleteSubjects = Annotated[
    bool, flag("--delete-subjects", panel=_TOPICS, text="Delete the topics' subjects from the registry.")
]
BackupDir = Annotated[
    Path | None,
    flag("--backup-dir", panel=_TOPICS, metavar="DIR", text="First save the changelogs here, as log segments."),
]

StateDirs = Annotated[list[Path] | None, state_dir_flag("Clear the application's state here. Repeatable.", _LOCAL)]
LocalOnly = Annotated[bool, flag("--local-only", panel=_LOCAL, text="Clear only that, with no broker.")]
Tasks = Annotated[
    list[str] | None, flag("--task", panel=_LOCAL, metavar="ID", text="With --local-only: only this task. Repeatable.")
]
Once = Annotated[
    str | None,
    flag("--once", panel=_LOCAL, metavar="TOKEN", text="With --local-only: only the first time for this token."),
]

Execute = Annotated[bool, flag("--execute", panel=_ACTING, text="Act without asking.")]
DryRun = Annotated[bool, flag("--dry-run", panel=_ACTING, text="Show the plan; change nothing.")]
SavePlan = Annotated[
    Path | None, flag("--save-plan", panel=_ACTING, metavar="FILE", text="Write the plan as JSON, for review.")
]
Plan = Annotated[Path | None, flag("--plan", panel=_ACTING, metavar="FILE", text="Take exactly this saved plan.")]
Wait = Annotated[
    str | None, flag("--wait", panel=_ACTING, metavar="DURATION", text="Wait this long for the application to stop.")
]
Force = Annotated[bool, flag("--force", panel=_ACTING, text="Evict classic members that linger in the group.")]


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
    """Start an application over: move its inputs, delete its internal topics, clear its local state."""
    from streamctl.cli.reset_steps import Steps, target_of
    from streamctl.operations.reset.values import ResetRequest
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    if execute and (dry_run or save_plan):
        raise UsageError("--execute goes with neither --dry-run nor --save-plan.")
    if not (execute or dry_run or save_plan or output.can_ask):
        raise UsageError("There is no terminal at which to confirm the reset.", "Pass --dry-run or --execute.")
    if plan and to_earliest:
        raise UsageError("--plan does not go with a target for offsets.")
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
    with steps.connected(bootstrap_server, schema_registry, timeout):
        if dry_run or save_plan:
            steps.preview(save_plan)
        else:
            access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
            steps.act(wait=seconds, ask=not execute, offsets_dir=offsets_dir, access=access)
