"""Recognises the formats that streamctl does not read. Almost any text parses as properties, in part."""

import re
from collections.abc import Sequence
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.settings.sources.entries import Entry
from streamctl.settings.sources.strays import setting_meant_by, strays_among
from streamctl.settings.uses import is_used

_READ = "streamctl reads Java properties, and the properties or YAML of Spring Boot and Quarkus."
_OTHERWISE = "Save the settings as lines like application.id=shop, or pass each with -X NAME=VALUE."
_BY_NAME = {
    r"<.*": "XML",
    r'\{.*|"[^"]*"': "JSON or TOML",
    r"apiVersion": "a Kubernetes manifest",
    r"services\.[^.]+\.(image|build|environment)\b.*": "a Docker Compose file",
    r"replicaCount|image\.repository": "the values of a Helm chart",
    r"\[.*\]": "INI or TOML",
    r"export|[A-Z][A-Z0-9_]+": "a list of environment variables",
}
_KAFKAS_NAME = re.compile(r"acks|retries|[a-z]+(\.[a-z0-9]+)+")


def refuse_if_read_in_part(path: Path, entries: Sequence[Entry]) -> None:
    """These formats have lines that read well, and nesting that changes what the lines mean."""
    names = [entry.name for entry in entries]
    if {"}", "};"} & set(names) and any(f"{entry.name} {entry.value}".rstrip().endswith("{") for entry in entries):
        raise refusal(path, "JSON" if names[0] in ("{", "[") else "HOCON, or another format that nests with braces")
    if _sections_matter(entries):
        raise refusal(path, "INI or TOML")
    streams = [name for name in names if name.startswith("kafka.streams.")]
    if streams and any(name.startswith(("micronaut.", "kafka.streams.default.")) for name in names):
        raise refusal(path, "a Micronaut configuration")


def refuse_if_not_read(path: Path, entries: Sequence[Entry]) -> None:
    """For a file that is no framework's. One that only tunes a client rightly has nothing for streamctl."""
    names = [entry.name for entry in entries]
    if not names or any(map(is_used, names)):
        return
    for pattern, form in _BY_NAME.items():
        if any(re.fullmatch(pattern, name) for name in names):
            raise refusal(path, form)
    if strays := strays_among(entries):
        name, entry = next(iter(strays.items()))
        message = f"streamctl finds no setting that it reads in {path}, though {entry.source} seems to set {name}."
        raise UsageError(message, f"{_READ} {_OTHERWISE}")
    is_nested = path.suffix.lower() in (".yml", ".yaml") or any("kafka" in name.lower() for name in names)
    if is_nested or not any(map(_KAFKAS_NAME.fullmatch, names)):
        raise UsageError(f"streamctl finds no setting that it reads in {path}.", f"{_READ} {_OTHERWISE}")


def refusal(path: Path, form: str) -> UsageError:
    message = f"The settings file {path} looks like {form}, which streamctl does not read."
    return UsageError(message, f"{_READ} {_OTHERWISE}")


def _sections_matter(entries: Sequence[Entry]) -> bool:
    """Headings that only group whole names, as in the files of Confluent's Python examples, do no harm."""
    section, seen = "", dict[str, str]()
    for entry in entries:
        if heading := re.fullmatch(r"\[+(.*?)\]+", f"{entry.name} {entry.value}".strip()):
            section = heading[1]
        elif is_used(entry.name):
            if seen.setdefault(entry.name, section) != section:
                return True
        elif section and setting_meant_by(f"{section}.{entry.name}"):
            return True
    return False
