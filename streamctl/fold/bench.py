"""What a fold has to work with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

from streamctl.model.topics import LogSource

DEFAULT_MEMORY: Final = 512 << 20
"""For sorting, shared among the workers."""


@dataclass(frozen=True)
class Workbench:
    source: LogSource
    scratch: Path
    memory: int = DEFAULT_MEMORY
