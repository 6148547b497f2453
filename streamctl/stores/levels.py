"""How many levels the application gives a store's RocksDB. It opens no database that has more."""

from collections.abc import Iterable

from streamctl.model.layout import Fact, StoreLayout, settled
from streamctl.stores.local import TaskCopy


def find_levels(store: StoreLayout, tasks: Iterable[TaskCopy]) -> Fact[int]:
    """Where copies differ the fewest are taken, since a database with too few levels opens all the same."""
    if store.levels.settled:
        return store.levels
    tunings = [each for task in tasks if store.name in task.stores for each in task.stores[store.name].tunings.values()]
    witnesses = [each for each in tunings if each.is_applications] or tunings
    counts = [each.levels for each in witnesses if each.levels]
    return settled(min(counts), "RocksDB's OPTIONS file") if counts else Fact()
