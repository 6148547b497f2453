"""A store's saved offsets as cells."""

from collections.abc import Mapping

from streamctl.model.topics import TopicPartition
from streamctl.output.report import Offset, Row


def offset_cells(offsets: Mapping[TopicPartition, int]) -> Row:
    """`offset` is empty for a global store that has several; `offsets` has them all."""
    return {
        "offset": Offset(*offsets.values()) if len(offsets) == 1 else None,
        "offsets": {str(partition): at for partition, at in sorted(offsets.items())},
    }
