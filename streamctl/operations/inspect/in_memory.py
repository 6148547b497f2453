"""The in-memory stores of a running application. The disk has nothing of them, so their changelogs are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from streamctl.formats.base import StoreFormat
from streamctl.formats.kinds import FORMATS
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry
from streamctl.model.topics import LogSource
from streamctl.operations.inspect.changelog import ChangelogRequest, find_changelog, replay_changelog, store_layouts
from streamctl.operations.inspect.logged import LoggedStores
from streamctl.stores.query import StoreView


@dataclass(frozen=True)
class InMemoryStores:
    logged: LoggedStores
    found: Sequence[str]

    @classmethod
    def find(cls, source: LogSource, request: ChangelogRequest, jobs: int, memory: int) -> Self:
        """Of a store that no task of this instance has on disk, it may not be known whether it is in memory."""
        in_memory = {kind for kind, each in FORMATS.items() if each.in_memory}
        names = [each.name for each in store_layouts(source, request) if in_memory.intersection(each.possible_kinds)]
        return cls(LoggedStores(source, request, jobs, memory), names)

    def names(self) -> list[str]:
        return list(self.found)

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        return self.logged.sample(name)

    @contextmanager
    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> Iterator[StoreView]:
        source, request = self.logged.source, replace(self.logged.request, store=name)
        log = find_changelog(source, request)
        with replay_changelog(source, log, request, self.logged.jobs, self.logged.memory, on_progress) as view:
            ends = {span.partition: span.stop - 1 for span in log.spans}
            parts = [
                replace(
                    part, current_to={at: end for at, end in ends.items() if part.partition in (None, at.partition)}
                )
                for part in view.parts
            ]
            note = (
                f"Store {name} is not on disk, so it was read from its changelog. "
                "That includes any partitions that other instances run."
            )
            yield replace(view, parts=parts, warnings=[*view.warnings, note])
