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

EXAMPLE = "streamctl demo --dir /tmp/shop"

_LOGS = "--from-log-dir logs --layout layout.toml"
_TOUR = {
    "Rebuild the state from the changelogs.": f"restore {_LOGS} --state-dir state --kafka-version 4.4",
    "List the stores.": "inspect-store --state-dir state",
    "Read one.": "inspect-store --state-dir state --store product-counts --value-format long",
    "Look a key up.": "inspect-store --state-dir state --store last-order --key customer-7",
    "See how it came about.": f"inspect-store {_LOGS} --store last-order --key customer-7 --history",
}


def demo(
    context: typer.Context,
    directory: Annotated[
        Path | None,
        flag("--dir", panel=GENERAL, metavar="DIR", text="An empty directory to work in. Default: a new one."),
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
            output.say("", f"# {purpose}", f"$ streamctl {command}")
            context.find_root().command.main(command.split(), "streamctl", standalone_mode=False, obj=output)
    output.say("", f"# The files stay in {home}. Go on from there by hand.")
