"""What the application's group shows of its stores. It is asked only for what the other evidence leaves open."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from streamctl.model.commit_metadata import CommitMetadata
from streamctl.model.names import store_of_changelog
from streamctl.model.topics import LogSource

if TYPE_CHECKING:
    from streamctl.cluster.group_admin import GroupAdmin


class GroupFacts:
    """Log directories, snapshots and a login that may not describe the group all give no evidence."""

    def __init__(self, source: LogSource | None, application_id: str) -> None:
        self._source, self._id = source, application_id

    @cached_property
    def subtopologies(self) -> Mapping[str, int] | None:
        """Of every store with a changelog of its own. None unless the group has the streams protocol."""
        if self._admin is None or (changelogs := self._admin.streams_changelogs(self._id)) is None:
            return None
        return {store: at for topic, at in changelogs.items() if (store := store_of_changelog(self._id, topic))}

    @cached_property
    def emitting_on_close(self) -> set[str]:
        """Such an aggregate notes in each commit, under its store's name, how far it has emitted."""
        commits = self._admin.commits_of([self._id], skip_denied=True).get(self._id, {}) if self._admin else {}
        notes = filter(None, (CommitMetadata.parse(commit.metadata) for commit in commits.values()))
        return {store for note in notes for store in note.emitted}

    @cached_property
    def _admin(self) -> "GroupAdmin | None":
        from streamctl.cluster.cluster import Cluster

        return self._source.groups if isinstance(self._source, Cluster) else None
