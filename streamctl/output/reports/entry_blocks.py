"""All of a store's rows, as blocks of columns. They hold the cells that `Decoding.cells` gives."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from streamctl.formats.base import Detail
from streamctl.output.blocks import Columns
from streamctl.output.report import HeaderList, as_text
from streamctl.serdes.builtin import AUTO, KEY_ID_HEADER, SERDES, VALUE_ID_HEADER, Serde, header_named
from streamctl.serdes.guess import StoreSerdes
from streamctl.stores.columns import Block, column_blocks
from streamctl.stores.query import StoreView


def entry_blocks(view: StoreView, serdes: StoreSerdes) -> Iterator[Columns]:
    details = view.store_format.details
    for part in view.parts:
        for block in filter(len, column_blocks(replace(view, parts=[part]))):
            yield {
                "task": [as_text(part.task)] * len(block),
                "partition": [part.partition] * len(block),
                **_decoded(block, "key", serdes.key, KEY_ID_HEADER),
                **_decoded(block, "value", serdes.value, VALUE_ID_HEADER),
                "timestamp": block.column("timestamp"),
                "headers": [
                    None if headers is None else HeaderList((name, AUTO.show(value)) for name, value in headers)
                    for headers in block.column("headers")
                ],
                **{
                    name: list(map(AUTO.show, block.column(name))) if detail is Detail.KEY else block.column(name)
                    for name, detail in details.items()
                },
            }


def _decoded(block: Block, part: str, serde: Serde, id_header: str) -> Columns:
    stored = block.column(part)
    if serde is AUTO or serde is SERDES["string"]:
        with suppress(ValueError, TypeError):
            if "".join(texts := list(map(bytes.decode, stored))).isprintable():
                return {part: texts, f"{part}_format": ["string"] * len(block), f"{part}_error": [None] * len(block)}
    return {part: list(map(serde.show, stored, (header_named(each, id_header) for each in block.column("headers"))))}
