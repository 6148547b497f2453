"""The entry point, and the one place where an error becomes an exit code."""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

from streamctl import __version__
from streamctl.cli import (
    checkpoint,
    compaction,
    config,
    demo,
    discover,
    doctor,
    inspect_store,
    reset,
    restore,
    tombstones,
    verify,
)
from streamctl.cli.options import ALIASES
from streamctl.errors import InterruptedByUserError, UsageError
from streamctl.fold.path import path_in_words
from streamctl.output.report import Format
from streamctl.output.streams import Output, ReaderLeftError

app = typer.Typer(
    help="Reset, inspect and rebuild the state of Kafka Streams applications.",
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["--help", "-h"],
        "token_normalize_func": lambda name: ALIASES.get(name, name),
    },
)


def _show_version(wanted: bool) -> None:
    if wanted:
        Output().say(f"streamctl {__version__}", f"Folds run {path_in_words()}.")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _register(command: Callable[..., None], example: str, group: typer.Typer = app) -> None:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except KeyboardInterrupt as error:  # typer would exit on it without a word.
            raise InterruptedByUserError("Interrupted.") from error

    group.command(epilog=f"Example: {example}")(guarded)


_register(restore.restore, restore.EXAMPLE)
_register(inspect_store.inspect_store, inspect_store.EXAMPLE)
_register(reset.reset, reset.EXAMPLE)
_register(discover.discover, discover.EXAMPLE)
_register(doctor.doctor, doctor.EXAMPLE)
_checkpoint = typer.Typer(help="Show where offsets are saved, or move them for another version.")
_register(checkpoint.show, checkpoint.SHOW_EXAMPLE, _checkpoint)
_register(checkpoint.migrate, checkpoint.MIGRATE_EXAMPLE, _checkpoint)
app.add_typer(_checkpoint, name="checkpoint", epilog=f"Example: {checkpoint.SHOW_EXAMPLE}")
_register(verify.verify, verify.EXAMPLE)
_register(compaction.compaction, compaction.EXAMPLE)
_register(tombstones.tombstones, tombstones.EXAMPLE)
_register(config.config, config.EXAMPLE)
_register(demo.demo, demo.EXAMPLE)


def run(arguments: Sequence[str]) -> int:
    output = Output(_format_for_failures(arguments))
    command = typer.main.get_command(app)
    try:
        return command.main(arguments or ["--help"], "streamctl", standalone_mode=False, obj=output) or 0
    except ReaderLeftError:
        return 0
    except typer.TyperException as error:
        return output.fail(UsageError(error.format_message(), "--help lists the commands and their options."))
    except Exception as error:
        return output.fail(error)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A short command is mostly imports. Their objects are never garbage, so collecting them, now or at exit, is waste.
    gc.set_threshold(200_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _format_for_failures(arguments: Sequence[str]) -> Format:
    """A command line that does not parse must still fail in JSON if it asks for that."""
    asked = re.findall(r"(?:^| )(?:-o ?|--output[ =])(\S+)", " ".join(arguments))
    name = asked[-1] if asked else os.environ.get("STREAMCTL_OUTPUT")
    return Format(name) if name in ("json", "jsonl") else Format.TABLE
