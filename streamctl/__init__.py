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
    "CompactionRequest",
    "Connection",
    "DoctorRequest",
    "ErasureRequest",
    "KafkaVersion",
    "LocalState",
    "MigrationRequest",
    "OffsetsRequest",
    "Query",
    "RegistryAddress",
    "ResetRequest",
    "RestoreRequest",
    "Runtime",
    "Shard",
    "ShiftBy",
    "StreamctlError",
    "TaskId",
    "ToEarliest",
    "ToLatest",
    "ToOffset",
    "ToOffsets",
    "ToTime",
    "TopicChoice",
    "Until",
    "VerifyRequest",
    "apply_migration",
    "apply_reset",
    "apply_restore",
    "check_erasure",
    "diagnose",
    "discover",
    "list_stores",
    "list_tombstones",
    "load_plan",
    "measure_compaction",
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
    "verify_state",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'streamctl' has no attribute {name!r}")
    return getattr(import_module("streamctl.api"), name)
