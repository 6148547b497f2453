"""Finds what a file evidently says about Kafka Streams in a way that streamctl does not read.

Each finding is an entry with a problem. So no default stands in for the setting, and a flag or -X still does.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from streamctl.settings.sources.entries import Entry, squashed
from streamctl.settings.uses import DECISIVE, SPRING_CLEANUP

_BY_LETTERS = {squashed(name.removeprefix("spring.kafka.streams.")): name for name in DECISIVE}
_COMMON = ("application.id", "state.dir", "security.protocol", "upgrade.from", *SPRING_CLEANUP)
"""Other libraries have settings of these names too."""
_OTHER_CLIENT = re.compile(r"\b((consumer|producer|function|binding)s?|admin|messaging|interceptor|kafka binder)\b")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MOST_WORDS = 6
_PLACEHOLDER = re.compile(r"\$\{[^{}]*+\}")
_ASSIGNED = re.compile(r"""(?<![\w.-])(?:-D)?([\w.-]++)["']?\s*+[=:]""")
_TEMPLATE = re.compile(r"\$[{(]|(?<!\w)\$[A-Z]|\{\{|<%|@[\w.-]+@")


def strays_among(entries: Iterable[Entry]) -> dict[str, Entry]:
    """By Kafka's names. A setting that is read from its proper place replaces its stray."""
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
        if name := _BY_LETTERS.get("".join(words[start:])):
            prefix = " ".join(words[:start])
            is_kafkas = name not in _COMMON or not prefix or "kafka" in prefix or "streams" in prefix
            return name if is_kafkas and not _OTHER_CLIENT.search(prefix) else None
    return None


def without_templates(settings: Mapping[str, Entry]) -> dict[str, Entry]:
    """Taken as it stands, such a value would name a directory or an application that does not exist."""
    return {name: _as_meant(entry) if name in DECISIVE else entry for name, entry in settings.items()}


def _as_meant(entry: Entry) -> Entry:
    if entry.source == "-X":
        return entry
    if entry.value.startswith(('"', "'")):
        return entry.failing("its value is in quotes, as in TOML, HOCON or a shell, and Kafka would keep the quotes")
    if _TEMPLATE.search(entry.value):
        return entry.failing("its value has a placeholder that nothing here fills")
    return entry


def _names_in(entry: Entry) -> Iterator[str]:
    """A value can hold settings too: a whole file, JVM options, or the name of a container's variable."""
    if entry.problem or entry.value not in ("", "PLAINTEXT"):  # Those are as good as the default.
        yield entry.name
    if entry.name.endswith("].name"):
        yield entry.value
    yield from (name for name in _ASSIGNED.findall(_PLACEHOLDER.sub("", entry.value)) if "." in name or name.isupper())
