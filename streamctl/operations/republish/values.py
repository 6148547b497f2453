"""What a republish is asked."""

from collections.abc import Collection
from dataclasses import dataclass

from streamctl.model.task import TaskId
from streamctl.operations.repair.values import RepairRequest


@dataclass(frozen=True, kw_only=True)
class RepublishRequest(RepairRequest):
    stores: Collection[str] = ()
    tasks: Collection[TaskId] = ()
    allow_unclean: bool = False
    allow_outdated: bool = False
    replication_factor: int | None = None
