"""The ${name:default} of Spring and Quarkus."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from streamctl.settings.sources.entries import Entry, UnresolvedError, trimmed

_OPENING = re.compile(r"(\\?)\$\{")
_MOST_STEPS, _DEEPEST, _LONGEST = 1000, 32, 1 << 20
_PUBLIC = ("spring.application.name", "quarkus.application.name")

Lookup = Callable[[str], Entry | None]

_ON_LINUX = {"java.io.tmpdir": "/tmp", "file.separator": "/", "path.separator": ":", "os.name": "Linux"}
_PER_PROCESS = re.compile(r"user\.(home|dir|name)|java\.(home|version)|os\.(arch|version)")
_OPTIONS = ("JAVA_OPTS", "JDK_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS")
"""An earlier one overrides a later one."""


def expand(entry: Entry, lookup: Lookup, providers: Collection[str] = ()) -> Entry:
    """What names one of `providers` looks just like a placeholder, and is left for Kafka's provider."""
    expansion = _Expansion(lookup, providers)
    try:
        value = expansion.text(entry.value, 0)
    except UnresolvedError as error:
        return entry.failing(str(error))
    through, unset = (*entry.through, *dict.fromkeys(expansion.through)), tuple(dict.fromkeys(expansion.unset))
    return replace(entry, value=trimmed(value), through=through, unset=unset, refers_to=tuple(expansion.refers_to))


class _Expansion:
    def __init__(self, lookup: Lookup, providers: Collection[str]) -> None:
        self._lookup, self._providers, self._steps = lookup, providers, 0
        self.through: list[str] = []
        self.unset: list[str] = []
        self.refers_to: list[str] = []

    def text(self, text: str, depth: int) -> str:
        done, position = "", 0
        while (opening := _OPENING.search(text, position)) and (ends := _ends(text, opening.end())):
            self._steps += 1
            if depth > _DEEPEST or self._steps > _MOST_STEPS or len(done) > _LONGEST:
                raise UnresolvedError("its placeholders refer to each other in a circle, or are too many")
            colon, close = ends
            name, default = text[opening.end() : colon], text[colon + 1 : close] if colon < close else None
            done += text[position : opening.start()]
            if opening[1]:
                done += text[opening.start() + 1 : close + 1]
            elif name in self._providers and default is not None:
                done += f"${{{name}:{self.text(default, depth + 1)}}}"
            else:
                done += self._value(name, default, depth + 1)
            position = close + 1
        return done + text[position:]

    def _value(self, written: str, default: str | None, depth: int) -> str:
        name = self.text(written, depth)
        entry = self._lookup(name)
        if _is_set_by_jvm(name):
            value, source = (entry.value, entry.source) if entry and entry.source == "-X" else _jvm_property(name)
            self.through.append(f"${{{name}}} from {source}")
            return value
        if variable := next((each for each in _variables(name) if each in os.environ), None):
            self.through.append(f"variable {variable if name == written else written}")
            return os.environ[variable]
        if entry:
            if entry.problem:
                raise UnresolvedError(f"in {entry.name}, {entry.problem}")
            if name not in _PUBLIC:
                self.through.append(f"${{{written}}} from {entry.source}")
                self.refers_to.append(entry.source)
            return self.text(entry.value, depth)
        # A password may have ${ in it by chance, so only what looks like a name is repeated.
        shown = f"${{{written}}}" if re.fullmatch(r"[A-Z][A-Z0-9_]*|[\w-]+(\.[\w-]+)+", written) else "a placeholder"
        if default is None:
            raise UnresolvedError(f"{shown} is not set")
        self.unset.append(shown)
        return self.text(default, depth)


def _variables(name: str) -> tuple[str, ...]:
    plain = re.sub(r"\W", "_", name)
    return name, plain, plain.upper(), re.sub(r"\W", "_", name.replace("-", "")).upper()


def _ends(text: str, start: int) -> tuple[int, int] | None:
    """Where the name ends, and where the whole placeholder does."""
    depth, colon = 0, None
    for sign in re.compile(r"[{}:]").finditer(text, start):
        if sign[0] == "}" and depth == 0:
            return colon or sign.start(), sign.start()
        if sign[0] == ":" and depth == 0:
            colon = colon or sign.start()
        depth += {"{": 1, "}": -1, ":": 0}[sign[0]]
    return None


def _is_set_by_jvm(name: str) -> bool:
    return name in _ON_LINUX or bool(_PER_PROCESS.fullmatch(name))


def jvm_option(name: str) -> tuple[str, str] | None:
    """The value that a variable with options for the JVM gives the system property, and which variable that is."""
    for variable in _OPTIONS:
        if given := re.findall(rf"""-D{re.escape(name)}=("[^"]*"|'[^']*'|\S*)""", os.environ.get(variable, "")):
            return given[-1].strip("\"'"), f"variable {variable}"
    return None


def _jvm_property(name: str) -> tuple[str, str]:
    """Its value, and where that comes from."""
    if given := jvm_option(name):
        return given
    if name not in _ON_LINUX:
        raise UnresolvedError(f"${{{name}}} is set by the application's JVM, so give its value with -X {name}=VALUE")
    return _ON_LINUX[name], "the JVM's default on Linux"
