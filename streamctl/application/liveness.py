"""Whether an application is stopped, and ways of getting it there."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.errors import DeniedError, RunningError, UndecidedError, UnreachableError
from streamctl.model.names import listed
from streamctl.state.lock import lock_holder

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster
    from streamctl.cluster.groups import Group

_IDLE = ("Empty", "Dead")
_POLL = 0.2
_QUIET_HEARTBEATS = 3


class Liveness:
    """Without a cluster, only the locks are looked at."""

    def __init__(self, cluster: "Cluster | None", application_id: str, directories: Collection[Path] = ()) -> None:
        self._cluster, self._application_id, self._directories = cluster, application_id, directories

    def activity(self) -> str | None:
        """Words for what shows the application to be running, or None if nothing does."""
        return self._lock_activity() or self._group_activity()

    def require_stopped(self) -> None:
        if activity := self.activity():
            raise RunningError(
                f"Application {self._application_id} is running: {activity}.",
                "Stop every instance. A stopped instance stays in its group for session.timeout.ms. Pass `--wait "
                "2m` to wait for that, or --force to evict the instance (classic protocol only).",
            )

    def wait(self, seconds: float) -> None:
        """Returns when the application has stopped, or the time is up."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.activity():
            time.sleep(_POLL)

    def evict(self, heartbeat: float) -> None:
        """Eviction stops no process. A live member hears of it at its next heartbeat, and joins again."""
        group = self._group()
        if not (self._cluster and group and group.members):
            return
        self._cluster.groups.evict(self._application_id, group.members)
        deadline = time.monotonic() + _QUIET_HEARTBEATS * heartbeat + 1
        while time.monotonic() < deadline:
            time.sleep(_POLL)
            if activity := self._group_activity():
                raise RunningError(
                    f"Application {self._application_id} is still running: after the eviction, {activity}.",
                    "Stop every instance first. Nothing else was changed.",
                )

    def _lock_activity(self) -> str | None:
        try:
            holders = {path: lock_holder(path) for path in self._directories}
        except OSError as error:
            raise self._unknown(f"{error.strerror}: {error.filename}") from error
        return next((f"{holder} holds its lock in {path}" for path, holder in holders.items() if holder), None)

    def _group_activity(self) -> str | None:
        group = self._group()
        if group and group.members:
            return f"its group has the members {listed(group.members, 4)}"
        if group and group.state not in _IDLE:
            return f"its group is {group.state} under the {group.protocol} protocol"
        return None

    def _group(self) -> "Group | None":
        if self._cluster is None:
            return None
        try:
            return self._cluster.groups.named([self._application_id]).get(self._application_id)
        except DeniedError:
            raise
        except UnreachableError as error:
            raise self._unknown(error.message) from error

    def _unknown(self, cause: str) -> UndecidedError:
        return UndecidedError(f"Cannot tell whether application {self._application_id} is stopped. {cause}")
