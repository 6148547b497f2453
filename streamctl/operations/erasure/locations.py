"""Everything in an application's directory that can hold keys, whether or not Streams still uses it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamctl.model.layout import Layout
from streamctl.model.task import TaskId
from streamctl.operations.erasure.values import Area, KeyLocation
from streamctl.state.directory import OWN_DIRECTORY, StoreDir, is_bare_store, read_store_dir

_BOOKKEEPING = re.compile(
    r"kafka-streams-process-metadata"
    rf"|{re.escape(OWN_DIRECTORY)}/(notes/[^/]+|reset\.json[^/]*)"
    r"|(.*/)?(\.lock|\.checkpoint(_[^/]+|\.tmp)?|[^/]+\.position(\.tmp)?)"
)


class SearchLocation(NamedTuple):
    place: KeyLocation
    content: StoreDir | Path
    """Databases, or any other file."""

    @property
    def may_hide_stores(self) -> bool:
        return self.place.store is None and isinstance(self.content, Path) and is_broken_link(self.content)


def holdings(application_dir: Path, layout: Layout | None) -> Iterator[SearchLocation]:
    for content in _walk(application_dir, set()):
        path = (content.path if isinstance(content, StoreDir) else content).relative_to(application_dir)
        if isinstance(content, StoreDir) or not _BOOKKEEPING.fullmatch(str(path)):
            place = _place(path, layout)
            is_stray_store = place.store is None and isinstance(content, StoreDir)
            yield SearchLocation(place._replace(store=path.name) if is_stray_store else place, content)


def is_broken_link(path: Path) -> bool:
    """As to a volume that is not mounted."""
    return path.is_symlink() and not path.exists()


def _walk(path: Path, seen: set[Path]) -> Iterator[StoreDir | Path]:
    """Follows links, as Streams does."""
    if (path.is_file() and path.stat().st_size) or is_broken_link(path):
        yield path
    if not path.is_dir() or path.resolve() in seen:
        return
    seen.add(path.resolve())
    children = sorted(path.iterdir())
    if children and is_bare_store(path):
        store = read_store_dir(path)
        if store.segmented or any(child.name.startswith(("CURRENT", "MANIFEST-")) for child in children):
            yield store
            databases = {each.path for each in store.databases}
            children = [each for each in children if each not in databases and (store.segmented or each.is_dir())]
    for child in children:
        yield from _walk(child, seen)


def _place(path: Path, layout: Layout | None) -> KeyLocation:
    at = next((index for index, part in enumerate(path.parts) if TaskId.match(part)), len(path.parts))
    store = next((part for part in path.parts[at + 1 :] if part != "rocksdb"), None)
    if path.parts[0] == OWN_DIRECTORY:
        return KeyLocation(Area.BACKUP if path.parts[1] == "backup" else Area.STAGING, str(path), None, store)
    task = TaskId.match(path.parts[0])
    is_used = task is not None and any(
        each.name == store and each.subtopology.known in (None, task.subtopology)
        for each in (layout.stores if layout else ())
    )
    return KeyLocation(Area.STORE if is_used else Area.ORPHAN, str(path), None, store)
