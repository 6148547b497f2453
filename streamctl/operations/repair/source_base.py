"""What every source of a write provides."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from msgspec import Struct

from streamctl.fold.context import Folded, JobContext
from streamctl.log.records import AnyRecord

Blocks: TypeAlias = Iterator[Sequence[AnyRecord]]


class BaseSource(Struct, frozen=True, tag_field="from", tag=str.lower):
    """By itself, a source of no records."""

    def by_key(self, context: JobContext) -> AbstractContextManager[Folded]:
        """Sorted as a fold sorts them, to be compared with a log."""
        return nullcontext(Folded(iter(()), 0, -1))

    @contextmanager
    def in_order(self, context: JobContext) -> Iterator[Blocks]:
        """In an order from which Streams restores the right rows."""
        with self.by_key(context) as folded:
            yield folded.blocks
