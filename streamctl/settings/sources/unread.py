"""What a settings file says in a way that streamctl does not read: a whole format, or single settings.

Each finding is an entry with a problem. So no default stands in for the setting, and a flag or -X still does.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.settings.sources.entries import Entry, relaxed_name
from streamctl.settings.uses import DECISIVE, SPRING_CLEANUP, is_used

_BY_RELAXED_NAME = {relaxed_name(name.removeprefix("spring.kafka.streams.")): name for name in DECISIVE}
_COMMON = ("application.id", "state.dir", "security.protocol", "upgrade.from", *SPRING_CLEANUP)
"""Other libraries have settings of these names too."""
_OTHER_CLIENT = re.compile(r"\b((consumer|producer|function|binding)s?|admin|messaging|interceptor|kafka binder)\b")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MOST_WORDS = 6
_PLACEHOLDER = re.compile(r"\$\{[^{}]*+\}")
_ASSIGNED = re.compile(r"""(?<![\w.-])(?:-D)?([\w.-]++)["']?\s*+[=:]""")
_TEMPLATE = re.compile(r"\$[{(]|(?<!\w)\$[A-Z]|\{\{|<%|@[\w.-]+@")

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


def unread_settings(entries: Iterable[Entry]) -> dict[str, Entry]:
    """By Kafka's names. A setting that is read from its proper place replaces its entry here."""
    return {
        name: entry.failing(f"it seems to set {name}, but streamctl does not read the setting from there")
        for entry in entries
        for name in map(setting_meant_by, _names_in(entry))
        if name
    }


def setting_meant_by(written: str) -> str | None:
    """In any spelling and under any prefix, as in app.kafka.stateDir or KAFKA_STREAMS_STATE_DIR."""
    words = [word.lower() for word in _WORD.findall(written)]
    for start in range(max(len(words) - _MOST_WORDS, 0), len(words)):
        if name := _BY_RELAXED_NAME.get("".join(words[start:])):
            prefix = " ".join(words[:start])
            is_kafkas = name not in _COMMON or not prefix or "kafka" in prefix or "streams" in prefix
            return name if is_kafkas and not _OTHER_CLIENT.search(prefix) else None
    return None


def without_templates(settings: Mapping[str, Entry]) -> dict[str, Entry]:
    """Taken as it stands, such a value would name a directory or an application that does not exist."""
    return {name: _checked_for_template(entry) if name in DECISIVE else entry for name, entry in settings.items()}


def _checked_for_template(entry: Entry) -> Entry:
    if entry.source == "-X":
        return entry
    if entry.value.startswith(('"', "'")):
        return entry.failing("its value is in quotes, as in TOML, HOCON or a shell, and Kafka would keep the quotes")
    if _TEMPLATE.search(entry.value):
        return entry.failing("its value has a placeholder that streamctl cannot fill")
    return entry


def _names_in(entry: Entry) -> Iterator[str]:
    """A value can hold settings too: a whole file, JVM options, or the name of a container's variable."""
    if entry.problem or entry.value not in ("", "PLAINTEXT"):  # Those are as good as the default.
        yield entry.name
    if entry.name.endswith("].name"):
        yield entry.value
    yield from (name for name in _ASSIGNED.findall(_PLACEHOLDER.sub("", entry.value)) if "." in name or name.isupper())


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
    if unread := unread_settings(entries):
        name, entry = next(iter(unread.items()))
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
