"""Saves a store's formats in a layout file, and leaves every other line of the file as it is."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from streamctl.application.layout_file import LAYOUT_VERSION, read_layout
from streamctl.errors import UsageError
from streamctl.model.names import checked_name
from streamctl.serdes.choice import split_format
from streamctl.state.files import write_atomically
from streamctl.textfile import read_text, with_plain_spaces


def save_formats(path: Path, store: str, formats: Mapping[str, str]) -> None:
    """`formats` has key_format or value_format, as they are typed after the flags. The file is made if need be."""
    text = f"version = {LAYOUT_VERSION}\n"
    if path.exists():
        read_layout(path)
        text = with_plain_spaces(read_text(path, "layout file"))
    values = {name: _relative_to(path.parent, written) for name, written in formats.items()}
    changed = _with_values(text.rstrip("\n").split("\n"), checked_name(store, "store name"), values)
    expected = tomllib.loads(text)
    expected.setdefault("stores", {}).setdefault(store, {}).update(values)
    if _parsed(changed) != expected:
        raise UsageError(
            f"The layout file {path} does not give store {store} a section of its own, so it was not changed.",
            f"Add to the store's settings: {', '.join(_lines(values))}",
        )
    target, mode = path.resolve(), path.stat().st_mode if path.exists() else None
    write_atomically(target, changed)
    if mode is not None:
        target.chmod(mode)


def _relative_to(directory: Path, written: str) -> str:
    """A flag's schema file is found from the working directory, and a layout's from the layout file."""
    name, file = split_format(written)
    if not file:
        return name
    schema, mark, message = file.partition("#")
    return f"{name}:{schema if Path(schema).is_absolute() else os.path.relpath(schema, directory)}{mark}{message}"


def _with_values(lines: list[str], store: str, values: Mapping[str, str]) -> str:
    headers = [number for number, line in enumerate(lines) if line.lstrip().startswith("[")]
    start = next((number for number in headers if _parsed(lines[number]) == {"stores": {store: {}}}), None)
    if start is None:
        return "\n".join([*lines, "", f"[stores.{json.dumps(store)}]", *_lines(values), ""])
    end = next((number for number in headers if number > start), len(lines))
    while not lines[end - 1].strip() or lines[end - 1].lstrip().startswith("#"):
        end -= 1
    replaced = re.compile(rf"""\s*["']?({"|".join(values)})["']?\s*=""")
    kept = [line for line in lines[start:end] if not replaced.match(line)]
    return "\n".join([*lines[:start], *kept, *_lines(values), *lines[end:], ""])


def _lines(values: Mapping[str, str]) -> list[str]:
    return [f"{name} = {json.dumps(written, ensure_ascii=False)}" for name, written in values.items()]


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return tomllib.loads(text)
    return None
