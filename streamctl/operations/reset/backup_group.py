"""Deletes the application's group without losing its commits, wherever the reset is cut short.

Between the deletion and the next commit they lie in a second group, where a rerun on any machine finds them.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from streamctl.errors import DeniedError, UndecidedError
from streamctl.model.topics import Commit, TopicPartition

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster


def backup_group(application_id: str) -> str:
    return f"{application_id}.streamctl-reset"


def read_commits(cluster: "Cluster", application_id: str, *, deletes_group: bool) -> dict[TopicPartition, Commit]:
    """The group's own, or else those that an unfinished reset holds for it."""
    if commits := cluster.wire.commits(application_id):
        return commits
    with suppress(DeniedError):
        commits = cluster.wire.commits(backup_group(application_id))
    if commits and not deletes_group:
        raise UndecidedError(
            f"An unfinished reset has deleted the group {application_id}, and holds its commits in the group "
            f"{backup_group(application_id)}.",
            "Run that reset again, with --delete-group, to finish it.",
        )
    return commits


def copy_offsets_to_backup_group(
    cluster: "Cluster", application_id: str, commits: Mapping[TopicPartition, Commit]
) -> bool:
    """Whether they are held. Without the ACLs for the second group, only the saved offsets file has them."""
    if cluster.wire.commits(application_id):  # Otherwise what is held may be the only copy.
        delete_backup_group(cluster, application_id)
    with suppress(DeniedError):
        return not cluster.wire.commit(backup_group(application_id), commits)
    return False


def delete_backup_group(cluster: "Cluster", application_id: str) -> None:
    with suppress(DeniedError):
        cluster.wire.delete(backup_group(application_id))
