"""Works out a republish: which changelog partitions lack rows that a disk has, and how they get them back."""

from collections import defaultdict

from streamctl.application.discovery import discover_layout
from streamctl.application.internal_topics import could_have_longer_owner
from streamctl.application.questions import is_in_memory
from streamctl.cluster.cluster import Cluster
from streamctl.errors import UsageError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.names import changelog_topic, listed
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import TopicPartition
from streamctl.model.units import counted
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import is_out_of_range, log_of, plan_tasks
from streamctl.operations.repair.topics import usual_replication
from streamctl.operations.repair.values import RepairPlan
from streamctl.operations.republish.copies import chosen_copies, find_left_out, may_have_own_changelog, why_unusable
from streamctl.operations.republish.topics import new_topic
from streamctl.operations.republish.values import RepublishRequest
from streamctl.operations.republish.writes import WritePlanner
from streamctl.state.files import scratch_directory
from streamctl.state.lock import require_unlocked
from streamctl.stores.local import LocalStore

_LIMITS = (
    "A changelog gets what the copy on disk has. If another instance has run a task more recently, that instance's "
    "later updates are missing, and the input offsets do not go back to make up for them.",
)


def plan_republish(
    cluster: Cluster,
    request: RepublishRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> RepairPlan:
    """Reads the changelogs. More than one job starts processes, and so needs an `if __name__ == "__main__"` guard."""
    if not request.state_dirs:
        raise UsageError("A republish needs the state to write.", "Pass --state-dir for each disk that has a copy.")
    draft = Draft(cluster, "republish", request, (sorted(request.stores), sorted(request.tasks)))
    if resumed := draft.resumed(may_supersede=draft.is_rerun):
        return resumed
    for path in draft.directories:
        require_unlocked(path)  # The stores of a running instance would pass for ones that have crashed.
    read = draft.read_tasks()
    layout = discover_layout(draft.evidence, cluster, must_exist=False)
    tasks = [each.with_layout(layout) for each in read]
    copies = chosen_copies(tasks, layout, request)
    names = [each.name for each in layout.stores if may_have_own_changelog(each, layout.application_id)]
    topics = [changelog_topic(layout.application_id, name) for name in names if name in (request.stores or names)]
    counts = cluster.topics()
    existing = [topic for topic, found in draft.watch_topics(topics).items() if found]
    bounds = draft.watch([TopicPartition(topic, n) for topic in existing for n in range(counts[topic])])
    usable = [each for each in copies if not why_unusable(each, counts)]
    planner = WritePlanner(draft, request, bounds, cluster.describe(existing))
    with scratch_directory(request.scratch_dir) as scratch:
        lost = planner.count_lost(usable, JobContext(cluster, scratch, memory), jobs, on_progress)
    writes = planner.writes(lost)
    absent: dict[str, list[LocalStore]] = defaultdict(list)
    for copy in (each for each in lost if log_of(each).topic not in existing):
        absent[copy.name].append(copy)
    replicas = request.replication_factor or (usual_replication(cluster, layout.application_id) if absent else None)
    new_topics = tuple(new_topic(draft, layout, some, replicas) for some in absent.values())
    counts = {**counts, **{each.name: each.partitions for each in new_topics}}
    outdated = {each.partition for each in writes if each.outdates_disks}
    written = {each.partition for each in writes}
    return draft.finish(
        f"of {counted(len({each.store for each in writes}), 'store')} from {listed(draft.directories, 3)}",
        undo=draft.undo_by_rollback(_own_changelogs(draft, names))
        if any(planner.overwrites(each) for each in writes)
        else None,
        new_topics=new_topics,
        writes=tuple(writes),
        tasks=plan_tasks(
            tasks,
            lambda store: log_of(store) in outdated or (log_of(store) in written and is_out_of_range(store, bounds)),
            planner.current_copies,
        ),
        outdated_tasks=tuple(map(str, sorted({each.task.id for each in lost if log_of(each) in outdated}))),
        in_memory=tuple(each.name for each in layout.stores if is_in_memory(each)),
        left_out=tuple(find_left_out(layout, request, copies, bounds, counts)),
        limits=_LIMITS,
    )


def _own_changelogs(draft: Draft, stores: list[str]) -> list[str]:
    """An undo moves the commits back, so it needs all the changelogs, and not only those that are written to."""
    topics = {changelog_topic(draft.application_id, store): draft.evidence.shows_store(store) for store in stores}
    return [
        topic for topic, is_own in topics.items() if is_own or not could_have_longer_owner(topic, draft.application_id)
    ]
