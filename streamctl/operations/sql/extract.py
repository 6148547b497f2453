"""The job that writes the wanted columns of one task's store into Parquet files."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema
from arro3.io import write_parquet

from streamctl.errors import FREE_SPACE, NoSpaceError, lack_of_space
from streamctl.fold.context import JobContext
from streamctl.formats.base import Detail, StoreFormat
from streamctl.model.topics import Headers
from streamctl.operations.sql.decoders import Decoder
from streamctl.operations.sql.values import Undecoded
from streamctl.serdes.builtin import AUTO, KEY_ID_HEADER, VALUE_ID_HEADER, header_named
from streamctl.serdes.framed import SchemaSerde
from streamctl.serdes.guess import PARTS, StoreSerdes
from streamctl.serdes.shapes import Shape
from streamctl.stores.columns import Block, column_blocks
from streamctl.stores.query import StoreView

_ID_HEADERS = {"key": KEY_ID_HEADER, "value": VALUE_ID_HEADER}
_GROUP_BYTES, _GROUP_ROWS = 8 << 20, 122_880
"""A writer, and each of DuckDB's threads, holds a row group in memory."""


class Extracted(NamedTuple):
    files: list[Path]
    rows: int
    shapes: dict[str, Shape]
    """Of the key and the value, if they were decoded."""
    documents: set[str]
    """Those of them that are held as JSON text."""
    undecoded: dict[str, Undecoded]


def column_names(store_format: StoreFormat) -> list[str]:
    """Those of inspect-store."""
    return ["task", "partition", "key", *store_format.details, "value", "timestamp", "headers"]


@dataclass(frozen=True)
class ExtractJob:
    view: StoreView
    """Has one task."""
    serdes: StoreSerdes
    columns: Collection[str]
    row_size: int
    """About how many bytes a row has."""
    path: Path
    """Each file's name is this, with a number."""
    length: int = 0

    def run(self, job_context: JobContext, report: Callable[[int], None]) -> Extracted:
        return self.write(column_blocks(self.view))

    def write(self, blocks: Iterable[Block]) -> Extracted:
        writer, files = _Batches(self), list[Path]()
        batches, group_rows = writer.of(blocks), min(max(_GROUP_BYTES // self.row_size, 1), _GROUP_ROWS)
        while not writer.has_ended:
            files.append(self.path.with_suffix(f".{len(files)}.parquet"))
            _write(
                RecordBatchReader.from_batches(writer.schema, _of_one_file(batches, group_rows)), files[-1], group_rows
            )
        if writer.failure:
            raise writer.failure
        decoders = writer.decoders.items()
        return Extracted(
            files,
            writer.rows,
            {part: each.shape for part, each in decoders},
            {part for part, each in decoders if each.is_document},
            {part: each.undecoded for part, each in decoders},
        )


def _of_one_file(batches: Iterator[RecordBatch], group_rows: int) -> Iterator[RecordBatch]:
    """Rows may be far larger than the sample's. Only the end of a file can end their row group early."""
    rows = size = 0
    for batch in batches:
        yield batch
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if size > _GROUP_BYTES:
            return
        if rows >= group_rows:
            rows, size = rows % group_rows, 0


def _write(reader: RecordBatchReader, path: Path, group_rows: int) -> None:
    try:
        write_parquet(reader, str(path), compression="lz4_raw", dictionary_enabled=False, max_row_group_size=group_rows)
    except Exception as error:
        if cause := lack_of_space(error):
            raise NoSpaceError(f"Cannot write {path}: {cause}.", FREE_SPACE) from error
        raise


class _Batches:
    def __init__(self, job: ExtractJob) -> None:
        self._job, self._details = job, job.view.store_format.details
        self.rows, self.has_ended = 0, False
        self.failure: BaseException | None = None
        self.decoders = {part: Decoder(job.serdes.of(part)) for part in PARTS if part in job.columns}
        self._plain = [name for name in job.columns if name not in (*PARTS, "task", "partition")]
        # A file needs a column even for count(*), and this one takes next to no space.
        self._types = {"partition": DataType.int32()} | {name: self._type_of(name) for name in self._plain}
        for part, decoder in self.decoders.items():
            self._types |= {part: decoder.arrow_type, f"{part}_error": DataType.string()}
        self.schema = Schema([Field(name, each) for name, each in self._types.items()])

    def of(self, blocks: Iterable[Block]) -> Iterator[RecordBatch]:
        """Arrow would keep only the text of an error, so the batches just end, and the error is kept."""
        try:
            for block in blocks:
                columns = self._columns(block)
                self.rows += len(block)
                arrays = [Array(columns[name], each) for name, each in self._types.items()]
                batch = RecordBatch.from_arrays(arrays, schema=self.schema)
                step = max(len(block) * _GROUP_BYTES // 2 // max(batch.nbytes, 1), 1)
                yield from (batch.slice(at, min(step, len(block) - at)) for at in range(0, len(block), step))
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
        self.has_ended = True

    def _columns(self, block: Block) -> dict[str, list[Any]]:
        columns = {"partition": [self._job.view.parts[0].partition] * len(block)}
        columns |= {name: self._plain_column(block, name) for name in self._plain}
        for part, decoder in self.decoders.items():
            ids = None
            if isinstance(decoder.serde, SchemaSerde):
                ids = [header_named(headers, _ID_HEADERS[part]) for headers in block.column("headers")]
            decoded: tuple[list[Any], list[Any]] = decoder.decode(block.column(part), ids)
            columns[part], columns[f"{part}_error"] = decoded
        return columns

    def _type_of(self, name: str) -> DataType:
        if name in ("timestamp", "sequence") or self._details.get(name) is Detail.TIME:
            return DataType.int64()
        return DataType.binary() if name.endswith("_raw") else DataType.string()

    def _plain_column(self, block: Block, name: str) -> list[Any]:
        column = block.column(name.removesuffix("_raw"))
        if name == "headers":
            return [None if each is None else _headers_text(each) for each in column]
        return list(map(_as_text, column)) if self._details.get(name) is Detail.KEY else column


def _headers_text(headers: Headers) -> str:
    return json.dumps([{"key": name, "value": _as_text(value)} for name, value in headers])


def _as_text(data: bytes | None) -> str | None:
    value, shown_as, _ = AUTO.show(data)
    return None if value is None else f"0x{value}" if shown_as == "hex" else str(value)
