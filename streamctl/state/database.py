"""Reads a RocksDB database without touching its directory."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias, cast

from rocksdict import AccessType, BlockBasedOptions, Options, Rdict, ReadOptions

from streamctl.errors import RunningError, StreamctlError
from streamctl.model.query import StoredRow
from streamctl.state.failures import DamagedDatabaseError as DamagedDatabaseError
from streamctl.state.failures import damaged, failure_to_read, vanished
from streamctl.state.options import reading_options
from streamctl.state.views import View, view_in

_ATTEMPTS = 10
_BLOCK_ROWS, _BLOCK_BYTES = 512, 1 << 20
"""A block of more rows would not stay in the processor's cache."""
_READ_AHEAD = 128 << 10
_VALUE = itemgetter(1)
_TABLE_PROPERTIES = "rocksdb.aggregated-table-properties"
_UNCOMPRESSED_PARTS = re.compile(r"(?:raw key|raw value|index block|filter block) size[^=]*=([0-9]+)")
_MISMATCHES = re.compile(r"rocksdb\.block\.checksum\.mismatch\.count COUNT : [1-9]")


class Database:
    """A database that is open for reading. Every read is whole, or raises."""

    def __init__(self, path: Path, view: Path, options: Options) -> None:
        self.path = path
        self._view = view
        self.families = Rdict.list_cf(str(view), reading_options())
        self._database = Rdict(str(view), options, dict.fromkeys(self.families, options), AccessType.read_only(False))
        self._families = {family: self._database.get_column_family(family) for family in self.families}

    def get(self, family: str, key: bytes) -> bytes | None:
        try:
            return self._families[family].get(key)
        except Exception as error:  # rocksdict raises nothing more specific.
            raise _failure(self.path, self._view, error) from error

    def scan(
        self, family: str, lower: bytes = b"", upper: bytes | None = None, *, reverse: bool = False
    ) -> Iterator[StoredRow]:
        # Not items(), which takes a corrupt block for the end of the rows.
        cursor = self._families[family].iter()
        if not reverse:
            cursor.seek(lower)
        elif upper is None:
            cursor.seek_to_last()
        else:
            cursor.seek_for_prev(upper)
            if cursor.valid() and cursor.key() == upper:
                cursor.prev()
        step = cursor.prev if reverse else cursor.next
        while cursor.valid() and lower <= (key := cursor.key()) and (upper is None or key < upper):
            yield StoredRow(family, key, cursor.value())
            step()
        try:
            cursor.status()
        except Exception as error:
            raise _failure(self.path, self._view, error) from error

    def blocks(self, family: str) -> Iterator[list[tuple[bytes, bytes]]]:
        """Every key and value in order, several times faster than `scan`."""
        options = ReadOptions()
        options.fill_cache(False)  # type: ignore[call-arg]  # Its stub lacks the argument.
        options.set_readahead_size(_READ_AHEAD)
        items, following = self._families[family].items(read_opt=options), b""
        size = 1
        while block := cast(list[tuple[bytes, bytes]], list(islice(items, size))):
            yield block
            following = block[-1][0] + b"\x00"
            size = min(2 * size, max(_BLOCK_BYTES * len(block) // sum(map(len, map(_VALUE, block)), 1), 1), _BLOCK_ROWS)
        # items() takes a corrupt block for the end of the rows, so a cursor has to confirm that end.
        if any(row.key >= following for row in self.scan(family, following[:-1])):
            raise damaged(self.path, "a read ended before the last row")

    def unlisted_files(self) -> list[str]:
        """SST files that the MANIFEST does not name. A crash leaves some, and so does a MANIFEST cut short."""
        listed = {file["name"].rpartition("/")[2] for file in self._live_files}
        return sorted({name for name in _data_files(self._view) if name.endswith(".sst")} - listed)

    def levels_in_use(self, family: str) -> int:
        """The number of levels, down to the deepest that holds a file."""
        deepest = max((file["level"] for file in self._live_files), default=0)
        count = self._families[family].property_value
        return next((n + 1 for n in range(deepest, 0, -1) if count(f"rocksdb.num-files-at-level{n}") != "0"), 1)

    def uncompressed_size(self) -> int:
        """About what its table files would take without compression."""
        tables = " ".join(each.property_value(_TABLE_PROPERTIES) or "" for each in self._families.values())
        return sum(map(int, _UNCOMPRESSED_PARTS.findall(tables)))

    def close(self) -> None:
        for handle in (*self._families.values(), self._database):
            handle.close()

    @cached_property
    def _live_files(self) -> list[dict[str, Any]]:
        return self._database.live_files()


@contextmanager
def open_database(path: Path, scratch: Path | None, options: Options | None = None) -> Iterator[Database]:
    """Opens a directory of symbolic links, because rocksdict writes a file even on a read-only open."""
    with view_in(scratch) as view:
        database = _open_view(path.absolute(), view, options or reading_options())
        try:
            yield database
        finally:
            database.close()


Opener: TypeAlias = Callable[[Path, Path | None], AbstractContextManager[Database]]


@contextmanager
def keeping_last_open() -> Iterator[Opener]:
    """Gives an `open_database` for which using one database twice in a row takes one opening."""
    with ExitStack() as stack:
        last: dict[Path, Database] = {}

        @contextmanager
        def opener(path: Path, scratch: Path | None) -> Iterator[Database]:
            if path not in last:
                last.clear()
                stack.close()
                last[path] = stack.enter_context(open_database(path, scratch))
            try:
                yield last[path]
            except BaseException:
                last.clear()  # Another try must see the files as they are then.
                raise

        yield opener


def read_every_block(path: Path, scratch: Path | None) -> int:
    """The number of rows in all column families. Raises DamagedDatabaseError if any checksum is wrong."""
    table, options = BlockBasedOptions(), reading_options()
    table.set_bloom_filter(10, False)  # Without a policy, the files' filters are not loaded.
    options.set_block_based_table_factory(table)
    options.set_max_sequential_skip_in_iterations(2**63)  # A scan would jump over old versions of a key.
    options.enable_statistics()
    with open_database(path, scratch, options) as database:
        rows = sum(len(block) for family in database.families for block in database.blocks(family))
    # RocksDB does without a filter that it cannot read, and says so nowhere else.
    if _MISMATCHES.search(options.get_statistics() or ""):
        raise damaged(path, "block checksum mismatch in the filter of a table file")
    return rows


def _open_view(path: Path, view: View, options: Options) -> Database:
    for _ in range(_ATTEMPTS):
        view.show(path, names := _data_files(path))
        # By default each family starts 16 threads, which takes far longer than opening a few files.
        options.set_max_file_opening_threads(min(1 + len(names) // 16, 16))
        try:
            return Database(path, view.path, options)
        except Exception as error:
            # A running application may have flushed or compacted since the files were listed.
            if _data_files(path) == names:
                raise _failure(path, view.path, error) from error
    raise RunningError(
        f"The database {path} changes too fast to be opened, as an application is writing to it.",
        "Run the command again, or stop the application first.",
    )


def _data_files(path: Path) -> set[str]:
    try:
        return {
            name
            for name in os.listdir(path)  # noqa: PTH208 - a Path for each file would take longer than the listing.
            if name.endswith((".sst", ".blob", ".log")) or name.startswith(("CURRENT", "MANIFEST-", "IDENTITY"))
        }
    except FileNotFoundError:
        raise vanished(path) from None


def _failure(path: Path, view: Path, error: Exception) -> StreamctlError:
    return failure_to_read(path, str(error).replace(str(view), str(path)))
