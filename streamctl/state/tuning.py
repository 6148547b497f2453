"""What the files of a RocksDB database tell without its being opened: its options, its openings and its formats."""

import os
import re
import string
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from streamctl.model.version import TableFormat
from streamctl.textfile import read_or_refuse

DEFAULT_LEVELS: Final = 7
MOST_LEVELS: Final = 64
_ROCKSDB_OF_KAFKA_3_0 = (6, 19)
BYTEWISE: Final = "leveldb.BytewiseComparator"
_OTHER_TABLES = ("PlainTable", "CuckooTable")
_CHECKSUMS = ("kNoChecksum", "kCRC32c", "kxxHash", "kxxHash64", "kXXH3")
_FOOTER = 53
_LARGEST_OPTIONS = 16 << 20
_FITS_ONE_LEVEL = 128 << 20
"""The size up to which a database does as well in level 0, where any application can open it."""


@dataclass(frozen=True)
class Tuning:
    """The options of the default column family. Streams gives the same options to every family that holds rows."""

    file: Path | None = None
    levels: int | None = None
    """RocksDB does not open a database that has a file beneath the last of these levels."""
    is_fifo: bool = False
    compression: str = ""
    """The compression of the last level, by RocksDB's name."""
    custom_part: str | None = None
    """Words for a comparator or a kind of table with which streamctl can neither read nor write."""
    table_formats: frozenset[TableFormat] = frozenset()
    """The formats in which the column families are flushed."""
    is_before_kafka_3: bool = False
    is_applications: bool = False
    """Whether the application wrote these options. If not, it has not opened the database since streamctl built it."""


def read_tuning(database: Path) -> Tuning:
    """From the application's newest OPTIONS file, or else from streamctl's own."""
    own = Tuning()
    names = [name for name in _names_in(database) if name.startswith("OPTIONS-") and name[-1] in string.digits]
    for file in (database / name for name in sorted(names, key=lambda name: (len(name), name), reverse=True)):
        with suppress(FileNotFoundError):  # A running application keeps only its last two.
            tuning = _parse(file, read_or_refuse(file, _LARGEST_OPTIONS).decode(errors="replace"))
            if tuning.is_applications:
                return tuning
            own = own if own.file else tuning
    return own


def _names_in(database: Path) -> list[str]:
    """As glob() finds them, in a fraction of its time."""
    try:
        return os.listdir(database)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _parse(file: Path, text: str) -> Tuning:
    def first(name: str, pattern: str = r"\S*") -> str:
        found = re.search(f"\n  {name}=({pattern})", text)
        return found[1] if found else ""

    # An older RocksDB, such as that of Kafka 3.3, gives FIFO compaction one level whatever is set.
    is_fifo = first("compaction_style") == "kCompactionStyleFIFO"
    version = first("rocksdb_version", r"[0-9]{1,3}\.[0-9]{1,3}")
    compressions = first("bottommost_compression"), first("compression_per_level"), first("compression")
    formats = zip(
        re.findall("\n  format_version=([0-9]{1,9})", text), re.findall(r"\n  checksum=(\w+)", text), strict=False
    )
    return Tuning(
        file,
        1 if is_fifo else int(first("num_levels", "[0-9]{1,2}") or 0) or None,
        is_fifo,
        next((each.rpartition(":")[2] for each in compressions if each not in ("", "kDisableCompressionOption")), ""),
        _custom_part(first("comparator"), first("table_factory")),
        frozenset(TableFormat(int(number), _CHECKSUMS.index(name)) for number, name in formats if name in _CHECKSUMS),
        bool(version) and tuple(map(int, version.split("."))) < _ROCKSDB_OF_KAFKA_3_0,
        first("manifest_preallocation_size") != "0",  # Only streamctl's own options have 0.
    )


def levels_to_use(known: int | None, size: int) -> int:
    """For a database of `size` bytes. `known` is the application's own number."""
    return known or (1 if size <= _FITS_ONE_LEVEL else DEFAULT_LEVELS)


def own_options(families: Iterable[str], levels: int) -> str:
    """An OPTIONS file, from which a later run learns the application's levels before the application has started."""
    sections = [
        "[Version]\n  rocksdb_version=6.19.3\n  options_file_version=1.1\n",
        "[DBOptions]\n  manifest_preallocation_size=0\n",
        *(f'[CFOptions "{name}"]\n  num_levels={levels}\n' for name in families),
    ]
    return "\n".join(sections)


def _custom_part(comparator: str, table: str) -> str | None:
    if comparator and BYTEWISE not in comparator:
        return f"the comparator {comparator}"
    return f"{table} files" if table in _OTHER_TABLES else None


def was_opened_by_streams(database: Path) -> bool:
    """Whether Streams has opened the database since streamctl made it. Only a success leaves an OPTIONS file."""
    return read_tuning(database).is_applications


def opened_before(database: Path, time: int) -> int:
    """The last opening up to `time`, or else the first one that is known. All in nanoseconds.

    An opening writes CURRENT, and renames the last LOG after the time in microseconds.
    """
    renamed = [int(path.suffix[1:]) * 1000 for path in database.glob("LOG.old.*") if path.suffix[1:].isdecimal()]
    times = [*renamed, (database / "CURRENT").stat().st_mtime_ns]
    return max((each for each in times if each <= time), default=min(times))


def table_formats(path: Path) -> set[TableFormat]:
    """A table's footer starts with the type of its checksums, and ends in its version and a magic number."""
    formats = set()
    for table in (path / name for name in _names_in(path) if name.endswith(".sst")):
        try:
            with table.open("rb") as file:
                file.seek(max(table.stat().st_size - _FOOTER, 0))
                footer = file.read(_FOOTER)
        except FileNotFoundError:
            continue  # A running application has compacted it away.
        version = int.from_bytes(footer[-12:-8], "little")
        if len(footer) == _FOOTER and footer.endswith(bytes.fromhex("f7cff485b741e288")):
            formats.add(TableFormat(version, footer[0]))
    return formats


def next_table_formats(path: Path) -> set[TableFormat]:
    """The formats in which the application that has the database open will flush it."""
    return set(read_tuning(path).table_formats)
