"""The flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamctl.output.report import Format
from streamctl.serdes.choice import NAMES

CLUSTER, EVIDENCE, SELECTION, GENERAL = "Cluster", "Learning the stores", "Selection", "General"
SHOWING, GATE, SNAPSHOTS = "What to show", "Gate", "Snapshots"

ALIASES = {"bootstrap-servers": "bootstrap-server", "config-file": "command-config"}
"""Kafka's older spellings. As second names of their flags they would not fit a narrow --help."""


def flag(*names: str, panel: str, text: str, metavar: str = " ", variable: str | None = None, **more: Any) -> Any:
    """A flag whose `metavar` is N takes a whole number."""
    return typer.Option(
        *names,
        help=text,
        metavar=metavar,
        envvar=variable and f"STREAMCTL_{variable}",
        rich_help_panel=panel,
        show_default=False,
        show_envvar=False,
        parser=_whole_number if metavar == "N" else None,
        **more,
    )


def _whole_number(given: str | int) -> int:
    """Templates often write 2 as 2.0, which typer's own type refuses."""
    try:
        return int(re.sub(r"\.0+\s*$", "", str(given)))
    except ValueError as error:
        raise typer.BadParameter(f"{given!r} is not a whole number.") from error


def within(least: int, most: int = 2**63 - 1) -> Callable[[Any], Any]:
    """A callback for a number, or a repeated one. With typer's own bounds, --help would show `[x>=0]`."""

    def check(given: Any) -> Any:
        for number in given if isinstance(given, list | tuple) else [given]:
            if number is not None and not least <= number <= most:
                raise typer.BadParameter(
                    f"it must be at least {least}." if number < least else f"it can be at most {most}."
                )
        return given

    return check


BootstrapServer = Annotated[
    str | None,
    flag(
        "--bootstrap-server",
        "-b",
        panel=CLUSTER,
        metavar="HOST:PORT",
        variable="BOOTSTRAP_SERVER",
        text="The Kafka brokers to connect to, separated by commas. Also --bootstrap-servers.",
    ),
]
CommandConfig = Annotated[
    Path | None,
    flag(
        "--command-config",
        panel=CLUSTER,
        metavar="FILE",
        variable="COMMAND_CONFIG",
        text="A file of Kafka client settings, or the application's own properties or YAML. Also --config-file.",
    ),
]
CommandProperty = Annotated[
    list[str] | None,
    flag(
        "--command-property",
        "-X",
        panel=CLUSTER,
        metavar="NAME=VALUE",
        text="Set one Kafka setting, overriding the settings file. Repeatable.",
    ),
]
_RETRY = "Retry a failed request until DURATION has passed with no progress. Default: 30s."
Timeout = Annotated[str, flag("--timeout", panel=CLUSTER, metavar="DURATION", variable="TIMEOUT", text=_RETRY)]
StorageTimeout = Annotated[str, flag("--timeout", panel=GENERAL, metavar="DURATION", variable="TIMEOUT", text=_RETRY)]
MaxRate = Annotated[
    str | None,
    flag(
        "--max-rate",
        panel=CLUSTER,
        metavar="SIZE",
        variable="MAX_RATE",
        text="Limit reading from the brokers to SIZE per second, such as 50MiB.",
    ),
]
FromLogDir = Annotated[
    list[Path] | None,
    flag(
        "--from-log-dir",
        panel=CLUSTER,
        metavar="DIR",
        text="Read topics from a broker's log directory on disk, with no running cluster. Repeatable.",
    ),
]
TopicSettings = Annotated[
    list[str] | None,
    flag(
        "--topic-setting",
        panel=CLUSTER,
        metavar="NAME=VALUE",
        text="Assume this topic setting, such as cleanup.policy=compact, where the topic's own cannot be read "
        "(--from-log-dir). Repeatable.",
    ),
]

SnapshotId = Annotated[
    str | None,
    flag(
        "--snapshot",
        panel=SNAPSHOTS,
        metavar="ID",
        text="Use this snapshot of --from-snapshot, as `streamctl snapshot list` shows it. Default: the newest.",
    ),
]

ApplicationId = Annotated[
    str | None,
    flag(
        "--application-id",
        panel=SELECTION,
        metavar="ID",
        variable="APPLICATION_ID",
        text="The application.id of the Streams application.",
    ),
]
Tasks = Annotated[
    list[str] | None,
    flag("--task", panel=SELECTION, metavar="ID", text="Select only this task, such as 0_1 or global. Repeatable."),
]
Topics = Annotated[
    list[str] | None,
    flag(
        "--topic",
        panel=SELECTION,
        metavar="NAME",
        text="Read this topic, of any application. Repeatable. Default: all of the application's topics.",
    ),
]
Stores = Annotated[
    list[str] | None, flag("--store", panel=SELECTION, metavar="NAME", text="Select only this store. Repeatable.")
]
Partitions = Annotated[
    list[int] | None,
    flag(
        "--partition", panel=SELECTION, metavar="N", callback=within(0), text="Select only this partition. Repeatable."
    ),
]
UntilOffset = Annotated[
    int | None,
    flag(
        "--until-offset",
        panel=SELECTION,
        metavar="N",
        callback=within(0),
        text="Apply no changelog record after this offset.",
    ),
]
UntilTime = Annotated[
    str | None,
    flag(
        "--until-time",
        panel=SELECTION,
        metavar="TIME",
        text="Stop reading each changelog at its first record after TIME (ISO 8601 or epoch milliseconds).",
    ),
]
MissingOk = Annotated[
    bool,
    flag(
        "--missing-ok",
        panel=SELECTION,
        variable="MISSING_OK",
        text="Exit 0 if the application's state, topics or group do not exist, as on a first deployment.",
    ),
]

Like = Annotated[
    Path | None,
    flag(
        "--like",
        panel=EVIDENCE,
        metavar="DIR",
        variable="LIKE",
        text="Learn the stores from this copy of the application's state directory, which may be old.",
    ),
]
TopologyFile = Annotated[
    Path | None,
    flag(
        "--topology",
        panel=EVIDENCE,
        metavar="FILE",
        variable="TOPOLOGY",
        text="Learn the stores and tasks from this file, which holds the output of Topology.describe().",
    ),
]
LayoutFile = Annotated[
    Path | None,
    flag(
        "--layout",
        panel=EVIDENCE,
        metavar="FILE",
        variable="LAYOUT",
        text="Take the stores from this layout file, which `streamctl discover --save FILE` writes.",
    ),
]
KafkaVersion = Annotated[
    str | None,
    flag(
        "--kafka-version",
        panel=SELECTION,
        metavar="X.Y",
        variable="KAFKA_VERSION",
        text="The Kafka Streams version that will open the state, such as 4.4.",
    ),
]
ProcessingGuarantee = Annotated[
    str | None,
    flag(
        "--processing-guarantee",
        panel=SELECTION,
        metavar="NAME",
        variable="PROCESSING_GUARANTEE",
        text="The application's guarantee: at_least_once or exactly_once_v2. Default: as in the settings file.",
    ),
]
AssumeDefaults = Annotated[
    bool,
    flag(
        "--assume-defaults",
        panel=EVIDENCE,
        text="Assume the Streams DSL's defaults for whatever cannot be learned about a store.",
    ),
]

KeyFormat = Annotated[
    str | None,
    flag(
        "--key-format",
        panel=SHOWING,
        metavar="FORMAT",
        text=f"The format of keys: {', '.join(NAMES)}, avro:FILE or protobuf:FILE#MESSAGE.",
        autocompletion=lambda: list(NAMES),
    ),
]
ValueFormat = Annotated[
    str | None,
    flag(
        "--value-format",
        panel=SHOWING,
        metavar="FORMAT",
        text="The format of values, such as string, long, json or avro (any that --key-format takes). "
        "Default: auto, which shows text as text, decodes what the schema registry knows, and shows the rest as hex.",
        autocompletion=lambda: list(NAMES),
    ),
]
SchemaRegistry = Annotated[
    str | None,
    flag(
        "--schema-registry",
        panel=SHOWING,
        metavar="URL",
        variable="SCHEMA_REGISTRY",
        text="The URL of the schema registry. Default: schema.registry.url in the settings file.",
    ),
]

Purge = Annotated[
    bool, flag("--purge", panel=GENERAL, text="Keep no backup of the local state that is cleared or replaced.")
]
Jobs = Annotated[
    int | None,
    flag(
        "--jobs",
        "-j",
        panel=GENERAL,
        metavar="N",
        variable="JOBS",
        callback=within(1),
        text="Use N cores, each for one partition at a time. Default: all cores, or a container's CPU limit.",
    ),
]
Memory = Annotated[
    str | None,
    flag(
        "--memory",
        panel=GENERAL,
        metavar="SIZE",
        variable="MEMORY",
        text="Limit the memory of all streamctl processes together. Default: 1GiB, or less in a small container.",
    ),
]
ScratchDir = Annotated[
    Path | None,
    flag(
        "--scratch-dir",
        panel=GENERAL,
        metavar="DIR",
        variable="SCRATCH_DIR",
        exists=True,
        file_okay=False,
        text="Keep temporary files in this directory.",
    ),
]
OutputFormat = Annotated[
    Format,
    flag(
        "--output",
        "-o",
        panel=GENERAL,
        metavar="FORMAT",
        variable="OUTPUT",
        text="The output format: table (default), json, jsonl, csv or markdown.",
    ),
]
MetricsOrOtherFormat = Annotated[
    Format,
    flag(
        "--output",
        "-o",
        panel=GENERAL,
        metavar="FORMAT",
        variable="OUTPUT",
        text="The output format: table (default), json, jsonl, csv, markdown, or prometheus for metrics.",
    ),
]
Debug = Annotated[bool, flag("--debug", panel=GENERAL, variable="DEBUG", text="Show the traceback of a failure.")]


def state_dir_flag(text: str, panel: str = SELECTION) -> Any:
    return flag("--state-dir", panel=panel, metavar="DIR", variable="STATE_DIR", text=text)


def from_snapshot_flag(text: str, panel: str = SNAPSHOTS) -> Any:
    return flag("--from-snapshot", panel=panel, metavar="URL", text=text)


_STATE_DIR = "The application's state.dir: the directory above <application.id>/."
StateDir = Annotated[Path | None, state_dir_flag(_STATE_DIR)]
StateDirToRead = Annotated[
    Path | None, state_dir_flag(f"{_STATE_DIR} Default: as in the settings file, or else Streams' /tmp/kafka-streams.")
]
