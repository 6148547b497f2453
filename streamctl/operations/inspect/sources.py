"""An application's stores, wherever they are read from, for the questions that span several stores."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from streamctl.errors import NotFoundError
from streamctl.formats.base import StoreFormat
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry
from streamctl.operations.inspect.local import LocalState, open_store, store_names
from streamctl.stores.query import StoreView


class Stores(Protocol):
    def names(self) -> list[str]: ...

    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> AbstractContextManager[StoreView]:
        """Reads nothing of the other stores' rows."""

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        """Some entries, for as little reading as will do."""


class _Tails(Protocol):
    """`Tails` of running.py, which is slow to import."""

    def added_to(self, view: StoreView, on_progress: OnProgress = ...) -> AbstractContextManager[StoreView]: ...

    def in_memory(self, state: LocalState) -> Stores | None: ...


@dataclass(frozen=True)
class LocalStores:
    """The stores in a state directory."""

    state: LocalState
    tails: _Tails | None = None
    """Brings those of a running application up to date."""

    def names(self) -> list[str]:
        return sorted([*store_names(self.state), *self.names_in_memory()])

    def names_in_memory(self) -> list[str]:
        """Those of a running application's stores that only their changelogs can give."""
        stores = self.tails.in_memory(self.state) if self.tails else None
        return sorted(set(stores.names()) - set(store_names(self.state))) if stores else []

    def opened(self, name: str, on_progress: OnProgress = ignore_progress) -> AbstractContextManager[StoreView]:
        try:
            view = open_store(self.state, name)
        except NotFoundError:
            if in_memory := self._in_memory(name):
                return in_memory.opened(name, on_progress)
            raise
        return self.tails.added_to(view, on_progress) if self.tails else nullcontext(view)

    def sample(self, name: str) -> tuple[StoreFormat, list[Entry]]:
        if name not in store_names(self.state) and (in_memory := self._in_memory(name)):
            return in_memory.sample(name)
        on_disk = open_store(self.state, name)
        if entries := on_disk.sample():
            return on_disk.store_format, entries
        with self.opened(name) as view:
            return view.store_format, view.sample()

    def _in_memory(self, name: str) -> Stores | None:
        stores = self.tails.in_memory(self.state) if self.tails else None
        return stores if stores and name in stores.names() else None
