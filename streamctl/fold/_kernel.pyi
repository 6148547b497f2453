from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from streamctl.model.folding import RowRule
from streamctl.model.topics import RawChunk, Record

class DamagedBatch(ValueError): ...  # noqa: N818
class OldFormat(ValueError): ...  # noqa: N818
class ShortKey(ValueError): ...  # noqa: N818

class SstFiles:
    def __init__(self, stem: Path, takes: int, file_size: int) -> None: ...
    def add(self, rows: list[tuple[bytes, bytes | None]]) -> None: ...
    def finish(self) -> list[tuple[Path, bytes, bytes]]: ...

class Blocks(Iterator[list[Record]]):
    def __init__(self, streams: Sequence[Iterator[bytes]], latest_only: bool) -> None: ...
    def __next__(self) -> list[Record]: ...
    def next_pairs(self, stamped: bool) -> list[tuple[bytes, bytes | None]]: ...
    def write_rows(self, rule: RowRule, files_of: Callable[[int | None], Sequence[SstFiles]]) -> None: ...
    def next_packed(
        self, tombstones: bool, before_offset: int, before_key_time: tuple[int, int] | None
    ) -> tuple[bytes, int] | None: ...

class Fold:
    def __init__(
        self,
        scratch: Path,
        memory: int,
        latest_only: bool,
        headers: bool,
        key_time_at: int | None,
        grace: int | None,
        stream_time: int,
    ) -> None: ...
    def add(self, chunk: RawChunk, start: int, stop: int) -> Record | None: ...
    def finish(self) -> tuple[Blocks, int, int]: ...

class Summarizer:
    def __init__(self, scratch: Path, memory: int) -> None: ...
    def add(self, chunk: RawChunk, start: int, stop: int) -> None: ...
    def finish(
        self,
        stable: int,
        age_limits: Sequence[int],
        most_rewritten: int,
        on_tombstones: Callable[[list[Any]], None] | None,
    ) -> dict[str, Any]: ...

class Searcher:
    def __init__(self, patterns: Sequence[bytes], in_values: bool) -> None: ...
    def add(
        self, chunk: RawChunk, start: int, stop: int
    ) -> tuple[int, list[tuple[bytes | None, bytes | None, int, int, int]], list[bytes]]: ...
