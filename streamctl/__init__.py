"""Reset, inspect and rebuild the state of Kafka Streams applications.

The Python API is what `__all__` names; everything else is private. It is imported when it is
first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from streamctl.api import *  # noqa: F403

__all__ = [
    "ByDuration",
    "ChangelogRequest",
    "Clues",
    "Connection",
    "DoctorRequest",
    "KafkaVersion",
    "LocalState",
    "MigrationRequest",
    "OffsetsRequest",
    "Query",
    "RegistryAddress",
    "ResetRequest",
    "RestoreRequest",
    "Runtime",
    "ShiftBy",
    "StreamctlError",
    "TaskId",
    "ToEarliest",
    "ToLatest",
    "ToOffset",
    "ToOffsets",
    "ToTime",
    "Until",
    "apply_migration",
    "apply_reset",
    "apply_restore",
    "diagnose",
    "discover",
    "list_stores",
    "load_plan",
    "open_cluster",
    "open_log_dirs",
    "open_store",
    "plan_migration",
    "plan_reset",
    "plan_restore",
    "replay_store",
    "save_layout",
    "save_plan",
    "show_offsets",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'streamctl' has no attribute {name!r}")
    return getattr(import_module("streamctl.api"), name)
