"""The flags with which the repairs and reset preview or carry out a plan."""

from pathlib import Path
from typing import Annotated

from streamctl.cli.options import CLUSTER, flag, within

ACTING = "Preview and execution"

Execute = Annotated[bool, flag("--execute", panel=ACTING, text="Carry out the plan without asking for confirmation.")]
DryRun = Annotated[bool, flag("--dry-run", panel=ACTING, text="Show the plan, and change nothing.")]
SavePlan = Annotated[
    Path | None,
    flag(
        "--save-plan",
        panel=ACTING,
        metavar="FILE",
        text="Save the plan in FILE as JSON, for review, and change nothing. Apply it with --plan.",
    ),
]
Plan = Annotated[
    Path | None,
    flag(
        "--plan",
        panel=ACTING,
        metavar="FILE",
        text="Use the plan that --save-plan wrote to FILE. Fails if the plan is out of date.",
    ),
]
Wait = Annotated[
    str | None,
    flag(
        "--wait",
        panel=ACTING,
        metavar="DURATION",
        text="Wait up to DURATION, such as 2m, for the application to stop.",
    ),
]
ReplicationFactor = Annotated[
    int | None,
    flag(
        "--replication-factor",
        panel=CLUSTER,
        metavar="N",
        callback=within(1, 2**15 - 1),
        text="Create topics with N replicas. Default: the settings file's replication.factor, or else that of the "
        "application's other topics, or else the broker's default.",
    ),
]
SchemaRegistry = Annotated[
    str | None,
    flag(
        "--schema-registry",
        panel=CLUSTER,
        metavar="URL",
        variable="SCHEMA_REGISTRY",
        text="Also copy or restore the topics' subjects in this schema registry. "
        "Default: schema.registry.url in the settings file.",
    ),
]
BackupDir = Annotated[
    Path | None,
    flag(
        "--backup-dir",
        panel=ACTING,
        metavar="DIR",
        text="Save what is overwritten in this new directory. Default: a new one in the working directory.",
    ),
]
