"""What a release offers to scripts and to Python callers, as lines of text. No later release may lose a line."""

import enum
import inspect
import json
import typing
from collections import deque
from pathlib import Path

import streamctl
from streamctl import errors
from streamctl.cli.main import command_line
from streamctl.cli.options import ALIASES
from streamctl.cluster.cluster import Cluster
from streamctl.output.report import Format

RELEASES = Path(__file__).parents[1] / "contract"
_HANDLES = {"Client", "Cluster", "LogSource", "Serde"}
"""Callers only pass these on."""
_PARTLY_PUBLIC = {"StoreFormat": {"kind", "shape"}}
_DEEPEST = 4


def command_lines():
    yield from (f"alias --{old} of --{new}" for old, new in ALIASES.items())
    yield from (f"--output {each}" for each in Format)
    yield from _command_lines("streamctl", command_line())


def _command_lines(name, command):
    yield name
    for each in command.params:
        takes = "no value" if getattr(each, "is_flag", False) else "values" if each.multiple else "a value"
        yield from (f"{name} {word} takes {takes}" for word in each.opts)
        if each.envvar:
            yield f"{name} {each.opts[0]} reads {each.envvar}"
    for word, child in getattr(command, "commands", {}).items():
        yield from _command_lines(f"{name} {word}", child)


def exit_code_lines():
    for _, error in inspect.getmembers(errors, inspect.isclass):
        if issubclass(error, errors.StreamctlError):
            yield f"{error.exit_code} {error.code}"


def json_lines(name, text):
    """Each field of a document, and the type of any value that it has. A field that turned null loses a line."""
    for field, value in json.loads(text).items():
        rows = [value] if field == "error" else value if isinstance(value, list) else []
        yield from _field_lines(f"{name} {field}", value)
        for row in (row for row in rows if isinstance(row, dict)):
            for column, cell in row.items():
                yield from _field_lines(f"{name} {field}.{column}", cell)


def _field_lines(path, value):
    yield path
    if value is not None:
        yield f"{path} {type(value).__name__}"


def python_lines():
    """The public names with their parameters, and every attribute that can be reached from them."""
    for name in streamctl.__all__:
        value = getattr(streamctl, name)
        yield name
        yield from _parameter_lines(name, value)
    yield from (line for line, _ in _reachable(every_path=True))


def shortest_python_lines():
    """The same, with one path to each class. That is enough to record."""
    longer = {line for line, _ in _reachable(every_path=True)} - {line for line, _ in _reachable(every_path=False)}
    return set(python_lines()) - longer


def returned_by(function):
    return _classes_in(_hints(function).get("return"))


def _parameter_lines(name, value):
    parameters = inspect.signature(value).parameters.values()
    for position, each in enumerate(parameters):
        yield f"{name} takes {each.name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} at {position}"
        if each.default is not each.empty:
            yield f"{name} can do without {each.name}"


def required_parameters():
    return {
        f"{name} takes {each.name}"
        for name in streamctl.__all__
        for each in inspect.signature(getattr(streamctl, name)).parameters.values()
        if each.default is each.empty
    }


def _reachable(*, every_path):
    values = [(name, getattr(streamctl, name)) for name in streamctl.__all__]
    waiting = deque((name, value) for name, value in values if inspect.isclass(value))
    for name, function in (each for each in values if not inspect.isclass(each[1])):
        waiting += [(f"{name}()", cls) for cls in returned_by(function)]
    seen = set()
    while waiting:
        path, cls = waiting.popleft()
        if (cls in seen and not every_path) or cls.__name__ in _HANDLES or path.count(".") > _DEEPEST:
            continue
        seen.add(cls)
        yield path, cls
        if issubclass(cls, enum.Enum):
            yield from ((f"{path} = {each.value if isinstance(each, str) else each.name}", None) for each in cls)
            continue
        for attribute, annotation in _attributes(cls).items():
            yield f"{path}.{attribute}", None
            waiting += [(f"{path}.{attribute}", each) for each in _classes_in(annotation)]


def _attributes(cls):
    found = _hints(cls)
    for name, member in inspect.getmembers(cls):
        if name not in found and not (hasattr(tuple, name) and issubclass(cls, tuple)) and not hasattr(Exception, name):
            function = getattr(member, "fget", None) or getattr(member, "func", None) or member
            found[name] = _hints(function).get("return") if inspect.isroutine(function) else None
    public = _PARTLY_PUBLIC.get(cls.__name__, found)
    return {name: annotation for name, annotation in found.items() if name in public and not name.startswith("_")}


def _hints(value):
    return typing.get_type_hints(value, localns={"Cluster": Cluster})


def _classes_in(annotation):
    if typing.get_origin(annotation):
        return [cls for each in typing.get_args(annotation) for cls in _classes_in(each)]
    return [annotation] if inspect.isclass(annotation) and annotation.__module__.startswith("streamctl") else []
