"""How long a store keeps its rows, and how it cuts time into segments."""

from dataclasses import dataclass
from typing import Final

FOREVER: Final = 2**63 - 1


@dataclass(frozen=True)
class Retention:
    """Both figures are milliseconds."""

    period: int
    segment_interval: int

    def oldest_live_segment(self, stream_time: int) -> int:
        """The id below which Streams drops segments whole."""
        return max(stream_time - self.period, 0) // self.segment_interval


KEEP_EVERYTHING: Final = Retention(FOREVER, FOREVER)
