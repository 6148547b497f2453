"""What a command has to say, before a format is chosen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, NamedTuple, Self, TypeAlias, TypeVar

from streamctl.errors import StreamctlError
from streamctl.model.topics import TopicPartition
from streamctl.serdes.builtin import Shown

SCHEMA_VERSION: Final = 1

R = TypeVar("R", bound=NamedTuple)


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    MARKDOWN = "markdown"
    PROMETHEUS = "prometheus"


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

    @classmethod
    def of(
        cls,
        name: str,
        row_type: type[R],
        rows: Iterable[R],
        title: str = "",
        *,
        for_scripts: Sequence[str] = (),
        optional: Sequence[str] = (),
        decoded: Sequence[str] = (),
    ) -> Self:
        """The fields of `row_type` are the columns, and so the fields that scripts rely on."""
        return cls(name, row_type._fields, (row._asdict() for row in rows), title, for_scripts, optional, decoded)


class Gauge(NamedTuple):
    """A metric. Its name lacks the prefix streamctl_."""

    name: str
    about: str
    samples: Iterable[tuple[Mapping[str, object], float | None]]
    """Labels and a value. None is a value that is not known, which is left out rather than shown as 0."""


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
    metrics: Iterable[Gauge] = ()
    """Read once, and only for the prometheus format."""


def as_size(size: int | None) -> Size | None:
    return None if size is None else Size(size)


def as_time(time: int | None) -> Time | None:
    return None if time is None else Time(time)


def as_text(value: object) -> str | None:
    return None if value is None else str(value)


def only_offset(offsets: Mapping[TopicPartition, int]) -> Offset | None:
    """The field `offset`. It is empty for a global store that has several."""
    return Offset(*offsets.values()) if len(offsets) == 1 else None


def offsets_by_partition(offsets: Mapping[TopicPartition, int]) -> dict[str, int]:
    """The field `offsets`."""
    return {str(partition): at for partition, at in sorted(offsets.items())}
