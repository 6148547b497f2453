"""Offsets and topics as users give them: the files of Kafka's tools, and lists of topics with their partitions."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from streamctl.errors import UsageError
from streamctl.model.names import checked_name, is_legal_name, listed
from streamctl.model.topics import TopicPartition
from streamctl.textfile import read_text

_COLUMNS = ("topic", "partition", "offset")
_FORM = "Write topic,partition,offset or group,topic,partition,offset on each line"
_NUMBER = re.compile(r"-?[0-9]{1,19}(?:\.0)?")
_NO_COMMIT = "-"
_GROUP_COLUMN = re.compile(r"(?:consumer|streams)?group(?:id|name)?|app(?:lication)?(?:id)?")
_OFFSET_COLUMN = re.compile(r"(?:current|committed|new)offset")
_PASSED_OVER = re.compile(
    r"#|(?i:sep=)|WARN: |(?:Warning: )?(?:Consumer|Streams) group '.*' (?:has no active members|is rebalancing)"
)
_GET_OFFSETS = re.compile(r"([A-Za-z0-9._-]+):([0-9]+):(.*)")
_RESETTER_TITLE = re.compile(r"Following input topics offsets will be reset to \(for consumer group (.*)\)")
_RESETTER_LINE = re.compile(r"Topic: (\S+) Partition: ?(\S*)(?: Offset: )?(.*)")


class _Line(NamedTuple):
    number: int
    group: str | None
    topic: str
    partition: str
    offset: str


def read_offsets_file(path: Path, application_id: str | None = None) -> dict[TopicPartition, int]:
    """Where the file names groups, only the lines of the application's own group count."""
    texts = [text.strip(" ") for text in read_text(path, "offsets file").split("\n")]
    lines = list(_resetter_lines(texts)) or list(_table_lines(texts, path))
    if groups := sorted({line.group for line in lines if line.group is not None}):
        if application_id not in groups:
            raise UsageError(
                f"{path} holds no offset of application {application_id}, only of {listed(groups)}.",
                "To give the application another group's offsets, keep only that group's lines and remove the "
                "group column.",
            )
        lines = [line for line in lines if line.group in (application_id, None)]
    offsets: dict[TopicPartition, int] = {}
    for line in lines:
        if line.offset != _NO_COMMIT:
            _add(offsets, line, f"Line {line.number} of {path}")
    if not offsets:
        raise UsageError(f"{path} holds no offset.", f"{_FORM}.")
    return offsets


def offsets_text(offsets: Mapping[TopicPartition, int]) -> str:
    """With no header or comment, so that Kafka's own tools read it too."""
    return "".join(f"{topic},{partition},{offset}\n" for (topic, partition), offset in sorted(offsets.items()))


def _resetter_lines(texts: Sequence[str]) -> Iterator[_Line]:
    """kafka-streams-application-reset prints its offsets amid prose."""
    group = None
    for number, text in enumerate(texts, start=1):
        if title := _RESETTER_TITLE.fullmatch(text):
            group = title[1]
        elif found := _RESETTER_LINE.fullmatch(text):
            yield _Line(number, group, found[1], found[2], found[3])


def _table_lines(texts: Sequence[str], path: Path) -> Iterator[_Line]:
    header: Sequence[str] = ()
    is_aligned = False
    titles: list[int] = []
    for number, text in enumerate(texts, start=1):
        cells, where = _cells(text), f"Line {number} of {path}"
        if not any(cells) or _PASSED_OVER.match(cells[0]):
            continue
        # Kafka's tools print tables under a header in capitals, and align the columns with spaces.
        if named := _header(text.split() if len(cells) == 1 and text.isupper() else cells, where):
            header, is_aligned, titles = named, len(cells) == 1, []
        elif is_aligned:
            # Only the last column, a client's id, can have a space in it.
            yield _line(number, text.split(maxsplit=len(header) - 1 if header[-1] == "clientid" else -1), header, where)
        elif not header and len(list(filter(None, cells))) == 1:
            titles.append(number)  # Harmless only if a header follows.
        else:
            header = header or _unnamed_columns(cells)
            yield _line(number, cells, header, where)
    if titles:
        raise UsageError(f"Line {titles[0]} of {path} is not of the form topic,partition,offset.", f"{_FORM}.")


def _cells(text: str) -> list[str]:
    if found := _GET_OFFSETS.fullmatch(text):
        return list(found.groups())
    delimiter = next((each for each in ";\t|" if each in text), ",")
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [text]


def _header(cells: Sequence[str], where: str) -> list[str] | None:
    """The columns by their plain names, if the cells are a header."""
    names = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    if not {"topic", "partition"} <= set(names) or any(map(_NUMBER.fullmatch, cells)):
        return None
    if "offset" not in names:
        names = ["offset" if _OFFSET_COLUMN.fullmatch(name) else name for name in names]
    if names.count("offset") != 1:
        raise UsageError(
            f"{where} is a header with {'more than one' if 'offset' in names else 'no'} column of offsets to commit.",
            "Give exactly one column the name `offset`. `kafka-streams-groups --describe` prints the committed "
            "offsets only with --verbose.",
        )
    return ["group" if _GROUP_COLUMN.fullmatch(name) else name for name in names]


def _unnamed_columns(cells: Sequence[str]) -> Sequence[str]:
    """A fourth field may also come of a thousands separator, and the second is then the partition."""
    has_group = len(list(filter(None, cells))) > len(_COLUMNS) and not _NUMBER.fullmatch(cells[1])
    return ("group", *_COLUMNS) if has_group else _COLUMNS


def _line(number: int, cells: Sequence[str], header: Sequence[str], where: str) -> _Line:
    row = dict(zip(header, cells, strict=False))
    if not {"group", *_COLUMNS} & set(header) <= set(row) or any(cells[len(header) :]):
        raise UsageError(
            f"{where} does not have the {len(header)} fields expected.", f"{_FORM}, with no thousands separator."
        )
    if row.get("group") == "":
        raise UsageError(f"{where} names no group.", "Write the group on every line.")
    return _Line(number, row.get("group"), row["topic"], row["partition"], row["offset"])


def _add(offsets: dict[TopicPartition, int], line: _Line, where: str) -> None:
    if not is_legal_name(line.topic):
        raise UsageError(f"{where} has the topic {line.topic[:80]!r}, which is not a valid topic name.")
    for name, text in (("partition", line.partition), ("offset", line.offset)):
        if not _NUMBER.fullmatch(text):
            raise UsageError(f"{where} has the {name} {text[:40]!r}.", "Write whole numbers, in digits alone.")
    key, value = TopicPartition(line.topic, int(line.partition.removesuffix(".0"))), int(line.offset.removesuffix(".0"))
    if offsets.setdefault(key, value) != value:
        raise UsageError(f"{where} gives {key} a second, different offset.", "Keep only one line for that partition.")


def parse_topic_list(values: Iterable[str]) -> dict[str, frozenset[int] | None]:
    """From `a,b:0,1,c`. None stands for every partition. A number after a partition is another partition."""
    topics: dict[str, frozenset[int] | None] = {}
    for value in values:
        open_topic = None
        for item in filter(None, (item.strip() for item in value.split(","))):
            topic, colon, number = (open_topic, ":", item) if open_topic and item.isdecimal() else item.partition(":")
            if colon and not (number.isascii() and number.isdecimal()):
                raise UsageError(
                    f"{item!r} names no partition.",
                    "Write the topic, a colon and partition numbers, such as orders:0,1.",
                )
            earlier = topics.get(checked_name(topic, "topic name"), frozenset())
            topics[topic] = earlier | {int(number)} if colon and earlier is not None else None
            open_topic = topic if colon else None
    return topics


def topic_list_text(partitions: Iterable[TopicPartition], counts: Mapping[str, int]) -> str:
    """A topic stands alone if all of its partitions are meant, and its name cannot pass for a partition."""
    numbers: dict[str, list[str]] = {}
    for topic, number in sorted(partitions):
        numbers.setdefault(topic, []).append(str(number))
    return ",".join(
        topic if len(some) == counts.get(topic) and not topic.isdecimal() else f"{topic}:{','.join(some)}"
        for topic, some in numbers.items()
    )
