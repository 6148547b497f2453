"""Works out a rescale. Nothing is planned for a store until its own keys have shown how it is partitioned."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from streamctl.application.discovery import discover_layout
from streamctl.application.internal_topics import require_prefix_not_hidden
from streamctl.application.questions import is_in_memory
from streamctl.cluster.cluster import Cluster
from streamctl.cluster.partitioners import Partitioner
from streamctl.errors import NotFoundError, UsageError
from streamctl.fold.context import DEFAULT_MEMORY, JobContext
from streamctl.model.layout import UNLOGGED, Layout, StoreLayout
from streamctl.model.names import listed, suggestion
from streamctl.model.progress import OnProgress, ignore_progress
from streamctl.model.topics import Bounds, Span, TopicPartition
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import grace_warnings
from streamctl.operations.repair.ownership import logged_stores, own_queues, require_own
from streamctl.operations.repair.shapes import Shapes, as_they_are, partitions_of
from streamctl.operations.repair.spread import Route
from streamctl.operations.repair.values import PartitionSize, RepairPlan, Write
from streamctl.operations.rescale.counts import Counts, find_counts
from streamctl.operations.rescale.local import plan_disks
from streamctl.operations.rescale.offsets import plan_moves, stranded_error, stranded_input
from streamctl.operations.rescale.proof import Keys, choose_routes, survey
from streamctl.operations.rescale.queues import queue_writes
from streamctl.operations.rescale.stores import keys_of, keys_of_table, plan_writes, require_table_in_place
from streamctl.operations.rescale.values import RescaleRequest, Stated, parse_partitioners
from streamctl.state.files import scratch_directory
from streamctl.workers.resources import is_small_job

_LIMITS = (
    "Output topics keep their partitions. A rollback takes the rescale back, but cannot take partitions away from the "
    "inputs, so the application starts only on rescaled state.",
)
_PREVIEW = (
    "This is a preview. To grow: stop the producers, let the application process all its input, stop it, add the "
    "partitions to the inputs, and run the rescale without --partitions."
)


def plan_rescale(
    cluster: Cluster,
    request: RescaleRequest,
    *,
    jobs: int = 1,
    memory: int = DEFAULT_MEMORY,
    on_progress: OnProgress = ignore_progress,
) -> RepairPlan:
    """Reads the changelogs. More than one job starts processes, and so needs an `if __name__ == "__main__"` guard."""
    if request.input_topics and request.partitions is None:
        raise UsageError("--input-topics needs --partitions, since it names the topics that grow in a preview.")
    stated = parse_partitioners(request.partitioners)
    draft = Draft(cluster, "rescale", request, request.partitions)
    if resumed := draft.resumed(may_supersede=False):
        return resumed
    require_prefix_not_hidden(cluster, draft.application_id)
    planner = _Planner(draft, request)
    with scratch_directory(request.scratch_dir) as scratch:
        planner.examine(stated, JobContext(cluster, scratch, memory), jobs, on_progress)
    return planner.finish()


class _Planner:
    def __init__(self, draft: Draft, request: RescaleRequest) -> None:
        self._draft, self._request, self._tasks = draft, request, draft.read_tasks()
        self._layout, self._now = discover_layout(draft.evidence, draft.cluster), draft.cluster.topics()
        require_own(draft, logged := logged_stores(self._layout, self._now))
        self._changelogs, self._queues = {each.name: topic for topic, each in logged.items()}, own_queues(draft)
        self._counts = counts = find_counts(draft, request, self._layout, self._changelogs, self._queues)
        draft.watch_counts({topic: self._now[topic] for topic in counts.internal})
        self._bounds = draft.watch(partitions_of(self._now, counts.internal))
        self._present, self._shapes = as_they_are(draft, counts.internal), Shapes(draft)
        for topic, count in counts.internal.items():
            self._shapes.fit(topic, replace(self._present[topic], partitions=count), None)
        self._keys: list[Keys] = []
        self._routes: dict[Keys, Route] = {}
        self._left_alone: dict[str, str] = {}
        self._stated: Stated | None = None

    def examine(
        self, stated: Mapping[str | None, Stated], context: JobContext, jobs: int, on_progress: OnProgress
    ) -> None:
        cluster, stores = self._draft.cluster, {each.name: each for each in self._layout.stores if not each.is_global}
        if unknown := sorted(set(filter(None, stated)) - stores.keys()):
            raise NotFoundError(f"The application has no store {unknown[0]}.", suggestion(unknown[0], stores))
        sources = {name: store.changelog.value or "" for name, store in stores.items()}
        sources = {name: topic for name, topic in sources.items() if topic in self._counts.inputs.keys() & self._now}
        bounds = cluster.bounds(partitions_of(self._now, set(sources.values())))
        tables = [keys_of_table(name, _of(topic, bounds), self._counts) for name, topic in sources.items()]
        for name, topic in self._changelogs.items():
            info, said = self._present[topic].info, stated.get(name) or stated.get(None)
            self._keys += keys_of(
                stores[name], info, _of(topic, self._bounds), self._counts, said, self._draft.warnings
            )
        sizes = cluster.sizes([*self._bounds, *bounds])
        jobs = 1 if sizes and is_small_job([sum(sizes.values())]) else jobs
        survey([*tables, *self._keys], context, jobs, on_progress)
        for keys in tables:
            require_table_in_place(keys)
        self._routes, self._left_alone = choose_routes(self._keys, context)
        self._stated = stated.get(None)

    def finish(self) -> RepairPlan:
        draft, counts, shapes, layout = self._draft, self._counts, self._shapes, self._layout
        undo = draft.undo_by_rollback(counts.internal)
        writes, sizes, requeues = list[Write](), list[PartitionSize](), list[Write]()
        for keys, route, subscribers in _with_subscribers(self._keys, self._routes):
            info = self._present[self._changelogs[keys.store]].info
            found = plan_writes(keys, route, subscribers, info, shapes, undo.directory)
            writes, sizes = writes + found[0], sizes + found[1]
        resized, written = {*shapes.grown, *shapes.removed}, {each.topic for each in writes}
        changed = {store for store, topic in self._changelogs.items() if topic in resized | written}
        if self._request.partitions is None:
            self._require_no_stranded_input(changed)
        referring = {keys.store: route for keys, route in self._routes.items() if keys.of_subscribers}
        for topic in self._queues:
            earlier = self._earlier_counts(topic)
            requeues += queue_writes(draft, _of(topic, self._bounds), counts, referring, earlier, undo.directory)
        draft.warnings += grace_warnings(layout, {each.store for each in writes})
        return draft.finish(
            f"to {listed(sorted(set(counts.internal.values())))} partitions",
            undo=undo,
            **shapes.fields(),
            writes=(*writes, *requeues),
            moves=tuple(plan_moves(draft, counts, shapes, self._bounds, {each.topic for each in requeues})),
            tasks=plan_disks([each.with_layout(layout) for each in self._tasks], changed, self._now, shapes.counts),
            sizes=tuple(sizes),
            is_preview=self._request.partitions is not None,
            outdated_tables=tuple(store for store, topic in self._changelogs.items() if topic in shapes.removed),
            in_memory=tuple(each.name for each in layout.stores if is_in_memory(each)),
            left_out=(*((name, None, why) for name, why in self._left_alone.items()), *_unlogged(layout, counts)),
            limits=_LIMITS if self._request.partitions is None else (_PREVIEW,),
        )

    def _earlier_counts(self, topic: str) -> set[int]:
        """Those that the topic had before somebody grew it by hand, as far as the keys of its stores show."""
        counts = self._counts
        fed = (e for e in self._routes if topic in counts.feeding[e.store] or topic == counts.answered_on.get(e.store))
        return {theory.old for keys in fed for theory in keys.theories if theory.is_mixed}

    def _require_no_stranded_input(self, stores: Collection[str]) -> None:
        counts, stranded, is_guess = self._counts, dict[Span, int](), False
        feeding = {topic for store in stores for topic in counts.feeding[store]}
        for topic in sorted(feeding & counts.inputs.keys() & self._now.keys()):
            known = {route.partitioner for keys, route in self._routes.items() if topic in counts.feeding[keys.store]}
            known = known or ({self._stated.partitioner} if self._stated else set())
            stranded |= (found := stranded_input(self._draft, topic, counts, known or set(Partitioner)))
            is_guess |= bool(found) and not known
        if stranded:
            raise stranded_error(self._draft, stranded, is_guess=is_guess)


def _of(topic: str, bounds: Mapping[TopicPartition, Bounds]) -> dict[TopicPartition, Bounds]:
    return {partition: each for partition, each in bounds.items() if partition.topic == topic}


def _with_subscribers(
    all_keys: Sequence[Keys], routes: Mapping[Keys, Route]
) -> Iterator[tuple[Keys, Route, tuple[Keys, Route] | None]]:
    """Subscriptions that stay where they are still change, if the referring table's partitions do."""
    subscribers = {keys.store: (keys, route) for keys, route in routes.items() if keys.of_subscribers}
    for keys in (each for each in all_keys if not each.of_subscribers):
        if keys in routes:
            yield keys, routes[keys], subscribers.get(keys.store)
        elif keys.store in subscribers:
            yield keys, keys.staying_route(), subscribers[keys.store]


def _unlogged(layout: Layout, counts: Counts) -> Iterator[tuple[str, None, str]]:
    def is_affected(store: StoreLayout) -> bool:
        return any(counts.old_tasks.get(topic) != counts.of(topic) for topic in counts.feeding.get(store.name, ()))

    for store in layout.stores:
        if not store.is_global and store.changelog.value == UNLOGGED and is_affected(store):
            yield store.name, None, "it has no changelog, so its rows stay in their old tasks"
