"""How a long operation says how far it is."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    """Units of work, which are changelog offsets unless the operation reads none."""

    done: int
    total: int


OnProgress: TypeAlias = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The callback for callers that show none."""
