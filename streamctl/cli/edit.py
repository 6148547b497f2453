"""streamctl edit"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import common
from streamctl.cli import options as shared
from streamctl.cli import repair_options as acting
from streamctl.cli.options import SELECTION, flag, state_dir_flag, within
from streamctl.errors import UsageError
from streamctl.output.report import Format
from streamctl.settings.properties import Properties

EXAMPLES = {
    "See what setting one count would change": (
        "streamctl edit -b kafka:9092 --state-dir /data --store counts --key alice --value 42 --value-format long "
        "--dry-run"
    ),
    "Delete a key that stops the application": (
        "streamctl edit -b kafka:9092 --state-dir /data --store orders --key poison-17 --delete --execute"
    ),
    "Write many rows, as `inspect-store -o jsonl` prints them": (
        "streamctl edit -b kafka:9092 --state-dir /data --store counts --from-file rows.jsonl --execute"
    ),
}
_CHANGE = "The change"


def _time_flag(name: str, text: str) -> object:
    return flag(name, panel=SELECTION, metavar="TIME", text=f"{text} (ISO 8601 or epoch milliseconds).")


Store = Annotated[str | None, flag("--store", panel=SELECTION, metavar="NAME", text="The store to edit.")]
Key = Annotated[str | None, flag("--key", panel=SELECTION, metavar="KEY", text="The key to edit, in --key-format.")]
WindowStart = Annotated[str | None, _time_flag("--window-start", "Edit the key's window that starts at TIME")]
SessionStart = Annotated[str | None, _time_flag("--session-start", "Edit the key's session that starts at TIME")]
SessionEnd = Annotated[str | None, _time_flag("--session-end", "Edit the key's session that ends at TIME")]
Partition = Annotated[
    int | None,
    flag(
        "--partition",
        panel=SELECTION,
        metavar="N",
        callback=within(0),
        text="The key's partition. Default: where the key is, or where the store's other keys show that it belongs.",
    ),
]
FromFile = Annotated[
    Path | None,
    flag(
        "--from-file",
        panel=_CHANGE,
        metavar="FILE",
        text="Write the rows in FILE, in the form of `inspect-store -o jsonl`. A null value deletes the key. "
        "With --delete or --revert, only the keys are read.",
    ),
]
Value = Annotated[
    str | None, flag("--value", panel=_CHANGE, metavar="VALUE", text="Put this value, in --value-format.")
]
Delete = Annotated[bool, flag("--delete", panel=_CHANGE, text="Delete the key.")]
Revert = Annotated[bool, flag("--revert", panel=_CHANGE, text="Put back the previous value that the changelog has.")]
UntilOffset = Annotated[
    int | None,
    flag(
        "--until-offset",
        panel=_CHANGE,
        metavar="N",
        callback=within(0),
        text="With --revert, put back the value that the key had at offset N of the changelog.",
    ),
]
StateDirs = Annotated[
    list[Path] | None,
    state_dir_flag("Learn the store from this state.dir, and require that no instance runs in it. Repeatable."),
]


def edit(
    context: typer.Context,
    bootstrap_server: shared.BootstrapServer = None,
    command_config: shared.CommandConfig = None,
    command_property: shared.CommandProperty = None,
    timeout: shared.Timeout = "30s",
    application_id: shared.ApplicationId = None,
    state_dir: StateDirs = None,
    store: Store = None,
    key: Key = None,
    window_start: WindowStart = None,
    session_start: SessionStart = None,
    session_end: SessionEnd = None,
    partition: Partition = None,
    value: Value = None,
    delete: Delete = False,
    revert: Revert = False,
    until_offset: UntilOffset = None,
    from_file: FromFile = None,
    key_format: shared.KeyFormat = None,
    value_format: shared.ValueFormat = None,
    schema_registry: shared.SchemaRegistry = None,
    like: shared.Like = None,
    topology: shared.TopologyFile = None,
    layout: shared.LayoutFile = None,
    execute: acting.Execute = False,
    dry_run: acting.DryRun = False,
    save_plan: acting.SavePlan = None,
    plan: acting.Plan = None,
    wait: acting.Wait = None,
    backup_dir: acting.BackupDir = None,
    scratch_dir: shared.ScratchDir = None,
    output_format: shared.OutputFormat = Format.TABLE,
    debug: shared.Debug = False,
) -> None:
    """Put, delete or revert keys of one store, by appending to the store's changelog.

    Stop every instance first. Each instance applies the edit as it starts. Nothing is sent to the output topics.
    """
    from streamctl.application.evidence import Clues
    from streamctl.cli.formats import Formats, serdes_of
    from streamctl.cli.repair_steps import Mode, Steps
    from streamctl.operations.edit.plan import plan_edit
    from streamctl.operations.edit.rows_file import read_edits
    from streamctl.operations.edit.values import EditAction, EditRequest, KeyEdit, Typed
    from streamctl.output.reports.reset_undo import Access

    output = common.output_of(context, output_format, debug)
    properties = Properties.load(command_config, command_property or (), application_id)
    access = Access(bootstrap_server, command_config, has_properties=bool(command_property))
    mode = Mode(execute, dry_run, save_plan, plan, wait)
    steps = Steps("edit", output, properties, access, timeout, application_id, mode, scratch_dir)
    fields = steps.request_fields(state_dir, Clues(like, topology, layout), backup_dir)
    serdes, state = serdes_of(properties, schema_registry, timeout), next(iter(fields["state_dirs"]), like)
    formats = Formats(serdes, layout, key_format, value_format, application_id=fields["application_id"], state=state)
    times = {"--window-start": window_start, "--session-start": session_start, "--session-end": session_end}
    of_one_key = {"--key": key, "--value": value, "--partition": partition, "--until-offset": until_offset, **times}
    others = {"--store": store, "--delete": delete, "--revert": revert, "--from-file": from_file}
    made = steps.saved_plan(state_dir, {**of_one_key, **others, "--backup-dir": backup_dir})
    with steps.connected() as cluster:
        if made is None:
            store = common.required(store, "--store")
            _check_flags(of_one_key, delete=delete, revert=revert, has_file=from_file is not None)
            action = EditAction.DELETE if delete else EditAction.REVERT if revert else EditAction.PUT
            if from_file:
                edits = read_edits(from_file, action, *formats.for_rows(store))
            else:
                decoding, (window, start, end) = formats.decoding(store), map(common.time_of, times.values())
                typed = Typed(key or "", decoding.key), action, None if value is None else Typed(value, decoding.value)
                edits = [KeyEdit(*typed, window, start, end, partition, until_offset=until_offset)]
            made = plan_edit(cluster, EditRequest(store=store, edits=edits, file=from_file, **fields))
        steps.run(cluster, made, lambda plan: formats.decoding(next((each.store for each in plan.writes), None)))


def _check_flags(of_one_key: Mapping[str, object], *, delete: bool, revert: bool, has_file: bool) -> None:
    given = [name for name, value in of_one_key.items() if value is not None]
    if has_file and given:
        raise UsageError(f"--from-file cannot be combined with {given[0]}.", "Give that in the rows of the file.")
    if not (has_file or "--key" in given):
        raise UsageError("This command needs --key or --from-file.")
    if delete + revert + ("--value" in given) not in ((0, 1) if has_file else (1,)):
        raise UsageError("Give exactly one of --value, --delete and --revert.")
    if "--until-offset" in given and not revert:
        raise UsageError("--until-offset needs --revert.")
