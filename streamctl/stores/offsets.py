"""The places in which a store's changelog offset is saved, and which of them counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamctl.log.checkpoint import Line
from streamctl.model.offsets import UNKNOWN_OFFSET, is_valid_offset
from streamctl.model.topics import TopicPartition
from streamctl.state.offsets_family import StoredOffsets


class OffsetLocation(NamedTuple):
    offset: int
    path: Path
    """A checkpoint file, or a database."""
    line: int | None = None

    def __str__(self) -> str:
        return self.path.name if self.line is None else f"{self.path.name}, line {self.line}"


class CheckpointFile(NamedTuple):
    path: Path
    lines: Mapping[TopicPartition, Line]

    def find(self, partition: TopicPartition) -> list[OffsetLocation]:
        return [OffsetLocation(line.offset, self.path, line.number)] if (line := self.lines.get(partition)) else []

    def valid(self) -> dict[TopicPartition, int]:
        """The entries that Streams would keep."""
        return {partition: line.offset for partition, line in self.lines.items() if is_valid_offset(line.offset)}


@dataclass(frozen=True)
class StoreOffsets:
    """All of a store's saved offsets. `applied` and `at_start` differ where Streams would not find an offset."""

    checkpoint: CheckpointFile
    """The task's .checkpoint, which its stores share."""
    own_file: CheckpointFile | None
    """.checkpoint_<store>, if there is one."""
    databases: Mapping[Path, StoredOffsets]
    """The databases that have the `offsets` family, oldest first."""

    def own(self) -> dict[TopicPartition, int]:
        """The offsets that the store keeps for itself. Streams uses the newest segment that has one."""
        if self.own_file:
            return self.own_file.valid()
        saved = (item for each in self.databases.values() for item in each.offsets.items())
        return {partition: at for partition, at in saved if is_valid_offset(at)}

    def applied(self, topic: str) -> dict[TopicPartition, int]:
        """How far the rows have got. An entry in .checkpoint overrides the store's own."""
        own = self.own()
        listed = {each: at for each, at in self.checkpoint.valid().items() if at != UNKNOWN_OFFSET or each not in own}
        return {each: at for each, at in (own | listed).items() if each.topic == topic}

    def at_start(
        self, partition: TopicPartition, *, from_4_3: bool, uses_own_file: bool, lacks_a_segment: bool
    ) -> OffsetLocation | None:
        """The offset from which Streams would resume."""
        found = self.checkpoint.find(partition)
        if from_4_3:
            # The entry is committed into the store, so it is lost if the store has no segment to hold it.
            found = [each for each in found if each.offset != UNKNOWN_OFFSET and not lacks_a_segment]
            found += self._in_own_file(partition) if uses_own_file else self._in_databases(partition)
        return next((each for each in found if is_valid_offset(each.offset)), None)

    def locations(self, partition: TopicPartition) -> list[OffsetLocation]:
        """All saved offsets, in the order in which 4.3 and later consult them."""
        return [*self.checkpoint.find(partition), *self._in_own_file(partition), *self._in_databases(partition)]

    def _in_own_file(self, partition: TopicPartition) -> list[OffsetLocation]:
        return self.own_file.find(partition) if self.own_file else []

    def _in_databases(self, partition: TopicPartition) -> list[OffsetLocation]:
        found = reversed(list(self.databases.items()))
        return [OffsetLocation(each.offsets[partition], path) for path, each in found if partition in each.offsets]
