"""An application's stores, wherever they are read from, for the questions that span several stores."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Protocol

from streamctl.fold.context import DEFAULT_MEMORY
from streamctl.formats.base import StoreFormat
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry
from streamctl.model.topics import LogSource
from streamctl.operations.inspect.local import LocalState, open_store, store_names
from streamctl.stores.query import SAMPLE_ENTRIES, StoreView

if TYPE_CHECKING:
    from streamctl.operations.inspect.changelog import Changelog, ChangelogRequest
    from streamctl.operations.inspect.running import Tails


class Stores(Protocol):
    def names(self) -> list[str]: ...

    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> AbstractContextManager[StoreView]:
        """Reads nothing of the other stores' rows."""

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        """Some entries, for as little reading as will do."""


@dataclass(frozen=True)
class LocalStores:
    """The stores in a state directory."""

    state: LocalState
    tails: "Tails | None" = None
    """Brings those of a running application up to date."""

    def names(self) -> list[str]:
        return store_names(self.state)

    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> AbstractContextManager[StoreView]:
        view = open_store(self.state, name)
        return self.tails.added_to(view, on_progress) if self.tails else nullcontext(view)

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        on_disk = open_store(self.state, name)
        if entries := on_disk.sample():
            return on_disk.store_format, entries
        with self.opened(name) as view:
            return view.store_format, view.sample()


@dataclass(frozen=True)
class LoggedStores:
    """The stores that changelogs, log directories or a snapshot give. The `store` of the request is not used."""

    source: LogSource
    request: "ChangelogRequest"
    jobs: int = 1
    memory: int = DEFAULT_MEMORY

    def names(self) -> list[str]:
        from streamctl.operations.inspect.changelog import logged_stores

        return logged_stores(self.source, self.request)

    @contextmanager
    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> Iterator[StoreView]:
        from streamctl.operations.inspect.changelog import replay_store

        request = replace(self.request, store=name)
        with replay_store(self.source, request, jobs=self.jobs, memory=self.memory, on_progress=on_progress) as view:
            yield view

    def changelog(self, name: str) -> "Changelog":
        from streamctl.operations.inspect.changelog import find_changelog

        return find_changelog(self.source, replace(self.request, store=name))

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        from streamctl.operations.inspect.changelog import logged_entries

        log = self.changelog(name)
        if log.snapshot is None:
            return log.store_format, list(islice(logged_entries(self.source, log), SAMPLE_ENTRIES))
        samples = (self._sample_of(name, span.partition.partition) for span in log.spans)
        return log.store_format, list(chain.from_iterable(islice(filter(None, samples), 1)))

    def _sample_of(self, name: str, partition: int) -> list[Entry]:
        with replace(self, request=replace(self.request, tasks=(), partitions=[partition])).opened(name) as view:
            return view.sample()
