"""What a clone is asked, and what it copies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamctl.application.evidence import Clues
from streamctl.model.layout import Layout
from streamctl.operations.rollback.values import RollbackPoint
from streamctl.settings.registry import RegistryAddress
from streamctl.snapshots.repository import Snapshot


@dataclass(frozen=True, kw_only=True)
class CloneRequest:
    """The fields mean what the flags of the same names do."""

    to_application_id: str
    application_id: str | None = None
    snapshot: Snapshot | None = None
    clues: Clues = field(default_factory=Clues)
    allow_inexact: bool = False
    replication_factor: int | None = None
    registry: RegistryAddress | None = None
    backup_dir: Path | None = None
    wait: float | None = None
    """Seconds to wait for the application to stop, before RunningError. With None, the plan only warns."""
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class Original:
    """The application that is copied, from the cluster or from a snapshot."""

    layout: Layout
    point: RollbackPoint
    queues: Sequence[str]
    """Its repartition topics."""
