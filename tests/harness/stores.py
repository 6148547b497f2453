"""Reads state directories for comparison, without any of streamctl's code."""

import shutil
import tempfile
from pathlib import Path

from rocksdict import AccessType, Options, Rdict


def _open_copy(path, scratch):
    """The database and its families' names. A copy, since rocksdict writes even when it only reads."""
    copy = str(shutil.copytree(path, Path(scratch, "copy")))
    names, options = Rdict.list_cf(copy), Options(raw_mode=True)
    options.set_max_file_opening_threads(1)
    options.set_num_levels(10)
    return Rdict(copy, options, dict.fromkeys(names, options), AccessType.read_only(False)), names


def dump_database(path):
    """Every column family's rows."""
    with tempfile.TemporaryDirectory() as scratch:
        database, names = _open_copy(path, scratch)
        return {name: dict(database.get_column_family(name).items()) for name in names}


def listed_tables(path):
    """The table files that a database's MANIFEST lists. None, while a running application is changing them."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            database, _ = _open_copy(path, scratch)
        except Exception:
            return set()
        return {each["name"] for each in database.live_files()}


def deepest_level(path):
    with tempfile.TemporaryDirectory() as scratch:
        database, _ = _open_copy(path, scratch)
        return max(each["level"] for each in database.live_files())


def dump_state(application_dir):
    """The data families of each database, by its path from the application's directory."""
    databases = [file.parent.relative_to(application_dir) for file in application_dir.rglob("CURRENT")]
    return {
        str(path): {name: rows for name, rows in dump_database(application_dir / path).items() if name != "offsets"}
        for path in sorted(databases)
        if path.parts[0] != ".streamctl"
    }


def snapshot(directory):
    """Every byte and modification time beneath a directory."""
    return {
        path: (path.lstat().st_mtime_ns, path.read_bytes() if path.is_file() else None)
        for path in [directory, *directory.rglob("*")]
    }


def flip_byte(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0xFF
    path.write_bytes(data)


def put_rows(path, family, rows):
    """Writes with rocksdict's defaults, which give SST format 6 as Kafka 4.x does."""
    names = Rdict.list_cf(str(path)) if path.exists() else []
    options = Options(raw_mode=True)
    options.create_missing_column_families(True)
    database = Rdict(str(path), options, {name: Options(raw_mode=True) for name in {*names, family}})
    handle = database.get_column_family(family)
    for key, value in rows.items():
        handle[key] = value
    handle.close()
    database.close()
    (path / "rocksdict-config.json").unlink()
