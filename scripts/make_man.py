"""Writes a manual page for each command, from the command line's own definitions."""

import inspect
import re
from itertools import groupby
from pathlib import Path

from streamctl import __version__, errors
from streamctl.cli.main import command_line, wrapped

DIRECTORY = Path(__file__).parents[1] / "man"
_EXAMPLE_WIDTH = 64
_PARAGRAPH = "\n.PP\n"


def pages():
    """The text of each page, by the name of its file."""
    root = command_line()
    commands = dict(_commands("streamctl", root))
    return {f"{name.replace(' ', '-')}.1": _page(name, command, commands) for name, command in commands.items()}


def _commands(name, command):
    yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def _page(name, command, everything):
    children = {each: found for each, found in everything.items() if each.startswith(f"{name} ")}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = ["COMMAND"] if children else [_synopsis(each) for each in arguments]
    summary = _summary(command).removesuffix(".")
    lines = [
        f'.TH {_text(name.replace(" ", "-").upper())} 1 "" "streamctl {__version__}"',
        ".nh\n.ad l",
        f".SH NAME\n{_text(name.replace(' ', '-'))} \\- {_text(summary[0].lower() + summary[1:])}",
        f".SH SYNOPSIS\n.B {_text(name)}\n{' '.join([*usage, '[OPTIONS]'])}",
        f".SH DESCRIPTION\n{_PARAGRAPH.join(map(_text, _description(command)))}",
        *_examples(command),
        *_listed(children, everything if name == "streamctl" else None),
        *_entries("ARGUMENTS", [(_text(_argument(each)), each.help) for each in arguments]),
        *_options([each for each in command.params if each not in arguments]),
        *_entries("EXIT STATUS", _exit_codes()),
        f".SH SEE ALSO\n{', '.join(_reference(each) for each in everything if each != name)}",
    ]
    return "\n".join(lines) + "\n"


def _argument(argument):
    return argument.metavar or argument.name.upper()


def _synopsis(argument):
    name = _argument(argument)
    return name if argument.required or name.startswith("[") else f"[{name}]"


def _listed(children, everything):
    """With `everything`, under the headings of --help."""

    def section(name):
        return everything and everything[" ".join(name.split()[:2])].rich_help_panel

    yield from [".SH COMMANDS"] if children else []
    for title, names in groupby(children, section):
        yield from [f".SS {_text(title)}"] if title else []
        yield from (f".TP\n{_reference(name)}\n{_text(_summary(children[name]))}" for name in names)


def _options(options):
    yield ".SH OPTIONS"
    panels = list(dict.fromkeys(each.rich_help_panel for each in options))
    ordered = sorted(options, key=lambda each: panels.index(each.rich_help_panel))
    for panel, members in groupby(ordered, lambda each: each.rich_help_panel):
        yield from [f".SS {_text(panel)}"] if isinstance(panel, str) else []
        for option in members:
            names = ", ".join(f"\\fB{_text(each)}\\fR" for each in option.opts)
            value = f" \\fI{_text(option.metavar)}\\fR" if (option.metavar or "").strip() else ""
            variable = f" Variable: {option.envvar}." if option.envvar else ""
            yield f".TP\n{names}{value}\n{_text(option.help + variable)}"


def examples_of(command):
    """Each one's purpose, and its command line."""
    paragraphs = [each.partition("\n")[2] for each in command.help.split("\n\n") if each.startswith("\b")]
    return [re.sub(r"\\\n +", "", each).removeprefix("# ").split("\n") for each in paragraphs]


def _description(command):
    return [each for each in command.help.split("\n\n") if not each.startswith("\b")]


def _examples(command):
    yield ".SH EXAMPLES"
    for purpose, line in examples_of(command):
        # Broken as in --help, so that it can be pasted.
        yield f".PP\n{_text(purpose)}:\n.RS 4\n.nf\n{_text(wrapped(line, _EXAMPLE_WIDTH))}\n.fi\n.RE"


def _exit_codes():
    classes = [each for _, each in inspect.getmembers(errors, inspect.isclass) if "exit_code" in vars(each)]
    meanings = {0: ["Done, or the check passed."], 1: ["Any other failure."]}
    for each in classes:
        if each.exit_code != 1:
            meanings.setdefault(each.exit_code, []).append(each.__doc__)
    return [(str(code), " ".join(texts)) for code, texts in sorted(meanings.items())]


def _entries(title, entries):
    return [f".SH {title}", *(f".TP\n{term}\n{_text(text)}" for term, text in entries)] if entries else []


def _summary(command):
    return _description(command)[0].replace("\n", " ").partition(". ")[0].removesuffix(".") + "."


def _reference(name):
    return f"\\fB{_text(name.replace(' ', '-'))}\\fR(1)"


def _text(text):
    escaped = text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")
    return f"\\&{escaped}" if escaped.startswith(".") else escaped


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for old in DIRECTORY.glob("*.1"):
        old.unlink()
    for file, text in pages().items():
        (DIRECTORY / file).write_text(text)
