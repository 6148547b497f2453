"""The flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamctl.output.report import Format
from streamctl.serdes.choice import NAMES

CLUSTER, EVIDENCE, SELECTION, GENERAL = "Cluster", "Learning the stores", "Selection", "General"
SHOWING, GATE = "What to show", "Gate"

ALIASES = {"bootstrap-servers": "bootstrap-server", "config-file": "command-config"}
"""Kafka's older spellings. As second names of their flags they would not fit a narrow --help."""


def flag(*names: str, panel: str, text: str, metavar: str = " ", variable: str | None = None, **more: Any) -> Any:
    return typer.Option(
        *names,
        help=text,
        metavar=metavar,
        envvar=variable and f"STREAMCTL_{variable}",
        rich_help_panel=panel,
        show_default=False,
        show_envvar=False,
        **more,
    )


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
        text="The cluster. Also --bootstrap-servers.",
    ),
]
CommandConfig = Annotated[
    Path | None,
    flag(
        "--command-config",
        panel=CLUSTER,
        metavar="FILE",
        variable="COMMAND_CONFIG",
        text="Client settings, or the application's own properties. Also --config-file.",
    ),
]
CommandProperty = Annotated[
    list[str] | None,
    flag("--command-property", "-X", panel=CLUSTER, metavar="NAME=VALUE", text="One setting. Repeatable."),
]
Timeout = Annotated[
    str,
    flag(
        "--timeout",
        panel=CLUSTER,
        metavar="DURATION",
        variable="TIMEOUT",
        text="For each wait on the network. Default: 30s.",
    ),
]
MaxRate = Annotated[
    str | None,
    flag("--max-rate", panel=CLUSTER, metavar="SIZE", variable="MAX_RATE", text="Fetch no more a second, as in 50MiB."),
]
FromLogDir = Annotated[
    list[Path] | None,
    flag(
        "--from-log-dir",
        panel=CLUSTER,
        metavar="DIR",
        text="Read a broker's log directory instead. Repeatable.",
    ),
]
TopicSettings = Annotated[
    list[str] | None,
    flag("--topic-setting", panel=CLUSTER, metavar="NAME=VALUE", text="A log directory has none. Repeatable."),
]

ApplicationId = Annotated[
    str | None,
    flag("--application-id", panel=SELECTION, metavar="ID", variable="APPLICATION_ID", text="The application."),
]
Tasks = Annotated[
    list[str] | None,
    flag("--task", panel=SELECTION, metavar="ID", text="Only this task, as in 0_1 or global. Repeatable."),
]
Topics = Annotated[
    list[str] | None,
    flag("--topic", panel=SELECTION, metavar="NAME", text="Any topic. Repeatable. Default: all of the application's."),
]
Stores = Annotated[
    list[str] | None, flag("--store", panel=SELECTION, metavar="NAME", text="Only this store. Repeatable.")
]
Partitions = Annotated[
    list[int] | None,
    flag("--partition", panel=SELECTION, metavar="N", callback=within(0), text="Only this partition. Repeatable."),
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
    flag("--until-time", panel=SELECTION, metavar="TIME", text="Stop each changelog at its first later record."),
]
MissingOk = Annotated[
    bool,
    flag(
        "--missing-ok",
        panel=SELECTION,
        variable="MISSING_OK",
        text="Exit 0 if the state, topics or group do not exist.",
    ),
]

Like = Annotated[
    Path | None,
    flag("--like", panel=EVIDENCE, metavar="DIR", variable="LIKE", text="Any copy of the application's state."),
]
TopologyFile = Annotated[
    Path | None,
    flag(
        "--topology",
        panel=EVIDENCE,
        metavar="FILE",
        variable="TOPOLOGY",
        text="The text of Topology.describe().",
    ),
]
LayoutFile = Annotated[
    Path | None,
    flag(
        "--layout",
        panel=EVIDENCE,
        metavar="FILE",
        variable="LAYOUT",
        text="A layout file, as discover --save writes.",
    ),
]
KafkaVersion = Annotated[
    str | None,
    flag(
        "--kafka-version",
        panel=SELECTION,
        metavar="X.Y",
        variable="KAFKA_VERSION",
        text="The Streams version that will open the state.",
    ),
]
ProcessingGuarantee = Annotated[
    str | None,
    flag(
        "--processing-guarantee",
        panel=SELECTION,
        metavar="NAME",
        variable="PROCESSING_GUARANTEE",
        text="at_least_once or exactly_once_v2. Default: that of --command-config.",
    ),
]
AssumeDefaults = Annotated[
    bool,
    flag("--assume-defaults", panel=EVIDENCE, text="Take the DSL's defaults where the evidence is open."),
]

KeyFormat = Annotated[
    str | None,
    flag(
        "--key-format",
        panel=SHOWING,
        metavar="FORMAT",
        text=f"{', '.join(NAMES)}; avro:FILE, protobuf:FILE#MESSAGE.",
        autocompletion=lambda: list(NAMES),
    ),
]
ValueFormat = Annotated[
    str | None,
    flag(
        "--value-format",
        panel=SHOWING,
        metavar="FORMAT",
        text="The same. auto shows text, what the registry knows, or hex.",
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
        text="Default: schema.registry.url of --command-config.",
    ),
]

Purge = Annotated[bool, flag("--purge", panel=GENERAL, text="Keep no backup of local state.")]
Jobs = Annotated[
    int | None,
    flag(
        "--jobs",
        "-j",
        panel=GENERAL,
        metavar="N",
        variable="JOBS",
        callback=within(1),
        text="Partitions at a time. Default: one per core.",
    ),
]
Memory = Annotated[
    str | None,
    flag(
        "--memory",
        panel=GENERAL,
        metavar="SIZE",
        variable="MEMORY",
        text="For all processes together. Default: 1GiB, or what the container allows.",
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
        text="Where reading keeps temporary files.",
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
        text="table (default), json, jsonl, csv or markdown.",
    ),
]
Debug = Annotated[bool, flag("--debug", panel=GENERAL, variable="DEBUG", text="Show the traceback of a failure.")]


def state_dir_flag(text: str, panel: str = SELECTION) -> Any:
    return flag("--state-dir", panel=panel, metavar="DIR", variable="STATE_DIR", text=text)


StateDir = Annotated[Path | None, state_dir_flag("The application's state.dir.")]
