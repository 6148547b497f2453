"""What must hold before a repair changes anything, and again once it has written."""

import shlex
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.liveness import Liveness
from streamctl.errors import RunningError, StaleError, UndecidedError, UsageError
from streamctl.model.names import listed
from streamctl.model.topics import Commit, TopicPartition
from streamctl.operations.repair.journal import Journal, journal_topic
from streamctl.operations.repair.values import RepairPlan, Stage, Undo, WriteMethod, noun_for
from streamctl.state import files

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_POLL = 0.2


def activity(
    cluster: "Cluster", application_id: str, directories: Collection[Path], partitions: Collection[TopicPartition]
) -> str | None:
    """Words for what shows that the application, or a transaction, may still write."""
    if running := Liveness(cluster, application_id, directories).activity():
        return running
    if pending := cluster.groups.pending_commits(application_id):
        return f"an open transaction may still commit offsets on {listed(sorted(pending), 3)}"
    busy = [each for each, bounds in cluster.bounds(partitions).items() if bounds.stable < bounds.end]
    return f"a transaction is open in {listed(busy, 3)}" if busy else None


def require_stopped(
    cluster: "Cluster",
    application_id: str,
    directories: Collection[Path],
    partitions: Collection[TopicPartition],
    wait: float = 0,
) -> None:
    deadline = time.monotonic() + wait
    while found := activity(cluster, application_id, directories, partitions):
        if time.monotonic() >= deadline:
            raise RunningError(
                f"Application {application_id} has not stopped: {found}.",
                "Stop every instance. A stopped instance stays in its group for session.timeout.ms, and its "
                "transaction stays open for transaction.timeout.ms. Pass `--wait 2m` to wait for both.",
            )
        time.sleep(_POLL)


def watched(cluster: "Cluster", plan: RepairPlan) -> list[TopicPartition]:
    """The partitions that the plan has read or writes, as far as they exist."""
    topics = cluster.topics()
    named = {*(TopicPartition(topic, n) for topic, n, _ in plan.seen.ends), *(each.partition for each in plan.writes)}
    return sorted(each for each in named if each.partition < topics.get(each.topic, 0))


def plan_to_carry_out(cluster: "Cluster", plan: RepairPlan) -> RepairPlan:
    """The plan as far as the journal says that it has got. Raises if another repair is in the way."""
    unfinished = Journal(cluster, plan.application_id).unfinished()
    if unfinished and unfinished.id == plan.id:
        return unfinished
    if unfinished and unfinished.id != plan.supersedes:
        raise in_the_way(cluster, unfinished)
    if plan.stage is not Stage.PLANNED:
        raise stale(plan, "another run has finished that plan")
    return plan


def require_no_unfinished_repair(cluster: "Cluster", application_id: str) -> None:
    """Its changelogs may be half written, and their settings may be the repair's own."""
    if journal_topic(application_id) in cluster.topics() and (found := Journal(cluster, application_id).unfinished()):
        raise in_the_way(cluster, found)


def in_the_way(cluster: "Cluster", unfinished: RepairPlan) -> UndecidedError:
    return UndecidedError(
        f"Application {unfinished.application_id} has an unfinished repair: {unfinished.command} {unfinished.summary}.",
        how_to_end(cluster, unfinished),
    )


def how_to_finish(unfinished: RepairPlan) -> str:
    return f"Run the same `streamctl {unfinished.command}` command again to finish the repair.{where_saved(unfinished)}"


def how_to_take_back(cluster: "Cluster", undo: Undo) -> str:
    name, *flags = undo.arguments
    command = shlex.join(["streamctl", name, "-b", cluster.servers, *flags, "--execute"])
    return f"To take the repair back, run `{command}`, with any --command-config or -X that you use."


def how_to_end(cluster: "Cluster", unfinished: RepairPlan) -> str:
    """A repair that reads its own backup has records that are nowhere else, so it must not be given up."""
    if unfinished.undo and unfinished.reads_backup:
        return f"{how_to_finish(unfinished)} {how_to_take_back(cluster, unfinished.undo)}"
    topic = journal_topic(unfinished.application_id)
    return f"{how_to_finish(unfinished)} To give the repair up and keep what it has written, delete the topic {topic}."


def where_saved(unfinished: RepairPlan) -> str:
    return f" What that repair overwrites is saved in {unfinished.undo.directory}." if unfinished.undo else ""


def require_current(cluster: "Cluster", plan: RepairPlan) -> None:
    if absent := [path for path in plan.application_dirs if not Path(path).is_dir()]:
        raise UsageError(
            f"The plan was made for the local state in {absent[0]}, which is not on this machine.",
            "Run the command on the machine where the plan was made.",
        )
    if plan.stage is Stage.BEGUN and plan.undo and plan.reads_backup and not Path(plan.undo.directory).is_dir():
        raise UsageError(
            f"The {noun_for(plan.command)} takes its records from the backup in {plan.undo.directory}, "
            "which is not there.",
            "Run the command on the machine where it was begun, or put the backup back in that place.",
        )
    if change := why_stale(cluster, plan):
        raise stale(plan, change)


def stale(plan: RepairPlan, change: str) -> StaleError:
    return StaleError(
        f"The {plan.command} plan for {plan.application_id} is out of date: {change}.",
        f"Run your `streamctl {plan.command}` command again without --plan, so that it makes a new plan.",
    )


def why_stale(cluster: "Cluster", plan: RepairPlan) -> str | None:
    """What a repair that has begun may itself have changed does not count."""
    return next(_changes(cluster, plan), None)


def _changed_topics(cluster: "Cluster", plan: RepairPlan, counts: Mapping[str, int]) -> Iterator[str]:
    seen, has_begun = plan.seen, plan.stage is Stage.BEGUN
    absent = [topic for topic, known in seen.topic_ids.items() if known is None]
    renewed = {*plan.removed_topics, *absent} if has_begun else set()
    for topic, found in cluster.topic_ids(seen.topic_ids.keys() - renewed).items():
        if found != seen.topic_ids[topic]:
            yield f"topic {topic} has been {'created' if found else 'deleted'} since"
    for topic, count in seen.partitions.items():
        if counts.get(topic) != count and topic not in renewed and not (has_begun and topic in plan.grown_topics):
            yield f"topic {topic} no longer has {count} partitions"


def _changes(cluster: "Cluster", plan: RepairPlan) -> Iterator[str]:
    seen, has_begun = plan.seen, plan.stage is Stage.BEGUN
    if cluster.cluster_id() != plan.cluster_id:
        yield f"the plan was made for cluster {plan.cluster_id}, and this is cluster {cluster.cluster_id()}"
    counts = cluster.topics() if seen.partitions or plan.moves else {}
    yield from _changed_topics(cluster, plan, counts)
    written = {each.partition for each in plan.writes} if has_begun else set()
    removed = plan.removed_topics if has_begun else ()
    ends = {e: end for e, end in _by_partition(seen.ends).items() if e not in written and e.topic not in removed}
    if grown := [each for each, bounds in cluster.bounds(ends).items() if bounds.end != ends[each]]:
        yield f"{listed(grown, 3)} has been written to since"
    if moved := _moved_commits(cluster, plan):
        yield f"the group has committed offsets on {listed(moved, 3)} since"
    if plan.source_id:
        then, found = _by_partition(seen.source_commits), _offsets(cluster, plan.source_id)
        if moved := sorted(each for each in {*then, *found} if then.get(each) != found.get(each)):
            yield f"application {plan.source_id} has committed offsets on {listed(moved, 3)} since"
    targets = {each.partition: each.target for each in plan.moves if each.topic in seen.topic_ids}
    kept = [each for each in targets if seen.topic_ids[each.topic] and each.topic not in plan.removed_topics]
    for partition, (start, _, _) in cluster.bounds([e for e in kept if e.partition < counts.get(e.topic, 0)]).items():
        if partition not in written and (target := targets[partition]) is not None and target < start:
            yield f"offset {target} of {partition} has been deleted since"
    changed = (path for path, known in seen.fingerprints.items() if files.fingerprint(Path(path)) != known)
    yield from (f"{path} has changed on disk since" for path in changed)
    if plan.stage is Stage.PLANNED and not plan.supersedes:
        yield from _changed_settings(cluster, plan)


def _changed_settings(cluster: "Cluster", plan: RepairPlan) -> Iterator[str]:
    """The repair would put the older settings back."""
    for topic, info in cluster.describe(
        [each for each in plan.lasting_settings if plan.seen.topic_ids.get(each)]
    ).items():
        then = plan.lasting_settings[topic]
        if {name: info.config[name] if name in info.overrides else None for name in then} != then:
            yield f"the settings of {topic} have been changed since"


def live_commits(cluster: "Cluster", application_id: str) -> dict[TopicPartition, Commit]:
    """A coordinator drops the commits of a deleted topic some time later."""
    topics = cluster.topics()
    return {each: commit for each, commit in cluster.groups.commits(application_id).items() if each.topic in topics}


def _offsets(cluster: "Cluster", application_id: str) -> dict[TopicPartition, int]:
    return {each: commit.offset for each, commit in live_commits(cluster, application_id).items()}


def _moved_commits(cluster: "Cluster", plan: RepairPlan) -> list[TopicPartition]:
    before = _by_partition(plan.seen.commits)
    commits = _offsets(cluster, plan.application_id)
    allowed = {each: {before.get(each)} for each in {*before, *commits}}
    if plan.stage is Stage.BEGUN:
        for move in plan.moves:
            allowed.setdefault(move.partition, set()).add(move.target)
        for partition, offsets in allowed.items():
            offsets.update(
                [None] * (plan.delete_group or partition.topic in plan.removed_topics or partition not in before)
            )
        for write in plan.writes:
            if write.method is WriteMethod.REQUEUE:
                allowed.pop(write.partition, None)
    return sorted(each for each, offsets in allowed.items() if commits.get(each) not in offsets)


def _by_partition(entries: Collection[tuple[str, int, int]]) -> Mapping[TopicPartition, int]:
    return {TopicPartition(topic, number): offset for topic, number, offset in entries}
