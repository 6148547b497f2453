"""Kafka's offset checkpoint files. Brokers and Streams share the grammar.

A version line, a count line, and then `<topic> <partition> <offset>` on each line.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Final, NamedTuple

from streamctl.errors import DamagedError
from streamctl.model.topics import TopicPartition

LOG_STARTS: Final = "log-start-offset-checkpoint"
HIGH_WATERMARKS: Final = "replication-offset-checkpoint"
CLEANED: Final = "cleaner-offset-checkpoint"
"""Three such files in a broker's log directory."""

_ENTRY = re.compile(r"(\S+)\s+([0-9]{1,9})\s+(-?[0-9]{1,19})\s*", re.ASCII)
_LARGEST = 64 << 20


class Line(NamedTuple):
    number: int
    offset: int


def read_checkpoint(path: Path) -> dict[TopicPartition, int]:
    return {partition: line.offset for partition, line in read_lines(path).items()}


def read_lines(path: Path) -> dict[TopicPartition, Line]:
    """A missing file has no entries. No form is accepted that Kafka itself would refuse."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_LARGEST + 1)
    except FileNotFoundError:
        return {}
    except IsADirectoryError:
        raise DamagedError(f"{path} is a directory, where a checkpoint file should be.") from None
    if not text or len(text) > _LARGEST:
        raise _malformed(path, 1, "the file is far too large" if text else "the file is empty")
    lines = text.removesuffix("\n").split("\n")
    if lines[0] != "0":
        raise _malformed(path, 1, f"expected version 0, found {lines[0][:40]!r}")
    if len(lines) < 2 or not re.fullmatch(r"[0-9]{1,9}", lines[1]):
        raise _malformed(path, 2, "expected the number of entries")
    entries = {}
    for number, line in enumerate(lines[2:], start=3):
        entry = _ENTRY.fullmatch(line)
        is_whole = entry and abs(int(entry[3])) < 2**63
        if number == len(lines) and not text.endswith("\n") and not (is_whole and number - 2 >= int(lines[1])):
            raise _malformed(path, number, "the file is cut short")
        if not (entry and is_whole):
            raise _malformed(path, number, f"expected '<topic> <partition> <offset>', found {line[:80]!r}")
        entries[TopicPartition(entry[1], int(entry[2]))] = Line(number, int(entry[3]))
    if len(entries) != int(lines[1]):
        raise _malformed(path, 2, f"it announces {lines[1]} entries but has {len(entries)}")
    return entries


def write_checkpoint(path: Path, offsets: Mapping[TopicPartition, int]) -> None:
    """With no offsets the file is removed, as Streams does. The write is not atomic: use it in staging."""
    if not offsets:
        path.unlink(missing_ok=True)
        return
    entries = [f"{topic} {partition} {offset}\n" for (topic, partition), offset in sorted(offsets.items())]
    path.write_text("".join(["0\n", f"{len(entries)}\n", *entries]), encoding="utf-8")


def _malformed(path: Path, line: int, cause: str) -> DamagedError:
    return DamagedError(f"{path} is malformed at line {line}: {cause}.")
