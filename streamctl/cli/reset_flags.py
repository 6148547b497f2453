"""The flags that only reset has."""

from pathlib import Path
from typing import Annotated

from streamctl.cli.options import CLUSTER, flag, state_dir_flag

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
