"""Makes a RocksDB database of finished SST files, without opening it.

RocksDB would sync some thirty times to make the same files. Here nothing is synced before the task is published.
"""

import uuid
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from streamctl.state.manifest import ListedFile, encode_manifest
from streamctl.state.offsets_family import OFFSETS_FAMILY
from streamctl.state.tables import SstFile
from streamctl.state.tuning import levels_to_use, own_options

_MANIFEST, _OPTIONS, _FIRST_TABLE = "MANIFEST-000001", "OPTIONS-000002", 3


def create_database(path: Path, tables: Mapping[str, Sequence[SstFile]], levels: int | None) -> None:
    """The files of each family are moved in. They hold no delete, and their keys ascend from each to the next.

    `levels` are those of the application's RocksDB, if they are known.
    """
    path.mkdir(parents=True)
    sizes = {file: file.path.stat().st_size for files in tables.values() for file in files}
    last_level, numbers = levels_to_use(levels, sum(sizes.values())) - 1, count(_FIRST_TABLE)
    families: dict[str, list[ListedFile]] = {"default": []} | {name: [] for name in tables}
    for name, files in tables.items():
        for file, number in zip(files, numbers, strict=False):
            file.path.rename(path / f"{number:06}.sst")
            # Streams does not give the application's tuning to the family of offsets.
            level = 0 if name == OFFSETS_FAMILY else last_level
            families[name].append(ListedFile(number, level, sizes[file], file.first_key, file.last_key))
    (path / _MANIFEST).write_bytes(encode_manifest(families, next(numbers)))
    (path / "CURRENT").write_text(f"{_MANIFEST}\n")
    (path / "IDENTITY").write_text(str(uuid.uuid4()))
    if levels:
        (path / _OPTIONS).write_text(own_options(families, levels))
