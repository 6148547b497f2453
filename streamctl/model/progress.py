"""How a long operation says how far it is."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Progress(NamedTuple):
    """Changelog offsets that have been read, and all that are to be."""

    done: int
    total: int


OnProgress: TypeAlias = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The callback for callers that show none."""
