"""An application's stores with no local state, as `Stores`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice

from streamctl.fold.context import DEFAULT_MEMORY
from streamctl.formats.base import StoreFormat
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry
from streamctl.model.topics import LogSource
from streamctl.operations.inspect.changelog import (
    Changelog,
    ChangelogRequest,
    find_changelog,
    logged_entries,
    replay_store,
    store_layouts,
)
from streamctl.stores.query import SAMPLE_ENTRIES, StoreView


@dataclass(frozen=True)
class LoggedStores:
    """The stores that changelogs, log directories or a snapshot give. The `store` of the request is not used."""

    source: LogSource
    request: ChangelogRequest
    jobs: int = 1
    memory: int = DEFAULT_MEMORY

    def names(self) -> list[str]:
        return [store.name for store in store_layouts(self.source, self.request)]

    @contextmanager
    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> Iterator[StoreView]:
        request = replace(self.request, store=name)
        with replay_store(self.source, request, jobs=self.jobs, memory=self.memory, on_progress=on_progress) as view:
            yield view

    def changelog(self, name: str) -> Changelog:
        return find_changelog(self.source, replace(self.request, store=name))

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        log = self.changelog(name)
        if log.snapshot is None:
            return log.store_format, list(islice(logged_entries(self.source, log), SAMPLE_ENTRIES))
        samples = (self._sample_of(name, span.partition.partition) for span in log.spans)
        return log.store_format, list(chain.from_iterable(islice(filter(None, samples), 1)))

    def _sample_of(self, name: str, partition: int) -> list[Entry]:
        with replace(self, request=replace(self.request, tasks=(), partitions=[partition])).opened(name) as view:
            return view.sample()
