"""streamctl demo"""

import os
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import options as shared
from streamctl.cli.options import GENERAL, flag
from streamctl.output.streams import Output

EXAMPLES = {
    "Take the tour in a new temporary directory": "streamctl demo",
    "Keep the sample in a directory of your choice": "streamctl demo --dir ./shop",
}

_LOGS = "--from-log-dir logs --layout layout.toml"
_TOUR = {
    "Rebuild the state from the changelogs.": f"restore {_LOGS} --state-dir state --kafka-version 4.4",
    "List the stores.": "inspect-store --state-dir state",
    "Read one store.": "inspect-store --state-dir state --store product-counts",
    "Find one key in every store.": "inspect-store --state-dir state --key customer-7",
    "List that key's records.": f"inspect-store {_LOGS} --store last-order --key customer-7 --history",
    "Save the tasks and store kinds, for later restores.": f"discover {_LOGS} "
    "--like state --save saved.toml --overwrite",
    "Compare every store with its changelog.": f"verify {_LOGS} --state-dir state --task 0_0",
    "Ask what compaction could remove.": "compaction --from-log-dir logs --topic shop-last-order-changelog --top 2",
    "List some tombstones.": f"tombstones {_LOGS} --topic shop-last-order-changelog --limit 3",
    "Check that a key is gone.": f"tombstones {_LOGS} --state-dir state --store last-order --key mallory",
    "Back the stores up, from their changelogs.": f"snapshot create {_LOGS} --to snapshots",
    "Verify the snapshot's checksums.": "snapshot check snapshots",
    "Restore a task from the snapshot alone.": "restore --from-snapshot snapshots --state-dir new --task 0_0",
    "Show where the offsets are.": "checkpoint show --state-dir state --store last-order",
    "Roll a task back to Kafka 3.9.": "checkpoint migrate --state-dir state --task 1_0 --kafka-version 3.9 --execute",
    "Ask what Streams 3.9 will do with that task at its next start.": "doctor --state-dir state --task 1_0 "
    "--kafka-version 3.9 --processing-guarantee exactly_once_v2",
    "Preview clearing that task's local state.": "reset --local-only --state-dir state --task 1_0 --dry-run",
    "Show the settings in force.": "config --state-dir state -X processing.guarantee=exactly_once_v2",
}


def demo(
    context: typer.Context,
    directory: Annotated[
        Path | None,
        flag("--dir", panel=GENERAL, metavar="DIR", text="Work in this empty directory. Default: a new temporary one."),
    ] = None,
    debug: shared.Debug = False,
) -> None:
    """Try streamctl on a small sample, with no broker and no Java."""
    from streamctl.operations.demo import unpack_demo

    output: Output = context.obj
    output.debug = debug
    home = unpack_demo(directory).absolute()
    output.say(
        "# The changelogs of a small shop application, as a real broker wrote them.",
        f"$ cd {shlex.quote(str(home))}",
    )
    for name in [name for name in os.environ if name.startswith("STREAMCTL_")]:
        del os.environ[name]  # They describe the user's own application, not this one.
    with chdir(home):
        for purpose, command in _TOUR.items():
            output.say("", f"# {purpose}")
            output.echo_command(f"streamctl {command}")
            context.find_root().command.main(command.split(), "streamctl", standalone_mode=False, obj=output)
    output.say("", "# The files are kept, so that you can try more commands on them:", f"$ cd {shlex.quote(str(home))}")
