"""The `topic,partition,offset` file of Kafka's reset tools, also as spreadsheets save it."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from streamctl.errors import UsageError
from streamctl.model.names import is_legal_name
from streamctl.model.topics import TopicPartition
from streamctl.settings.files import read_text

_COLUMNS = ("topic", "partition", "offset")
_NUMBER = re.compile(r"-?[0-9]{1,19}(?:\.0)?")


def read_offsets_file(path: Path) -> dict[TopicPartition, int]:
    lines = read_text(path, "offsets file").split("\n")
    header, offsets = list(_COLUMNS), dict[TopicPartition, int]()
    titles: list[int] = []
    for number, line in enumerate(lines, start=1):
        cells, where = _cells(line), f"Line {number} of {path}"
        names = [cell.lower() for cell in cells]
        if not any(cells) or cells[0].startswith("#") or line.lower().startswith("sep="):
            continue
        if set(_COLUMNS) <= set(names):
            header, titles = names, []
        elif not offsets and len(list(filter(None, cells))) == 1:
            titles.append(number)  # Harmless only if a header follows.
        else:
            _add(offsets, cells, header, where)
    if titles or not offsets:
        fault = f"Line {titles[0]} of {path} is not topic,partition,offset." if titles else f"{path} holds no offset."
        raise UsageError(fault, "Write topic,partition,offset on each line.")
    return offsets


def offsets_text(offsets: Mapping[TopicPartition, int]) -> str:
    """With no header or comment, so that Kafka's own tools read it too."""
    return "".join(f"{topic},{partition},{offset}\n" for (topic, partition), offset in sorted(offsets.items()))


def _cells(line: str) -> list[str]:
    delimiter = next((each for each in ";\t|" if each in line), ",")
    try:
        return [
            cell.strip() for cell in next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
        ]
    except csv.Error:
        return [line]


def _add(offsets: dict[TopicPartition, int], cells: list[str], header: list[str], where: str) -> None:
    order = [header.index(column) for column in _COLUMNS]
    if len(cells) <= max(order) or any(cells[len(header) :]):
        raise UsageError(
            f"{where} does not have the {len(header)} fields expected.",
            "Write topic,partition,offset, with no thousands separator.",
        )
    topic, partition, offset = (cells[index] for index in order)
    if not is_legal_name(topic):
        raise UsageError(f"{where} has the topic {topic[:80]!r}, which is no topic's name.")
    for name, text in (("partition", partition), ("offset", offset)):
        if not _NUMBER.fullmatch(text):
            raise UsageError(f"{where} has the {name} {text[:40]!r}.", "Write whole numbers, in digits alone.")
    key, value = TopicPartition(topic, int(partition.removesuffix(".0"))), int(offset.removesuffix(".0"))
    if offsets.setdefault(key, value) != value:
        raise UsageError(f"{where} gives {key} a second, different offset.", "Keep one of them.")
