"""A question to a store, and the entries that answer it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamctl.model.retention import FOREVER
from streamctl.model.topics import Headers


@dataclass(frozen=True)
class Query:
    """Every range includes both of its ends, as in Streams' interactive queries."""

    key: bytes | None = None
    prefix: bytes = b""
    from_key: bytes = b""
    to_key: bytes | None = None
    reverse: bool = False
    from_time: int = 0
    to_time: int = FOREVER
    as_of: int | None = None
    history: bool = False

    @property
    def limits_time(self) -> bool:
        return (self.from_time, self.to_time) != (0, FOREVER)

    def wants_key(self, key: bytes) -> bool:
        return (
            (self.key is None or key == self.key)
            and key.startswith(self.prefix)
            and key >= self.from_key
            and (self.to_key is None or key <= self.to_key)
        )


class StoredRow(NamedTuple):
    """A row as RocksDB holds it."""

    family: str
    key: bytes
    value: bytes


@dataclass(slots=True)
class Entry:
    """A row as the application sees it."""

    key: bytes
    value: bytes | None
    timestamp: int | None = None
    headers: Headers | None = None
    details: Mapping[str, int | str | bytes | None] = field(default_factory=dict)
    """What the store's kind adds, such as window_start."""
    stored: StoredRow | None = None
    """The row that this was decoded from."""
