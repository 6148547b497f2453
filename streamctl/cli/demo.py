"""streamctl demo"""

import os
import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from streamctl.cli import options as shared
from streamctl.cli.options import GENERAL, flag
from streamctl.errors import CheckFailedError, UsageError
from streamctl.output.streams import Output

EXAMPLES = {
    "Take the tour in a new temporary directory": "streamctl demo",
    "Keep the sample in a directory of your choice": "streamctl demo --dir ./shop",
}

_LOGS = "--from-log-dir logs --layout layout.toml"
_JOIN = (
    'select key, c.value as orders, l.value as product from "order-counts" c join "last-order" l using (key) '
    "order by 2 desc, 1 limit 3"
)
_TOUR = {
    "Rebuild the state from the changelogs.": f"restore {_LOGS} --state-dir state --kafka-version 4.4",
    "Find one key in every store.": "inspect-store --state-dir state --key customer-7",
    "Join two stores in SQL.": f"sql '{_JOIN}' --state-dir state --value-format order-counts=long",
    "Back the stores up. A bucket, such as s3://state/shop, works the same way.": f"snapshot create {_LOGS} "
    "--to snapshots",
    "Restore a task on a new disk, from the snapshot alone.": "restore --from-snapshot snapshots --state-dir new "
    "--task 1_0 --kafka-version 4.4",
    "Compare that task's rows with its changelog.": f"verify {_LOGS} --state-dir new",
    "The next version of the topology renames a store. Would deploying it lose state?": "doctor --state-dir new "
    "--from-topology v1.txt --topology v2.txt --kafka-version 4.4 --processing-guarantee exactly_once_v2",
    "Print the saved offsets as Prometheus metrics.": "checkpoint show --state-dir new --output prometheus",
}
_FURTHER = {
    "List the stores.": "inspect-store --state-dir state",
    "List a key's changelog records.": f"inspect-store {_LOGS} --store last-order --key customer-7 --history",
    "Ask what compaction could remove.": "compaction --from-log-dir logs --topic shop-last-order-changelog",
    "Check that a key is gone.": f"tombstones {_LOGS} --state-dir state --key mallory",
    "Prepare the state for a downgrade.": "checkpoint migrate --state-dir state --kafka-version 3.9 --execute",
}
"""They are printed, and not run."""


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
            _announce(purpose, command, output)
            _run(shlex.split(command), context, output)
    output.say(
        "", "# That was the tour. The files are kept, so that you can try more:", f"$ cd {shlex.quote(str(home))}"
    )
    for purpose, command in _FURTHER.items():
        _announce(purpose, command, output)
    output.say("", "# rollback, rename-store, rescale and the other repairs need a broker. See: streamctl --help")


def _announce(purpose: str, command: str, output: Output) -> None:
    output.say("", f"# {purpose}")
    output.echo_command(f"streamctl {command}")


def _run(words: list[str], context: typer.Context, output: Output) -> None:
    """Any failure ends the demo, except the problem that doctor is meant to find."""
    from streamctl.operations.sql.run import require_engine

    if words[0] == "sql":
        try:
            require_engine()
        except UsageError as error:
            output.say(f"# Skipped: {error.message}", f"# {error.hint}")
            return
    try:
        context.find_root().command.main(words, "streamctl", standalone_mode=False, obj=output)
    except CheckFailedError as error:
        if words[0] != "doctor":
            raise
        output.say(f"# doctor exits {error.exit_code} here, which would stop the deployment.")
