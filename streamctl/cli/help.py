"""Small mends to what typer prints for --help."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

_WIDTH = 74


def example(command: str) -> str:
    """It breaks only before a flag, and with a backslash, so that it can be copied from a narrow terminal."""
    first, *flags = f"Example: {command}".replace(" -", "\0-").split("\0")
    lines = [first]
    for flag in flags:
        if len(lines[-1]) + len(flag) < _WIDTH:
            lines[-1] += f" {flag}"
        else:
            lines.append(flag)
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
