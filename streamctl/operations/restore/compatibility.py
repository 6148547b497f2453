"""Refuses to write stores that the application's RocksDB would not open."""

from collections.abc import Sequence

from streamctl.errors import UnsupportedError
from streamctl.formats.kinds import CUSTOM
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.operations.restore.values import RestoreRequest
from streamctl.stores.local import StoreCopy, TaskCopy
from streamctl.stores.old_streams import first_old_store


def require_openable(copies: Sequence[TaskCopy], layout: Layout, request: RestoreRequest) -> None:
    """`copies` are the state that is there and that of --like."""
    if request.kafka_version is None and (store := first_old_store(copies)):
        raise UnsupportedError(
            f"{store} was last opened by a Kafka Streams older than 3.0, which cannot open the stores that "
            "`streamctl restore` writes. Nothing was changed.",
            "If the application is being upgraded, name the version that will open the state, "
            "such as `--kafka-version 3.9`.",
        )
    for each in layout.stores:
        if request.wants_store(each.name) and each.kind.known != CUSTOM and each.changelog.known != UNLOGGED:
            _check_store(each, [task.stores[each.name] for task in copies if each.name in task.stores], request)


def _check_store(store: StoreLayout, copies: Sequence[StoreCopy], request: RestoreRequest) -> None:
    needs_a_copy = not (store.kind.settled or request.assume_defaults or request.skip_unknown)
    for copy in copies:
        if copy.custom_part:
            raise UnsupportedError(
                f"The application opens {copy.directory.path} with {copy.custom_part}, "
                f"and so could not open a store {store.name} that streamctl has written.",
                f'Give store {store.name} `kind = "custom"` in the --layout file, which leaves the store to Streams.',
            )
        if needs_a_copy and isinstance(copy.damage, UnsupportedError):
            raise UnsupportedError(copy.damage.message, f"Give the kind of store {store.name} in a --layout file.")
