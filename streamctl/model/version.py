"""The Streams version that will open a state directory."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from streamctl.errors import UsageError

_XXH3 = 4


class TableFormat(NamedTuple):
    """Of a RocksDB table file."""

    version: int
    checksum: int
    """RocksDB's number for the algorithm."""


@dataclass(frozen=True, order=True)
class KafkaVersion:
    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})(\.[0-9]+)?", text.strip())
        if not found:
            raise UsageError(f"{text!r} is not a Kafka version.", "Write it as in 3.9 or 4.4.")
        if int(found[1]) not in (3, 4):
            raise UsageError(
                f"Kafka {text} is not supported; 3.x and 4.x are.",
                "Give Apache Kafka's number. Confluent Platform 7.x is Kafka 3.x, and 8.x is 4.x.",
            )
        return cls(int(found[1]), int(found[2]))

    @property
    def keeps_offsets_in_stores(self) -> bool:
        """KIP-1035. The same release added the formats with headers."""
        return self.is_from(4, 3)

    def reads(self, table: TableFormat) -> bool:
        """Format 6 came with the RocksDB of Kafka 4.0, and XXH3 checksums with that of 3.2."""
        return table.version <= (5 if self.major == 3 else 6) and (table.checksum < _XXH3 or self.is_from(3, 2))

    def is_from(self, major: int, minor: int) -> bool:
        return (self.major, self.minor) >= (major, minor)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class Runtime:
    """What decides how Streams treats the state that it finds."""

    version: KafkaVersion
    exactly_once: bool
    transactional_stores: bool = False
    """KIP-892. Versions before 4.4 ignore the setting."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "transactional_stores", self.transactional_stores and self.version.is_from(4, 4))

    @property
    def wipes_without_offset(self) -> bool:
        """Whether a store that has no offset costs its task all of its state."""
        return self.exactly_once and not self.transactional_stores

    def __str__(self) -> str:
        stores = ", transactional stores" if self.transactional_stores else ""
        return f"Kafka {self.version}, {'exactly-once' if self.exactly_once else 'at-least-once'}{stores}"
