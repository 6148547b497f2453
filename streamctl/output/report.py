"""What a command has to say, before a format is chosen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, TypeAlias

from streamctl.errors import StreamctlError
from streamctl.model.topics import TopicPartition
from streamctl.serdes.builtin import Shown

SCHEMA_VERSION: Final = 1


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    MARKDOWN = "markdown"


class Size(int):
    """Bytes. People see KiB and MiB."""


class Time(int):
    """Epoch milliseconds. People see ISO 8601."""


class Age(int):
    """Milliseconds. People see days and hours."""


class Offset(int):
    """A store's saved offset. People see a word where Streams writes -4."""


class HeaderList(list[tuple[str, Shown]]):
    """A record's headers."""


Cell: TypeAlias = str | int | float | bool | Shown | HeaderList | Mapping[str, int] | Sequence[str] | None
Row: TypeAlias = Mapping[str, Cell]


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    rows: Iterable[Row]
    """Read once, as it is printed."""
    title: str = ""
    for_scripts: Sequence[str] = ()
    """Columns that are left out for people."""
    optional: Sequence[str] = ()
    """Columns that are left out for people until a row has something in them."""
    decoded: Sequence[str] = ()
    """Columns of Shown cells. Scripts get <column>_format and <column>_error beside each."""


@dataclass(frozen=True)
class Report:
    command: str
    tables: Sequence[Table]
    facts: Row = field(default_factory=dict)
    """Fields of the JSON document."""
    closing: Sequence[str] = ()
    """The same for people, as lines under the tables."""
    warnings: Sequence[str] = ()
    failure: StreamctlError | None = None
    """What the command fails with after all this, so that JSON can say so in the same document."""


def as_size(size: int | None) -> Size | None:
    return None if size is None else Size(size)


def as_time(time: int | None) -> Time | None:
    return None if time is None else Time(time)


def as_text(value: object) -> str | None:
    return None if value is None else str(value)


def offset_cells(offsets: Mapping[TopicPartition, int]) -> Row:
    """`offset` is empty for a global store that has several; `offsets` has them all."""
    return {
        "offset": Offset(*offsets.values()) if len(offsets) == 1 else None,
        "offsets": {str(partition): at for partition, at in sorted(offsets.items())},
    }
