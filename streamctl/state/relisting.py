"""Adds or drops the family of offsets in staging, by writing a new MANIFEST.

RocksDB would take ten times as long, and sync at each step. Each function returns False, with nothing changed,
for a database that needs RocksDB: one with rows in its write-ahead log, stray files, or edits of an unknown kind.
"""

import re
from pathlib import Path

from streamctl.state.editing import reporting_failure
from streamctl.state.manifest import ListedFile
from streamctl.state.manifest_contents import Manifest
from streamctl.state.offsets_family import OFFSETS_FAMILY, StoredOffsets, offset_rows
from streamctl.state.tables import Takes, sst_files
from streamctl.state.tuning import read_tuning

_FAMILY = OFFSETS_FAMILY.encode()
_REPLACED = ("CURRENT", "MANIFEST-", "OPTIONS-", "LOG", "rocksdict-config.json")
_NUMBERED = re.compile(r"(?:MANIFEST-|OPTIONS-)?([0-9]+)(?:\..*)?")


def add_offsets_family(database: Path, stored: StoredOffsets, scratch: Path) -> bool:
    """Also False if the database has the family already. `scratch` is on the same file system."""
    manifest = _plain_manifest(database)
    if manifest is None or any(each.name == _FAMILY for each in manifest.families.values()):
        return False
    with reporting_failure(database):
        tables, listed = sst_files(scratch, Takes.PUTS), []
        tables.add(sorted(offset_rows(stored).items()))
        for path, first_key, last_key in tables.finish():
            listed.append(ListedFile(number := manifest.new_number(), 0, path.stat().st_size, first_key, last_key))
            path.rename(database / _table(number))
        manifest.add_family(_FAMILY, listed)
        _install(database, manifest)
    return True


def drop_offsets_family(database: Path) -> bool:
    if (manifest := _plain_manifest(database)) is None:
        return False
    with reporting_failure(database):
        for number in [number for number, each in manifest.families.items() if each.name == _FAMILY]:
            for file in manifest.families.pop(number).files:
                (database / _table(file)).unlink()
        _install(database, manifest)
    return True


def _plain_manifest(database: Path) -> Manifest | None:
    """Its new numbers are above those of all the files, as a write-ahead log can be newer than the last edit."""
    if not (database / "CURRENT").exists() or (manifest := Manifest.read(database)) is None:
        return None
    names = [file.name for file in database.iterdir()]
    listed = {_table(number) for family in manifest.families.values() for number in family.files}
    if listed != {name for name in names if name.endswith((".sst", ".blob"))}:
        return None
    if any((database / name).stat().st_size for name in names if name.endswith(".log")):
        return None
    manifest.new_number(above=max(int(found[1]) for found in map(_NUMBERED.fullmatch, names) if found))
    return manifest


def _install(database: Path, manifest: Manifest) -> None:
    """Like `editing`, it keeps one OPTIONS file and none of RocksDB's logs."""
    options = read_tuning(database).file
    for file in list(database.iterdir()):
        if (file.name.startswith(_REPLACED) or file.suffix == ".log") and file != options:
            file.unlink()
    name = f"MANIFEST-{manifest.new_number():06}"
    (database / name).write_bytes(manifest.encode())
    (database / "CURRENT").write_text(f"{name}\n")


def _table(number: int) -> str:
    return f"{number:06}.sst"
