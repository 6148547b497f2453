"""The command line, and the one place where an error becomes an exit code."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from streamctl import __version__
from streamctl.cli.common import if_interrupted
from streamctl.cli.options import ALIASES
from streamctl.errors import UsageError
from streamctl.fold.path import path_in_words
from streamctl.output.report import Format
from streamctl.output.streams import Output, ReaderLeftError

_SECTIONS = {
    "Get started": ("demo", "config", "discover"),
    "Back up and restore": ("restore", "snapshot", "rollback"),
    "Look into stores and topics": ("inspect-store", "sql", "compaction", "tombstones"),
    "Check an instance, or prepare an upgrade": ("doctor", "verify", "checkpoint"),
    "Change the application and keep its state": ("rename-store", "rescale", "clone"),
    "Repair the state, or start over": ("edit", "republish", "reset"),
}
"""The commands as --help and the manual page list them, by what the user wants to do."""
_COMMANDS = {name: section for section, names in _SECTIONS.items() for name in names}
"""Each is the function of its name in the module of its name, beside EXAMPLES: command lines, by their purpose.

The module of a group of commands has ABOUT instead, and SUBCOMMANDS: each function with its examples.
"""
_ABOUT = "Restore, back up, query, repair and migrate the state of Kafka Streams applications."
_EXAMPLES = {
    "Try the commands on a sample, with no broker": "streamctl demo",
    "See the flags of one command": "streamctl doctor --help",
}

_WIDTH = 74


def _show_version(wanted: bool) -> None:
    if wanted:
        Output().say(f"streamctl {__version__}", f"Changelogs are processed {path_in_words()}.")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def command_line(first: str | None = None) -> Any:
    """Sets up only the commands and flags that the first argument needs, since setting up all of them is slow.

    Without `first`, every command is set up with its flags.
    """
    app = typer.Typer(
        help=_help(_ABOUT, _EXAMPLES),
        callback=_root,
        cls=Group,
        pretty_exceptions_enable=False,
        context_settings={
            "help_option_names": ["--help", "-h"],
            "token_normalize_func": lambda name: ALIASES.get(name, name),
        },
    )
    # The main help lists the commands, and shows none of their flags.
    register = partial(_register, with_flags=first not in ("--help", "-h"))
    for name in _commands_for(first):
        module = import_module(f"streamctl.cli.{name.replace('-', '_')}")
        if subcommands := getattr(module, "SUBCOMMANDS", None):
            firsts = [next(iter(examples.items())) for examples in subcommands.values()]
            group = typer.Typer(cls=Group, help=_help(module.ABOUT, dict(firsts[:3])))
            for command, examples in subcommands.items():
                register(group, command, examples)
            app.add_typer(group, name=name, rich_help_panel=_COMMANDS[name])
        else:
            register(app, getattr(module, name.replace("-", "_")), module.EXAMPLES, _COMMANDS[name])
    root: Any = typer.main.get_command(app)
    # typer puts the groups of commands last.
    root.commands = {name: root.commands[name] for name in _COMMANDS if name in root.commands}
    return root


def _commands_for(first: str | None) -> Iterable[str]:
    if first == "--version":
        return ()
    # The demo runs the others, and config lists their variables.
    return [first] if first in _COMMANDS and first not in ("demo", "config") else _COMMANDS


def _register(
    group: typer.Typer,
    command: Callable[..., None],
    examples: Mapping[str, str],
    section: str | None = None,
    *,
    with_flags: bool,
) -> None:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        with if_interrupted():  # typer would exit without a word.
            command(**arguments)

    name = command.__name__.strip("_").replace("_", "-")
    # typer makes the flags from the function's parameters, so a function without parameters gives no flags.
    group.command(name, cls=Command, help=_help(inspect.getdoc(command) or "", examples), rich_help_panel=section)(
        guarded if with_flags else lambda: None
    )


def run(arguments: Sequence[str]) -> int:
    output = Output(_format_for_failures(arguments))
    command = command_line(arguments[0] if arguments else None)
    try:
        return command.main(arguments or ["--help"], "streamctl", standalone_mode=False, obj=output) or 0
    except ReaderLeftError:
        return 0
    except typer.TyperException as error:
        return output.fail(UsageError(error.format_message(), "--help lists the commands and their options."))
    except FileNotFoundError as error:
        from streamctl.state.failures import failure_to_find

        return output.fail(failure_to_find(error))
    except Exception as error:
        return output.fail(error)


def _format_for_failures(arguments: Sequence[str]) -> Format:
    """A command line that does not parse must still fail in JSON, or in metrics, if it asks for that."""
    asked = re.findall(r"(?:^| )(?:-o ?|--output[ =])(\S+)", " ".join(arguments))
    name = asked[-1] if asked else os.environ.get("STREAMCTL_OUTPUT")
    return Format(name) if name in ("json", "jsonl", "prometheus") else Format.TABLE


def _help(purpose: str, examples: Mapping[str, str]) -> str:
    """typer keeps the line breaks of a paragraph that starts with a backspace."""
    return "\n\n".join([purpose, *(f"\b\n# {what}\n{wrapped(command)}" for what, command in examples.items())])


def wrapped(command: str, width: int = _WIDTH) -> str:
    """It breaks only before a flag, and with a backslash, so that it can be copied from a narrow terminal."""
    first, *flags = command.replace(" -", "\0-").split("\0")
    lines = [first]
    for flag in flags:
        if len(lines[-1]) + len(flag) < width:
            lines[-1] += f" {flag}"
        else:
            lines.append(f"    {flag}")
    return " \\\n".join(lines)


def _without_types(options: list[Any]) -> list[Any]:
    """typer would show its own switches as taking a <bool>."""
    for option in options:
        if getattr(option, "is_flag", False):
            option.metavar = " "
    return options


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))
