"""Opens the places from which changelogs are read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.model.topics import LogSource
from streamctl.settings.connection import Connection

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

# Each source brings a Kafka client that is slow to import, so only the one in use is.


def open_cluster(connection: Connection) -> AbstractContextManager["Cluster"]:
    from streamctl.cluster.cluster import Cluster

    return closing(Cluster(connection))


def open_log_dirs(directories: Sequence[Path]) -> AbstractContextManager[LogSource]:
    """The log directories of one or more brokers, or copies of them."""
    from streamctl.log.directory import LogDirectories

    return closing(LogDirectories(directories))
