"""The application's settings that change what its next start does with the state."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Final, Self

from streamctl.model.version import KafkaVersion
from streamctl.settings.masking import shown_value
from streamctl.settings.properties import Properties
from streamctl.settings.sources.entries import Entry
from streamctl.settings.uses import NEXT_START, SPRING_CLEANUP

GUARANTEE: Final = "processing.guarantee"
MAX_AGE: Final = "state.cleanup.dir.max.age.ms"
OPTIMIZATION: Final = "topology.optimization"
STORE_FORMAT: Final = "dsl.store.format"
ON_STARTUP, ON_SHUTDOWN = SPRING_CLEANUP

_REUSE = "reuse.ktable.source.topics"
_RULE = r"(reuse\.ktable\.source\.topics|merge\.repartition\.topics|single\.store\.self\.join)"
_NUMBER = (r"[+-]?[0-9]{1,19}", "a whole number")
_BOOLEAN = ("(?i)true|false", "true or false")

# For each setting, from which version on Streams takes which values. Before the first it ignores the setting.
_ACCEPTED: Mapping[str, Mapping[tuple[int, int], tuple[str, str]]] = {
    GUARANTEE: {
        (3, 0): ("at_least_once|exactly_once(_beta|_v2)?", "at_least_once or exactly_once_v2"),
        (4, 0): ("at_least_once|exactly_once_v2", "at_least_once or exactly_once_v2"),
    },
    OPTIMIZATION: {
        (3, 0): ("all|none", "all or none"),
        (3, 4): (rf"all|none|{_RULE}(\s*,\s*{_RULE})*[\s,]*", f"all, none or a list of rules such as {_REUSE}"),
    },
    "commit.interval.ms": {(3, 0): _NUMBER},
    "state.cleanup.delay.ms": {(3, 0): _NUMBER},
    "default.dsl.store": {(3, 2): ("rocksDB|in_memory", "rocksDB or in_memory")},
    "group.protocol": {(4, 1): ("(?i)classic|streams", "classic or streams")},
    "ensure.explicit.internal.resource.naming": {(4, 1): _BOOLEAN},
    MAX_AGE: {(4, 3): _NUMBER},
    STORE_FORMAT: {(4, 3): ("(?i)default|headers", "DEFAULT or HEADERS")},
    "enable.transactional.statestores": {(4, 4): _BOOLEAN},
}

# What a setting can do that no file or cluster shows, and the values with which it does nothing.
_UNPREDICTABLE = {
    "rocksdb.config.setter": ("is code that can change how the stores open", ""),
    "processor.wrapper.class": ("is code that can change the processors and their stores", ""),
    "default.dsl.store": ("can move stores into memory, where each start replays them in full", "rocksDB"),
    "dsl.store.suppliers.class": ("can move stores into memory, or change their kind", r".*\$RocksDBDslStoreSuppliers"),
    "ensure.explicit.internal.resource.naming": ("stops a topology that has generated names", "(?i)false"),
    "group.protocol": ("needs brokers that offer the protocol, and an empty group for a change", "(?i)classic"),
    "replication.factor": ("needs that many brokers if Streams has to create a topic", "-?1"),
    "num.standby.replicas": ("adds standby tasks, which also replay changelogs", "0"),
    "acceptable.recovery.lag": ("changes which tasks this instance is given", ""),
    "task.assignor.class": ("changes which tasks this instance is given", ""),
}


@dataclass(frozen=True)
class NextStart:
    entries: Mapping[str, Entry] = field(default_factory=dict, repr=False)
    is_applications_own: bool = False
    """The settings name the application. So one that they lack has its default, unless the code sets it."""
    unread: tuple[str, ...] = ()
    """Each other place from which the application may get such settings, in words."""

    @classmethod
    def read(cls, properties: Properties, *, has_guarantee_flag: bool = False) -> Self:
        found = properties.resolution
        names = {*NEXT_START, *_ACCEPTED, *_UNPREDICTABLE} - ({GUARANTEE} if has_guarantee_flag else set())
        entries = {name: entry for name, entry in found.settings.items() if name in names}
        unread = [f"the files that {found.imports.name} imports"] if found.imports else []
        unread += [
            f"the profile that sets {name} ({entry.source})"
            for name, entry in found.by_profile.items()
            if name in names
        ]
        return cls(entries, "application.id" in found.settings or bool(found.applications), tuple(unread))

    def value(self, name: str) -> str | None:
        entry = self.entries.get(name)
        return entry.value if entry and not entry.problem else None

    def number(self, name: str) -> int | None:
        text = self.value(name) or ""
        return int(text) if re.fullmatch(_NUMBER[0], text) else None

    def is_on(self, name: str) -> bool:
        """As Spring reads a boolean."""
        return (self.value(name) or "").lower() in ("true", "on", "yes", "1")

    def describe(self, name: str) -> str:
        """The setting with its value and source, for a message."""
        if entry := self.entries.get(name):
            return f"{name}={shown_value(name, entry)} ({entry.source})"
        return f"{name} unset"

    @property
    def reuses_source_topics(self) -> bool | None:
        """Whether a table that is read from a topic has that topic as its changelog. None if nothing tells."""
        text = self._or_default(OPTIMIZATION, "none")
        return None if text is None else text == "all" or _REUSE in text

    @property
    def stores_headers(self) -> bool | None:
        text = self._or_default(STORE_FORMAT, "default")
        return None if text is None else text.lower() == "headers"

    def refused_by(self, version: KafkaVersion, *, exactly_once: bool) -> Iterator[tuple[str, str]]:
        """Each setting with which that version does not start, and what it takes instead."""
        for name, by_version in _ACCEPTED.items():
            rules = [rule for since, rule in by_version.items() if version.is_from(*since)]
            if rules and (text := self.value(name)) is not None and not re.fullmatch(rules[-1][0], text):
                yield name, rules[-1][1]
        if (text := self.value("upgrade.from")) is not None and not _upgrades_from(version, text):
            oldest = " from 2.4 on" if version.is_from(4, 2) else ""
            yield "upgrade.from", f"an earlier version{oldest}, in the form MAJOR.MINOR, such as 2.8"
        timeout = self.number("producer.transaction.timeout.ms") or 10_000
        is_timeout_known = self.is_applications_own and "producer.transaction.timeout.ms" not in dict(self.unresolved())
        if exactly_once and is_timeout_known and (self.number("commit.interval.ms") or 0) > timeout:
            yield "commit.interval.ms", f"at most producer.transaction.timeout.ms ({timeout}) under exactly-once"

    def unpredictable(self) -> Iterator[tuple[str, str]]:
        """Each setting that may change the start in a way that cannot be predicted, and how."""
        for name, (consequence, harmless) in _UNPREDICTABLE.items():
            if (text := self.value(name)) and not re.fullmatch(harmless, text):
                yield name, consequence

    def unresolved(self) -> Iterator[tuple[str, str]]:
        """Each setting whose value may be another where the application runs, and why."""
        for name, entry in self.entries.items():
            if entry.problem:
                yield name, entry.problem
            elif entry.unset and name != GUARANTEE:
                yield name, "only the default of its placeholder is known here"

    def _or_default(self, name: str, default: str) -> str | None:
        return default if self.is_applications_own and name not in self.entries else self.value(name)


def _upgrades_from(version: KafkaVersion, text: str) -> bool:
    if re.fullmatch(r"0\.10\.[012]|0\.11\.0|1\.[01]|2\.[0-3]", text):
        return not version.is_from(4, 2)
    return bool(re.fullmatch(r"2\.[4-8]|[34]\.[0-9]", text)) and text < str(version)
