"""What a reset keeps in commits, so that a rerun on any machine loses no offset and moves none twice.

While a reset is under way, the metadata of its commits carries a mark. A finished reset commits once more, without it.
While --delete-group has the group deleted, the commits lie in a backup group.
"""

import base64
import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from streamctl.errors import DeniedError, UndecidedError
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.reset.values import ResetRequest

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


_MARK = re.compile(rb"streamctl:1:([0-9a-f]+):([0-9]*)")


def backup_group(application_id: str) -> str:
    return f"{application_id}.streamctl-reset"


def read_commits(cluster: "Cluster", application_id: str, *, deletes_group: bool) -> dict[TopicPartition, Commit]:
    """The group's own, or else those that an unfinished reset left in the backup group."""
    if commits := cluster.groups.commits(application_id):
        return commits
    with suppress(DeniedError):
        commits = cluster.groups.commits(backup_group(application_id))
    if commits and not deletes_group:
        raise UndecidedError(
            f"An unfinished reset has deleted the group {application_id}. The committed offsets are saved in "
            f"the group {backup_group(application_id)}.",
            "Run that reset again, with --delete-group, to finish it.",
        )
    return commits


def copy_offsets_to_backup_group(
    cluster: "Cluster", application_id: str, commits: Mapping[TopicPartition, Commit]
) -> bool:
    """Whether the copy was made. Without ACLs for the backup group, only the saved offsets file has them."""
    if cluster.groups.commits(application_id):  # Otherwise the backup group may have the only copy.
        delete_backup_group(cluster, application_id)
    with suppress(DeniedError):
        return not cluster.groups.commit(backup_group(application_id), commits)
    return False


def delete_backup_group(cluster: "Cluster", application_id: str) -> None:
    with suppress(DeniedError):
        cluster.groups.delete(backup_group(application_id))


class Mark(NamedTuple):
    token: str
    previous: int | None
    """The commit before the reset."""

    def metadata(self) -> str:
        """Streams expects base64, and ignores what starts with a version byte that it does not know."""
        previous = "" if self.previous is None else self.previous
        return base64.b64encode(f"streamctl:1:{self.token}:{previous}".encode()).decode()


def read_mark(commit: Commit) -> Mark | None:
    try:
        match = _MARK.fullmatch(base64.b64decode(commit.metadata, validate=True))
    except ValueError:
        return None
    return Mark(match[1].decode(), int(match[2]) if match[2] else None) if match else None


def token_of(request: ResetRequest) -> str:
    """Identifies a reset by its target alone: a rerun may add a flag to get past what stopped it."""
    return hashlib.sha256(repr(request.target).encode()).hexdigest()[:16]
