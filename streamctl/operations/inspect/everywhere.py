"""One key in every store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamctl.errors import DamagedError, NotFoundError, StreamctlError, UndecidedError, UnsupportedError
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.query import Entry, Query
from streamctl.operations.inspect.lookup import KeyMisfitError, keys_in_store
from streamctl.operations.inspect.sources import Stores
from streamctl.serdes.guess import StoreSerdes
from streamctl.stores.query import FoundEntry, StoreView


class SearchedStore(NamedTuple):
    view: StoreView
    """Its databases may be gone by now."""
    found: list[FoundEntry]
    sample: list[Entry]
    """Of all the store's entries, if any was found."""


@dataclass
class KeySearch:
    searched: list[SearchedStore] = field(default_factory=list)
    failed: dict[str, StreamctlError] = field(default_factory=dict)
    """Why each of the other stores could not be searched."""


def find_key(
    stores: Stores,
    key: str,
    serdes_of: Callable[[str], StoreSerdes],
    only: Sequence[str] = (),
    on_progress: OnProgress = ignore_progress,
) -> KeySearch:
    """`key` is as it would be typed after --key. A store that cannot be read does not hide what the others have."""
    search, refusals = KeySearch(), []
    for name in only or stores.names():
        try:
            with stores.opened(name, on_progress) as view:
                try:
                    keys = keys_in_store(key, serdes_of(name), view)
                except KeyMisfitError as error:  # A store of numbers does not have the key "alice".
                    keys = []
                    refusals.append(error)
                found = [each for wanted in keys for each in view.entries(Query(wanted))]
                search.searched.append(SearchedStore(view, found, view.sample() if found else []))
        except (DamagedError, UnsupportedError, UndecidedError) as error:
            search.failed[name] = error
        except NotFoundError as error:
            if only:
                raise
            search.failed[name] = error
    if refusals and len(refusals) == len(search.searched):
        raise refusals[0]
    return search
