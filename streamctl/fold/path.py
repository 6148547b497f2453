"""Whether folds run in the Rust kernel, which is optional, or in Python."""

import os
from importlib.util import find_spec


def is_native() -> bool:
    return why_not_native() is None


def why_not_native() -> str | None:
    if os.environ.get("STREAMCTL_NATIVE", "").strip().lower() in ("0", "false", "no", "off"):
        return "STREAMCTL_NATIVE=0"
    return None if find_spec("streamctl.fold._kernel") else "streamctl was installed without a Rust toolchain"


def path_in_words() -> str:
    return f"without the native kernel: {reason}" if (reason := why_not_native()) else "with the native kernel"
