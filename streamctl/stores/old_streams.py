"""State of a Streams older than 3.0, whose RocksDB opens no database that streamctl has written to."""

from collections.abc import Iterable
from pathlib import Path

from streamctl.model.version import KafkaVersion
from streamctl.stores.local import TaskCopy


def first_old_store(tasks: Iterable[TaskCopy]) -> Path | None:
    return next(
        (copy.directory.path for task in tasks for copy in task.stores.values() if copy.is_before_kafka_3), None
    )


def old_state_warnings(tasks: Iterable[TaskCopy], version: KafkaVersion | None = None) -> list[str]:
    if store := first_old_store(tasks):
        needed = f"Start the application on Kafka {version} only" if version else "Upgrade the application first"
        return [
            f"{store} was last opened by a Kafka Streams older than 3.0, which cannot open a store that streamctl "
            f"has built, caught up or migrated. {needed}."
        ]
    return []
