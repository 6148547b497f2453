"""File system steps that survive a crash, follow no symbolic link, and keep the application's ownership."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

from streamctl import system
from streamctl.errors import NoSpaceError, StreamctlError, UnsupportedError, lack_of_space
from streamctl.state.directory import OWN_DIRECTORY

_Entry: TypeAlias = Path | os.DirEntry[str]
"""A directory's entries know their types without asking the system, and cost far less to make than Paths."""

_AT_ONCE = 16


def walk(path: Path) -> Iterator[Path]:
    """The path and all beneath it, children first. No symbolic link is followed."""
    return map(Path, _walk(path))


def _walk(path: Path) -> Iterator[_Entry]:
    if path.is_dir() and not path.is_symlink():
        yield from _beneath(path)
    if os.path.lexists(path):
        yield path


def _beneath(directory: _Entry) -> Iterator[_Entry]:
    for entry in _entries(directory):
        if entry.is_dir(follow_symlinks=False):
            yield from _beneath(entry)
        yield entry


def _entries(directory: _Entry) -> list[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        return sorted(entries, key=attrgetter("name"))


def fingerprint(path: Path) -> str:
    """Changes whenever anything beneath the path does. It is empty for a path that does not exist."""
    stats = [(os.fspath(each), os.lstat(each)) for each in _walk(path)]
    if not stats:
        return ""
    return hashlib.sha256(repr([(name, s.st_size, s.st_mtime_ns) for name, s in stats]).encode()).hexdigest()


def refuse_symlinks_in(path: Path) -> None:
    """Also if the path itself is one."""
    for each in _walk(path):
        refuse_symlink(each)


def refuse_symlink(path: _Entry) -> None:
    if path.is_symlink():
        raise UnsupportedError(
            f"{os.fspath(path)} is a symbolic link, and streamctl changes nothing through one.",
            "Replace the link with the files that it points to, or link the whole state directory instead.",
        )


def refuse_other_case(path: Path) -> None:
    """Kafka tells `Shop` from `shop`. A file system that ignores case, as most Macs have, finds one by the other."""
    if not path.exists() or not ignores_case(path.parent):
        return
    if path.name not in (names := [each.name for each in path.parent.iterdir()]):
        refuse_names_alike([path.name, *(name for name in names if name.lower() == path.name.lower())], path.parent)


def refuse_names_alike(names: Iterable[str], directory: Path) -> None:
    """Refuses names that would be one file in or beneath the directory, which need not exist yet."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.lower(), name)) != name and ignores_case(directory):
            raise UnsupportedError(
                f"The names {other} and {name} differ only in case, and the file system of {directory} ignores case.",
                "Check the spelling. If both names are right, use a directory on a case-sensitive volume.",
            )


def ignores_case(directory: Path) -> bool:
    """Found by looking an existing name up in the other case, so nothing is written."""
    nearest = _nearest_existing(directory)
    with suppress(OSError):
        for path in chain(nearest.iterdir(), [nearest], nearest.parents):
            if path.name.isascii() and path.name != path.name.swapcase():
                return os.path.samestat(path.lstat(), path.with_name(path.name.swapcase()).lstat())
    return False


def clone(source: Path, target: Path, skip: Collection[Path] = ()) -> None:
    """A copy that can be changed freely. RocksDB never changes its table files, so those are hard links."""
    _clone(source, str(target), set(map(str, skip)))


def _clone(source: _Entry, target: str, skip: Collection[str]) -> None:
    if os.fspath(source) in skip:
        return
    refuse_symlink(source)
    if source.is_dir():
        Path(target).mkdir()
        shutil.copymode(source, target)
        for child in _entries(source):
            _clone(child, f"{target}/{child.name}", skip)
    elif not (source.name.endswith((".sst", ".blob")) and link(source, target)):
        shutil.copy2(source, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_together(paths: Sequence[Path]) -> None:
    """A file system that discards freed blocks at once waits for the disk at each directory."""
    if len(paths) < _AT_ONCE:
        _each(remove, paths)
    else:
        _side_by_side(remove, paths)


def make_directory(path: Path) -> None:
    """Makes the directory and its parents, each durable and owned like the one above it."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        give_to_owner(path, path.parent)
        sync(path.parent)


def give_to_owner(path: Path, like: Path) -> None:
    give_each_to_owner([path], like)


def give_each_to_owner(paths: Iterable[Path], like: Path) -> None:
    """Root may act for an application that is not root, and which must be able to write its state."""
    if os.geteuid() == 0 and (owner := like.stat()).st_uid != 0:
        for path in (each for each in paths if each.lstat().st_uid != owner.st_uid):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def sync(path: Path) -> None:
    system.fsync(path)
    system.flush_drives([path])


def sync_together(paths: Collection[Path]) -> None:
    """A file system serves syncs that wait at the same time with one write of its journal, and one flush."""
    _side_by_side(system.fsync, list(paths))
    system.flush_drives(paths)


def _side_by_side(step: Callable[[Path], None], paths: Sequence[Path]) -> None:
    shares = filter(None, (paths[start::_AT_ONCE] for start in range(_AT_ONCE)))
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        list(threads.map(lambda share: _each(step, share), shares))


def _each(step: Callable[[Path], None], paths: Sequence[Path]) -> None:
    for path in paths:
        step(path)


def write_atomically(path: Path, content: str | bytes) -> None:
    write_each_atomically({path: content})


def write_each_atomically(contents: Mapping[Path, str | bytes]) -> None:
    partials = {path: path.with_name(f".{path.name}.partial") for path in contents}
    try:
        for path, content in contents.items():
            partials[path].unlink(missing_ok=True)
            with partials[path].open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
            give_to_owner(partials[path], path.parent)
        sync_together(partials.values())
        for path, partial in partials.items():
            partial.replace(path)
    except BaseException:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        raise
    sync_together({path.parent for path in contents})


def exchange(first: Path, second: Path) -> None:
    """Swaps two directories: in one step where the file system can, and else with `second` absent between."""
    if system.swap(first, second):
        return
    between = first.with_name(f"{first.name}.previous")
    remove(between)
    second.rename(between)
    first.rename(second)
    between.rename(first)


def free_space(path: Path) -> int:
    """On the file system where the path is, or would be."""
    return shutil.disk_usage(_nearest_existing(path)).free


def _nearest_existing(path: Path) -> Path:
    absolute = path.absolute()
    return next(each for each in (absolute, *absolute.parents) if each.exists())


def link(source: _Entry, target: Path | str) -> bool:
    """Whether a hard link could be made."""
    try:
        os.link(source, target)
    except OSError:
        return False
    return True


@contextmanager
def scratch_directory(parent: Path | None) -> Iterator[Path]:
    """A temporary directory. Nothing else is written while it lasts, so a lack of space is put down to `parent`."""
    with blaming_scratch(parent, any_failure=True):
        directory = tempfile.TemporaryDirectory(prefix="streamctl-", dir=parent)
    with blaming_scratch(parent), directory as made:
        yield Path(made)


@contextmanager
def blaming_scratch(parent: Path | None, *, any_failure: bool = False) -> Iterator[None]:
    """Puts a lack of space down to the scratch directory, and with `any_failure` every other error of the system."""
    try:
        yield
    except (OSError, NoSpaceError) as error:
        is_staging = parent is not None and OWN_DIRECTORY in parent.parts
        cause = lack_of_space(error) or (getattr(error, "strerror", None) if any_failure else None)
        if is_staging or not cause:
            raise
        raise (NoSpaceError if lack_of_space(error) else StreamctlError)(
            f"Cannot write temporary files in the scratch directory {parent or tempfile.tempdir or '/tmp'}: {cause}.",
            "Name a writable directory that has free space with `--scratch-dir DIR`.",
        ) from error
