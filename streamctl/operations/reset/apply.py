"""Carries out a reset. Topics go last, since nothing brings them back."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.liveness import Liveness
from streamctl.errors import PartlyAppliedError, RunningError, StreamctlError, UndecidedError, UsageError, explain
from streamctl.model.names import listed
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.repair.checks import require_no_unfinished_repair
from streamctl.operations.reset import backup
from streamctl.operations.reset.local import clear_local
from streamctl.operations.reset.ownership import TopicAction
from streamctl.operations.reset.plan_file import require_on_this_machine
from streamctl.operations.reset.rerun import Mark, copy_offsets_to_backup_group, delete_backup_group, read_mark
from streamctl.operations.reset.rights import require_commits_seen, require_rights, require_topic_deletion
from streamctl.operations.reset.staleness import require_current, require_no_new_owner
from streamctl.operations.reset.values import ResetPlan, ResetResult
from streamctl.registry.client import Registry
from streamctl.settings.connection import DEFAULT_HEARTBEAT
from streamctl.settings.registry import RegistryAddress
from streamctl.state.staging import Staging, staging_area

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_MOVE = "move the offsets"


def require_feasible(cluster: "Cluster | None", plan: ResetPlan) -> None:
    """What would stop the reset even once the application has stopped, and so fails a dry run too."""
    _require_no_doubtful_topic(plan)
    if cluster:
        require_no_unfinished_repair(cluster, plan.application_id)
        require_topic_deletion(cluster, plan)
        require_commits_seen(cluster, plan)


def _require_no_doubtful_topic(plan: ResetPlan) -> None:
    if doubtful := [each for each in plan.topics if each.action is TopicAction.DOUBTFUL]:
        lines = [f"  {each.topic}: {each.reason}" for each in doubtful]
        raise UndecidedError(
            "\n".join([f"Cannot tell whether these topics belong to application {plan.application_id}:", *lines]),
            "Run again with `--delete-topic TOPIC` for each topic that is its own, and `--keep-topic TOPIC` "
            "for the others.",
        )


def require_applicable(cluster: "Cluster | None", plan: ResetPlan) -> None:
    """With `force`, members may linger."""
    Liveness(None if plan.force else cluster, plan.application_id, plan.application_dirs).require_stopped()
    if cluster:
        require_rights(cluster, plan)
    require_feasible(cluster, plan)


def apply_reset(
    cluster: "Cluster | None",
    plan: ResetPlan,
    *,
    registry: RegistryAddress | None = None,
    offsets_dir: Path | None = None,
    heartbeat: float = DEFAULT_HEARTBEAT,
) -> ResetResult:
    """Checks that the plan still holds, and carries it out.

    The old offsets are saved in `offsets_dir`, or else in the backup or the working directory.
    `heartbeat` is the application's interval in seconds, by which `force` tells whether a member is alive.
    """
    require_on_this_machine(plan)
    if plan.local_only != (cluster is None) or (plan.delete_subjects and plan.subjects and not registry):
        raise UsageError(
            "The plan must be applied with the connections that it was made with.",
            "Pass --bootstrap-server unless the plan is local-only, and --schema-registry if the plan deletes "
            "subjects.",
        )
    offsets_dir = offsets_dir or plan.backup_dir or Path()
    if cluster and require_current(cluster, plan):
        backup.check_destination(offsets_dir, plan, "--offsets-dir")
    require_applicable(cluster, plan)
    backup.check_backup_dir(plan)
    result = ResetResult(plan)
    with ExitStack() as stack:
        areas = {path: stack.enter_context(staging_area(path)) for path in plan.application_dirs}
        run = _Run(result, areas, registry)
        if cluster:
            run.prepare(cluster, offsets_dir, heartbeat)
        run.change(cluster)
        if cluster:
            run.finish(cluster)
    return result


class _Run:
    def __init__(self, result: ResetResult, areas: Mapping[Path, Staging], registry: RegistryAddress | None) -> None:
        self._result, self._plan, self._areas, self._registry = result, result.plan, areas, registry
        self._old = result.old_offsets
        self._may_lose_commits = False

    def prepare(self, cluster: "Cluster", offsets_dir: Path, heartbeat: float) -> None:
        plan, group = self._plan, Liveness(cluster, self._plan.application_id)
        if plan.force:
            group.evict(heartbeat)
        group.require_stopped()
        if plan.backup_dir:
            backup.save_changelogs(cluster, plan, plan.backup_dir)
            group.require_stopped()
        _require_no_pending_commit(cluster, plan.application_id)
        commits = require_current(cluster, plan)
        require_no_new_owner(cluster, plan, commits)
        if plan.backup_dir:
            self._result.can_roll_back = backup.save_rollback_point(cluster, plan, plan.backup_dir, commits)
        # A coordinator may still list a commit for a topic that is gone, and would refuse to take it again.
        lasting = set(cluster.topics()) - set(plan.topics_to_delete)
        for partition, commit in commits.items():
            offset = mark.previous if (mark := read_mark(commit)) else commit.offset
            if offset is not None and partition.topic in lasting:
                self._old[partition] = offset
        if self._old:
            self._result.saved_offsets = backup.save_offsets(self._old, plan.application_id, offsets_dir)

    def change(self, cluster: "Cluster | None") -> None:
        plan = self._plan
        steps = [("clear the local state", self._clear_local)] if self._areas else []
        if cluster:
            steps = [
                (_MOVE, lambda: self._move_offsets(cluster)),
                *steps,
                *([("delete the subjects", self._delete_subjects)] if plan.delete_subjects else []),
                ("delete the topics", lambda: self._delete_topics(cluster)),
            ]
        for number, (_, step) in enumerate(steps):
            try:
                step()
            except (StreamctlError, OSError) as error:
                raise self._partly_applied(explain(error), [name for name, _ in steps[number:]]) from error

    def finish(self, cluster: "Cluster") -> None:
        """A failure here is no exit 9: the reset is whole, and a rerun could shift an unmarked offset again."""
        for staging in self._areas.values():  # The marks go last, so that no kill comes after them.
            staging.remove()
        try:
            self._commit(cluster, self._targets(marked=False))
        except StreamctlError as error:
            self._result.warnings.append(
                "The reset is complete: do not run it again. Only its last step failed, so the metadata of the "
                f"commits may still mark the reset as unfinished. Streams ignores that metadata. {error}"
            )

    def _move_offsets(self, cluster: "Cluster") -> None:
        application_id, targets = self._plan.application_id, self._targets(marked=True)
        if not self._plan.delete_group:
            self._commit(cluster, targets)
            return
        # The commits that the reset leaves where they are would go with the group.
        commits = {partition: Commit(offset) for partition, offset in self._old.items()} | targets
        self._may_lose_commits = not copy_offsets_to_backup_group(cluster, application_id, commits)
        cluster.groups.delete(application_id)
        self._commit(cluster, commits)
        delete_backup_group(cluster, application_id)

    def _targets(self, *, marked: bool) -> dict[TopicPartition, Commit]:
        marks = {seek: Mark(self._plan.token, self._old.get(seek.partition)) for seek in self._plan.seeks}
        return {seek.partition: Commit(seek.target, mark.metadata() if marked else "") for seek, mark in marks.items()}

    def _commit(self, cluster: "Cluster", commits: Mapping[TopicPartition, Commit]) -> None:
        if refused := cluster.groups.commit(self._plan.application_id, commits):
            raise StreamctlError(f"The broker refused to commit these offsets: {_reasons(refused)}.")

    def _clear_local(self) -> None:
        self._result.cleared += [clear_local(path, staging, self._plan) for path, staging in self._areas.items()]

    def _delete_subjects(self) -> None:
        """Before the topics, by which a rerun finds them."""
        for subject in self._plan.subjects:
            if self._registry:
                Registry(self._registry).delete(subject)

    def _delete_topics(self, cluster: "Cluster") -> None:
        Liveness(cluster, self._plan.application_id).require_stopped()
        if failed := cluster.delete_topics(self._plan.topics_to_delete):
            raise StreamctlError(f"These topics could not be deleted: {_reasons(failed)}.")

    def _partly_applied(self, error: StreamctlError, left: list[str]) -> PartlyAppliedError:
        saved = f" The old offsets are in {self._result.saved_offsets}." if self._result.saved_offsets else ""
        first = "Stop the application, and run" if isinstance(error, RunningError) else "Run"
        if self._may_lose_commits and saved and left[0] == _MOVE:
            first = (
                "The commits may have been deleted with the group. Commit them again with `streamctl reset "
                f"--offsets-only --from-file {self._result.saved_offsets} --execute` and your connection flags. "
                "Then run"
            )
        return PartlyAppliedError(
            f"The reset stopped part of the way. {error}\nLeft to do: {', '.join(left)}.{saved}",
            f"{first} the same reset command again to finish. No offset will move twice.",
        )


def _require_no_pending_commit(cluster: "Cluster", application_id: str) -> None:
    """An empty group can still have a producer that is about to commit."""
    if pending := cluster.groups.pending_commits(application_id):
        raise RunningError(
            f"Application {application_id} has an open transaction, which may still commit offsets on "
            f"{listed(sorted(pending))}.",
            "Stop every instance. The broker aborts the transaction after transaction.timeout.ms. Then run the "
            "reset again.",
        )


def _reasons(failed: Mapping[str, str] | Mapping[TopicPartition, str]) -> str:
    return listed((f"{name} ({reason})" for name, reason in failed.items()), 50)
