"""Carries out a reset. Topics go last, since nothing brings them back."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from streamctl.application.liveness import require_stopped
from streamctl.application.ownership import Fate
from streamctl.cluster.cluster import Cluster
from streamctl.errors import PartlyAppliedError, StaleError, StreamctlError, UndecidedError, explain
from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition
from streamctl.operations.reset.values import ResetPlan
from streamctl.state.directory import list_tasks
from streamctl.state.lock import require_unlocked
from streamctl.state.staging import Staging, staging_area

_RERUN = "Run the same command again to finish, before the application starts."


def require_settled(plan: ResetPlan) -> None:
    if doubtful := [each for each in plan.topics if each.fate is Fate.DOUBTFUL]:
        lines = [f"  {each.topic}: {each.reason}" for each in doubtful]
        raise UndecidedError(
            "\n".join([f"It is not clear whether these topics belong to {plan.application_id}:", *lines]),
            "Settle each with --delete-topic or --keep-topic.",
        )


def require_applicable(cluster: Cluster, plan: ResetPlan) -> None:
    for path in plan.application_dirs:
        require_unlocked(path)
    require_stopped(cluster, plan.application_id)
    require_settled(plan)


def apply_reset(cluster: Cluster, plan: ResetPlan) -> None:
    require_applicable(cluster, plan)
    with ExitStack() as stack:
        areas = {path: stack.enter_context(staging_area(path)) for path in plan.application_dirs}
        _require_unchanged(cluster, plan)
        _seek_inputs(cluster, plan)
        try:
            _clear_local_state(plan, areas)
            require_stopped(cluster, plan.application_id)
            failed = cluster.admin.delete_topics([each.topic for each in plan.doomed])
        except (StreamctlError, OSError) as error:
            raise PartlyAppliedError(f"The reset stopped part of the way. {explain(error)}", _RERUN) from error
    if failed:
        raise PartlyAppliedError(
            f"All is reset but for these topics, which are not deleted: {_reasons(failed)}.", _RERUN
        )


def _require_unchanged(cluster: Cluster, plan: ResetPlan) -> None:
    """A prompt may have waited for long."""
    ids = cluster.topic_ids([each.topic for each in plan.doomed])
    changed = [each.topic for each in plan.doomed if ids[each.topic] not in (None, each.topic_id)]
    planned = {(each.application_dir, each.task) for each in plan.local}
    changed += [
        str(path / task.directory)
        for path in plan.application_dirs
        for task in list_tasks(path)
        if (path, task) not in planned
    ]
    if changed:
        raise StaleError(f"These are new since the plan was made: {listed(changed)}.", "Run the command again.")


def _seek_inputs(cluster: Cluster, plan: ResetPlan) -> None:
    refused = cluster.admin.commit(plan.application_id, {seek.partition: seek.target for seek in plan.seeks})
    if refused and len(refused) == len(plan.seeks):
        require_stopped(cluster, plan.application_id)
        raise StreamctlError(f"Nothing was changed, as the broker refused every offset: {_reasons(refused)}.")
    if refused:
        raise PartlyAppliedError(f"The broker refused some offsets: {_reasons(refused)}. No topic is deleted.", _RERUN)


def _clear_local_state(plan: ResetPlan, areas: Mapping[Path, Staging]) -> None:
    for path, staging in areas.items():
        for task in list_tasks(path):
            staging.clear(task, keep_backup=not plan.purge)
        if plan.purge:
            staging.drop_backups()


def _reasons(failed: Mapping[str, str] | Mapping[TopicPartition, str]) -> str:
    return listed(f"{name} ({reason})" for name, reason in failed.items())
