"""How `create` and `prune` run at the same time, with no lock.

A create writes a marker that names the snapshots whose files it needs, and only then makes sure that the snapshot which
it builds on still exists. A prune deletes manifests, and only then reads the markers. So either the create sees that
the snapshot is gone, or the prune sees the marker.
"""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

import msgspec

from streamctl.errors import StaleError, StreamctlError
from streamctl.snapshots.repository import MARKERS, OwnFile, Repository
from streamctl.textfile import TooLargeError

ABANDONED_AFTER: Final = 30 * 60_000
"""The milliseconds after its last renewal from which a marker is taken for that of a killed process."""

_LARGEST = 16 << 20
_RENEWAL_SECONDS = 60.0
_LONGEST_SILENCE_SECONDS = ABANDONED_AFTER / 2 / 1000


class _MarkerJson(msgspec.Struct):
    needs: list[str]
    version: int = 1


class Marker:
    def __init__(self, repository: Repository, snapshot_id: str, needs: Collection[str]) -> None:
        self._storage, self.name = repository.storage, f"{MARKERS}/{snapshot_id}.json"
        self._content = msgspec.json.encode(_MarkerJson(sorted(needs)))
        self._renewed_at, self._has_lapsed = time.time(), False

    def renew(self) -> None:
        started = time.time()
        self._storage.write(self.name, self._content)
        self._has_lapsed, self._renewed_at = self._is_lapsed(), started

    def require_held(self) -> None:
        if self._is_lapsed():
            raise StaleError(
                f"This process was paused or cut off from {self._storage.url} for so long that a prune may have "
                "deleted files of the new snapshot. No snapshot was saved.",
                "Run the command again.",
            )

    def _is_lapsed(self) -> bool:
        """By the wall clock, which goes on while a machine is suspended."""
        return self._has_lapsed or time.time() - self._renewed_at > _LONGEST_SILENCE_SECONDS


@contextmanager
def marked(repository: Repository, snapshot_id: str, needs: Collection[str] = ()) -> Iterator[Marker]:
    """While this lasts, prune keeps the files that this snapshot writes, and those that the needed snapshots wrote."""
    marker, ended = Marker(repository, snapshot_id, needs), threading.Event()

    def keep_renewing() -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            with suppress(StreamctlError, OSError):  # `require_held` tells whether too many renewals have failed.
                marker.renew()

    marker.renew()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    try:
        renewer.start()
        yield marker
    finally:
        ended.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(StreamctlError, OSError):  # A marker that stays only delays the removal of files.
            repository.storage.delete([marker.name])


class Markers(NamedTuple):
    needed: set[str]
    """The ids of the snapshots, finished or not, whose files a running create may need."""
    abandoned: list[OwnFile]


def read_markers(repository: Repository, now: int) -> Markers:
    markers = Markers(set(), [])
    for file in repository.own_files(MARKERS):
        if now - file.stored.written_at > ABANDONED_AFTER:
            markers.abandoned.append(file)
            continue
        markers.needed.add(file.written_by)
        try:
            if not file.is_partial:
                data = repository.read(file.stored.name, _LARGEST)
                markers.needed.update(msgspec.json.decode(data, type=_MarkerJson).needs)
        except FileNotFoundError:
            pass  # The create has ended, and any manifest of its own is there by now.
        except TooLargeError as error:
            raise repository.damaged(file.stored.name, str(error)) from error
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise repository.damaged(file.stored.name, "it does not parse") from error
    return markers
