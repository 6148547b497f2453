"""What the planning of every repair shares: the application, its unfinished repair, and what the plan rests on."""

import hashlib
import secrets
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec.structs import replace

from streamctl.application.evidence import read_clues, read_tasks
from streamctl.errors import DeniedError, StaleError
from streamctl.model.names import listed
from streamctl.model.topics import Bounds, Commit, TopicInfo, TopicPartition
from streamctl.operations.repair import checks
from streamctl.operations.repair.backup import check_backup_dir
from streamctl.operations.repair.journal import Journal
from streamctl.operations.repair.reversal import Reversal
from streamctl.operations.repair.values import RepairPlan, RepairRequest, Seen, Undo, WriteMethod
from streamctl.snapshots.repository import Snapshot
from streamctl.state import files
from streamctl.state.directory import find_application
from streamctl.state.staging import check_own_directory
from streamctl.stores.local import LocalTask

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_Settings: TypeAlias = dict[str, str | None]
_DELETION_SETTINGS = ("cleanup.policy", "retention.ms", "retention.bytes")


class Draft:
    """A plan that is being made. `essence` is what tells this command line from others of the same command."""

    def __init__(
        self,
        cluster: "Cluster",
        command: str,
        request: RepairRequest,
        essence: object,
        snapshot: Snapshot | None = None,
    ) -> None:
        self.cluster, self._command, self._request = cluster, command, request
        first_dir = next(iter(request.state_dirs), None)
        self.evidence = read_clues(request.application_id, request.clues, request.scratch_dir, first_dir, snapshot)
        self.application_id = self.evidence.application_id
        self.directories = list(dict.fromkeys(self._application_dir(each) for each in request.state_dirs))
        self.warnings: list[str] = []
        self._require_stopped(self.directories, ())
        self._token = hashlib.sha256(repr((command, essence, sorted(self.directories))).encode()).hexdigest()[:16]
        self.unfinished = Journal(cluster, self.application_id).unfinished()
        self.commits = checks.live_commits(cluster, self.application_id)
        self._topic_ids: dict[str, str | None] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._fingerprints: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._source_commits: Mapping[TopicPartition, Commit] = {}

    @property
    def is_rerun(self) -> bool:
        return self.unfinished is not None and self.unfinished.token == self._token

    def resumed(self, *, may_supersede: bool) -> RepairPlan | None:
        """The unfinished plan of this command line, if it still holds. With None, a new plan is to be made."""
        if self.unfinished is None:
            return None
        change = checks.why_stale(self.cluster, self.unfinished) if self.is_rerun else None
        if self.is_rerun and not change:
            return replace(self.unfinished, warnings=(*self.warnings, *self.unfinished.warnings))
        if change and self.unfinished.undo and self.unfinished.reads_backup:
            raise StaleError(
                f"The unfinished {self._command} of {self.application_id} cannot be finished: {change}.",
                f"{checks.how_to_take_back(self.cluster, self.unfinished.undo)} Then run the {self._command} again.",
            )
        if not may_supersede:
            raise checks.in_the_way(self.cluster, self.unfinished)
        self.warnings.append(
            f"This {self._command} takes the place of an unfinished repair: "
            f"{self.unfinished.command} {self.unfinished.summary}.{checks.where_saved(self.unfinished)}"
        )
        return None

    def read_tasks(self, *, watch: bool = True) -> list[LocalTask]:
        """Those of the state directories, which also become evidence. With `watch`, they must then stay unchanged."""
        tasks = [task for path in self.directories for task in read_tasks(path, self._request.scratch_dir)]
        self._fingerprints = {str(task.path): files.fingerprint(task.path) for task in tasks if watch}
        self.evidence.tasks = [*tasks, *self.evidence.tasks]
        return tasks

    def watch_topics(self, topics: Collection[str]) -> Mapping[str, str | None]:
        """Their ids, which must then stay the same. A topic that ACLs hide is an error."""
        self._topic_ids |= (found := self.cluster.topic_ids(topics))
        return found

    def watch_counts(self, counts: Mapping[str, int]) -> None:
        """These topics must then keep their numbers of partitions."""
        self._counts |= counts

    def watch_source(self, source_id: str) -> Mapping[TopicPartition, Commit]:
        """The commits of the plan's `source_id`, which must then stay the same."""
        self._source_commits = checks.live_commits(self.cluster, source_id)
        return self._source_commits

    def watch(self, partitions: Collection[TopicPartition]) -> Mapping[TopicPartition, Bounds]:
        """The bounds of partitions that are about to be read, and to which nobody may then write."""
        self._require_stopped((), partitions)
        self.watch_topics({each.topic for each in partitions})
        bounds = self.cluster.bounds(partitions)
        self._ends |= {partition: each.end for partition, each in bounds.items()}
        return bounds

    def backup_dir(self) -> Path:
        name = f"{self.application_id}-before-{self._command}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        return (self._request.backup_dir or Path(f"{name}-{secrets.token_hex(2)}")).absolute()

    def undo_by_rollback(self, topics: Collection[str], reversal: Reversal | None = None, *flags: str) -> Undo:
        directory = str(self.backup_dir())
        state_dirs = [word for path in self.directories for word in ("--state-dir", str(path.parent))]
        arguments = ("rollback", "--application-id", self.application_id, "--to", directory, *state_dirs, *flags)
        return Undo(directory, arguments, topics=tuple(sorted(topics)), reversal=reversal)

    def finish(self, summary: str, **parts: Any) -> RepairPlan:
        """`parts` are the fields of the plan that say what is to change."""
        ends = tuple((*partition, end) for partition, end in sorted(self._ends.items()))
        commits, of_source = (
            tuple((*partition, commit.offset) for partition, commit in sorted(each.items()))
            for each in (self.commits, self._source_commits)
        )
        plan = RepairPlan(
            id=secrets.token_hex(8),
            command=self._command,
            token=self._token,
            application_id=self.application_id,
            cluster_id=self.cluster.cluster_id(),
            summary=summary,
            seen=Seen(self._topic_ids, ends, commits, self._fingerprints, self._counts, of_source),
            supersedes=self.unfinished.id if self.unfinished else None,
            application_dirs=tuple(map(str, self.directories)),
            **parts,
        )
        described = self.cluster.describe({each.topic for each in plan.writes} - {e.name for e in plan.new_topics})
        warnings = tuple(dict.fromkeys([*self.warnings, *_timestamp_warnings(described)]))
        plan = replace(plan, lasting_settings=self._lasting_settings(plan, described), warnings=warnings)
        if plan.is_empty:
            return replace(plan, undo=None)
        if plan.undo:
            check_backup_dir(Path(plan.undo.directory), self.directories)
        return plan

    def _lasting_settings(self, plan: RepairPlan, described: Mapping[str, TopicInfo]) -> dict[str, _Settings]:
        """A killed repair may have left its own settings on a topic, so those in its plan count."""
        new = {each.name: each.settings for each in plan.new_topics}
        replaced = {each.topic for each in plan.writes if each.method is WriteMethod.REPLACE}
        if unread := sorted(topic for topic in replaced & described.keys() if not described[topic].has_settings):
            raise DeniedError(
                f"The login may not read the settings of {listed(unread)}, whose records have to be replaced.",
                "Grant the login DescribeConfigs on the application's topics.",
            )
        own = new | {topic: {name: info.config[name] for name in info.overrides} for topic, info in described.items()}
        deleting = {topic for topic, info in described.items() if info.deletes}
        deleting |= {topic for topic, settings in new.items() if "delete" in settings.get("cleanup.policy", "")}
        deleting -= plan.new_settings.keys()  # A rerun may find the new settings.
        lasting = {topic: {name: own[topic].get(name) for name in _DELETION_SETTINGS} for topic in replaced - deleting}
        inherited = self.unfinished.lasting_settings if self.unfinished else {}
        still_there = [topic for topic, found in self.cluster.topic_ids(inherited).items() if found]
        still_there = [topic for topic in still_there if topic not in plan.removed_topics]
        return lasting | {topic: inherited[topic] for topic in still_there}

    def _application_dir(self, state_dir: Path) -> Path:
        own = state_dir / self.application_id
        check_own_directory(path := own if own.is_dir() else find_application(state_dir, self.application_id))
        return path.parent.resolve() / path.name

    def _require_stopped(self, directories: Collection[Path], partitions: Collection[TopicPartition]) -> None:
        if self._request.wait is not None:
            checks.require_stopped(self.cluster, self.application_id, directories, partitions, self._request.wait)
        elif found := checks.activity(self.cluster, self.application_id, directories, partitions):
            self.warnings.append(f"The application must be stopped first: {found}.")


def _timestamp_warnings(described: Mapping[str, TopicInfo]) -> Iterator[str]:
    types = {topic: info.config.get("message.timestamp.type") for topic, info in described.items()}
    if stamped := sorted(topic for topic in types if types[topic] == "LogAppendTime"):
        yield f"The broker will replace the timestamps of the records for {listed(stamped)}, which use LogAppendTime."
