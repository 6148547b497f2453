"""The Streams version that will open a state directory."""

import re
from dataclasses import dataclass
from typing import Self

from streamctl.errors import UsageError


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
        return (self.major, self.minor) >= (4, 3)

    @property
    def newest_sst_format(self) -> int:
        return 5 if self.major == 3 else 6

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"
