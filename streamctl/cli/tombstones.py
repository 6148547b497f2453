"""streamctl tombstones"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli.formats import Formats, serdes_of
from streamctl.cli.options import SELECTION, SHOWING, flag, within
from streamctl.errors import UsageError
from streamctl.model.topics import LogSource
from streamctl.operations.erasure.search_keys import read_keys
from streamctl.output.report import Format
from streamctl.output.streams import Output
from streamctl.serdes.builtin import KeyFormats
from streamctl.settings.properties import Properties, parse_assignments

if TYPE_CHECKING:
    from streamctl.application.topic_choice import TopicChoice
    from streamctl.operations.erasure.values import ErasureRequest

EXAMPLES = {
    "List a topic's tombstones, and when each can be removed": "streamctl tombstones -b kafka:9092 --topic customers",
    "Check that a key is gone from an application's topics and local state": (
        "streamctl tombstones -b kafka:9092 --application-id shop --state-dir /data --key alice"
    ),
    "Check many keys, in an input topic too": (
        "streamctl tombstones -b kafka:9092 --application-id shop --topic orders --keys-from keys.txt"
    ),
}
_ERASURE = "Erasure check"


def tombstones(
    context: typer.Context,
    application_id: shared.ApplicationId = None,
    topic: Annotated[
        list[str] | None,
        flag(
            "--topic",
            panel=SELECTION,
            metavar="NAME",
            text="Read this topic instead of the application's topics. With --key, search this topic as well as the "
            "application's. Repeatable.",
        ),
    ] = None,
    partition: shared.Partitions = None,
    missing_ok: shared.MissingOk = False,
    key: Annotated[
        list[str] | None,
        flag(
            "--key",
            panel=_ERASURE,
            metavar="KEY",
            text="Check that KEY is gone, and exit 3 if it is found. Repeatable.",
        ),
    ] = None,
    keys_from: Annotated[
        list[Path] | None,
        flag(
            "--keys-from",
            panel=_ERASURE,
            metavar="FILE",
            text="Check that the keys in FILE, one on each line, are gone. Repeatable.",
        ),
    ] = None,
    state_dir: Annotated[
        Path | None,
        shared.state_dir_flag("Also search the stores and backups in this state.dir for the keys.", _ERASURE),
    ] = None,
    from_snapshot: Annotated[
        str | None,
        shared.from_snapshot_flag(
            "Also search all the snapshots in this directory or bucket for the keys. A cluster is then optional.",
            _ERASURE,
        ),
    ] = None,
    store: Annotated[
        list[str] | None,
        flag(
            "--store",
            panel=_ERASURE,
            metavar="NAME",
            text="Search only this store of the application, and its changelog. Repeatable.",
        ),
    ] = None,
    in_values: Annotated[
        bool, flag("--in-values", panel=_ERASURE, text="Also search record and row values for the keys.")
    ] = False,
    all_partitions: Annotated[
        bool,
        flag(
            "--all-partitions",
            panel=_ERASURE,
            text="Confirm that the directories of --from-log-dir hold every partition of the topics.",
        ),
    ] = False,
    key_format: shared.KeyFormat = None,
    schema_registry: shared.SchemaRegistry = None,
    limit: Annotated[
        int | None,
        flag(
            "--limit",
            panel=SHOWING,
            metavar="N",
            callback=within(0),
            text="List at most N tombstones. The counts still cover all of them.",
        ),
    ] = None,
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
    """List a topic's tombstones, or check that a deleted key is really gone.

    With --key or --keys-from, the command searches topics, local state and snapshots for the keys. It changes nothing.
    """
    from streamctl.application.evidence import Clues
    from streamctl.application.topic_choice import TopicChoice
    from streamctl.operations.erasure.values import ErasureRequest

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    application_id = properties.application_id(application_id)
    formats = Formats(
        serdes_of(properties, schema_registry, timeout), layout, key_format, application_id=application_id
    )
    resources = common.resources_of(jobs, memory)
    common.start_workers(context, resources)
    settings = parse_assignments(topic_setting or (), "--topic-setting")
    keys = [*(key or ()), *(each for path in keys_from or () for each in read_keys(path))]
    if keys and (partition or limit is not None):
        raise UsageError(
            "--partition and --limit cannot be used with --key or --keys-from, which must search everything."
        )
    if not keys and (store or in_values or all_partitions or from_snapshot is not None):
        raise UsageError("--store, --in-values, --all-partitions and --from-snapshot need --key or --keys-from.")
    choice = TopicChoice(
        topics=common.names_of(topic),
        application_id=application_id,
        clues=Clues(like, topology, layout),
        state_dir=properties.state_dir(state_dir),
        partitions=partition or (),
        scratch_dir=scratch_dir,
    )
    request = ErasureRequest(
        keys=keys,
        key_format=formats.common_keys(common.names_of(store)) if keys else "auto",
        application_id=choice.application_id,
        topics=choice.topics,
        stores=common.names_of(store),
        state_dir=choice.state_dir,
        clues=choice.clues,
        in_values=in_values,
        all_partitions=all_partitions,
        missing_ok=missing_ok,
        scratch_dir=scratch_dir,
        repository=None if from_snapshot is None else common.repository_of(from_snapshot, timeout),
    )
    if request.repository and not common.names_a_source(properties, bootstrap_server, from_log_dir):
        with common.tolerating_absence(missing_ok, "tombstones", output):
            _check(None, request, resources, output)
        return
    with (
        common.source_of(properties, bootstrap_server, from_log_dir, timeout, max_rate) as source,
        common.tolerating_absence(missing_ok, "tombstones", output),
    ):
        if keys:
            _check(source, request, resources, output)
        else:
            _list(source, choice, settings, (formats.keys, limit), resources, output)


def _check(source: LogSource | None, request: "ErasureRequest", resources: common.Resources, output: Output) -> None:
    from streamctl.operations.erasure.run import check_erasure
    from streamctl.output.reports.erasure import erasure_report

    with output.progress("Searching") as on_progress:
        erasure = check_erasure(source, request, **resources, on_progress=on_progress)
    output.conclude(erasure_report(erasure))


def _list(
    source: LogSource,
    choice: "TopicChoice",
    settings: dict[str, str],
    showing: tuple[KeyFormats, int | None],
    resources: common.Resources,
    output: Output,
) -> None:
    from streamctl.operations.tombstones.listing import list_tombstones
    from streamctl.output.reports.tombstones import tombstones_report

    with ExitStack() as stack:
        with output.progress("Reading") as on_progress:
            listing = list_tombstones(source, choice, topic_settings=settings, **resources, on_progress=on_progress)
            report = tombstones_report(stack.enter_context(listing), *showing)
        output.show(report)
