"""What the table and options files of a RocksDB database tell without its being opened."""

from pathlib import Path

from streamctl.model.version import TableFormat
from streamctl.state.tuning import read_tuning

_FOOTER = 53


def table_formats(path: Path) -> set[TableFormat]:
    """A table's footer starts with the type of its checksums, and ends in its version and a magic number."""
    formats = set()
    for table in path.glob("*.sst"):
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
    """Those in which the application that has the database open will flush it."""
    return set(read_tuning(path).table_formats)
