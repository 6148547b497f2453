"""Predicts an instance's next start."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.evidence import Clues, Evidence, read_clues
from streamctl.application.saved import locate_state, read_saved_state
from streamctl.application.start.findings import Check, Effect, Finding
from streamctl.application.start.host import check_place, check_space
from streamctl.application.start.leftovers import check_leftovers, is_orphaned
from streamctl.application.start.partitions import check_partitions
from streamctl.application.start.prediction import Prediction, predict
from streamctl.application.start.replay import ReplayCounter
from streamctl.application.start.scene import ClusterFacts, Scene
from streamctl.application.start.settings import check_settings
from streamctl.errors import AbsentError, UsageError
from streamctl.model.names import listed
from streamctl.model.task import TaskId
from streamctl.model.topics import Span
from streamctl.model.units import counted
from streamctl.model.version import Runtime
from streamctl.state.lock import lock_holder

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_COUNTED = 1_000_000
"""Records that are read to tell exactly how many a start replays. It takes a few seconds."""

_NEED_A_BROKER = (
    Check.BEHIND_LOG_START,
    Check.NEAR_LOG_START,
    Check.AHEAD_OF_LOG_END,
    Check.OTHER_LOG,
    Check.STALE_STATE,
    Check.CHANGELOG_MISSING,
    Check.CHANGELOG_POLICY,
    Check.CHANGELOG_RETENTION,
    Check.CHANGELOG_PARTITIONS,
    Check.OPEN_TRANSACTION,
)
_NEED_A_TOPOLOGY = (Check.ORPHANED_STORE, Check.ORPHANED_TASK)
_NEED_BOTH = (Check.ORPHANED_TOPIC, Check.REPARTITION_PARTITIONS, Check.CO_PARTITIONING, Check.INPUT_MISSING)


@dataclass(frozen=True, kw_only=True)
class DoctorRequest:
    state_dir: Path
    runtime: Runtime
    application_id: str | None = None
    clues: Clues = field(default_factory=Clues)
    tasks: Collection[TaskId] = ()
    max_replay: int | None = None
    """Records, over all tasks."""
    ignore: Collection[str] = ()
    """The names of checks whose findings are no problems."""
    missing_ok: bool = False
    """Where there is no state yet, the topics are still checked."""
    settings_file: Path | None = None
    """Only to be named in the commands that mend what is found."""
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class Diagnosis:
    application_id: str
    runtime: Runtime
    is_running: bool
    tasks: tuple[Prediction, ...]
    findings: tuple[Finding, ...]
    """The gravest first."""
    ignored: frozenset[Check]
    left_out: dict[Check, str]
    """The checks that could not be made, each with the flags that it takes."""
    warnings: tuple[str, ...]

    @property
    def problems(self) -> list[Finding]:
        return [each for each in self.findings if each.effect is not Effect.WARNING and each.check not in self.ignored]


def diagnose(cluster: "Cluster | None", request: DoctorRequest) -> Diagnosis:
    ignored = frozenset(map(Check.named, request.ignore))
    if request.max_replay is not None and cluster is None:
        raise UsageError("--max-replay needs --bootstrap-server, since only the cluster knows what there is to replay.")
    application_dir, evidence = _locate(request, has_cluster=cluster is not None)
    is_running = lock_holder(application_dir) is not None
    state = read_saved_state(application_dir, evidence, cluster).with_global_task()
    facts = ClusterFacts.read(cluster, state) if cluster else None
    scene = Scene(state, request.runtime, is_running, facts, request.clues, request.settings_file)
    general = [*check_leftovers(scene), *check_place(scene)]
    counter = None
    if scene.facts:
        general += [*check_partitions(scene, scene.facts), *check_settings(scene, scene.facts)]
        counter = ReplayCounter(scene, scene.facts, max(_COUNTED, (request.max_replay or 0) + 1))
    stateful = [task for task in state.chosen(request.tasks) if task.layouts or task.copy.checkpoint_lines]
    tasks = [predict(task, scene, counter, general) for task in stateful if not is_orphaned(task, scene)]
    findings = [each for each in general if not request.tasks or each.task in (None, *request.tasks)]
    findings += [each for task in tasks for each in task.findings]
    findings += check_space(scene, _size_of(counter.spans, scene.facts) if counter and scene.facts else 0)
    findings += _too_much_replay(tasks, request.max_replay, scene)
    findings.sort(key=lambda each: -list(Effect).index(each.effect))
    return Diagnosis(
        evidence.application_id,
        request.runtime,
        is_running,
        tuple(tasks),
        tuple(findings),
        ignored,
        _left_out(scene),
        tuple(_warnings(scene)),
    )


def _locate(request: DoctorRequest, *, has_cluster: bool) -> tuple[Path, Evidence]:
    try:
        return locate_state(request.state_dir, request.application_id, request.clues, request.scratch_dir)
    except AbsentError:
        if not (request.missing_ok and has_cluster and (request.application_id or request.clues.layout)):
            raise
    evidence = read_clues(request.application_id, request.clues, request.scratch_dir)
    return request.state_dir / evidence.application_id, evidence


def _size_of(spans: Sequence[Span], facts: ClusterFacts) -> int:
    sizes = facts.cluster.sizes([span.partition for span in spans]) if spans else {}
    return sum(facts.bounds[span.partition].share(span, sizes.get(span.partition, 0)) for span in spans)


def _too_much_replay(tasks: Sequence[Prediction], limit: int | None, scene: Scene) -> Iterator[Finding]:
    total = sum(task.records or 0 for task in tasks)
    if limit is not None and total > limit:
        about = "" if all(task.is_exact or task.records is None for task in tasks) else "up to "
        reason = f"The start replays {about}{counted(total, 'record')}, and --max-replay is {limit:,}."
        yield Finding(Check.MAX_REPLAY, Effect.SLOW, reason, scene.restore())


def _left_out(scene: Scene) -> dict[Check, str]:
    cluster = [] if scene.facts else ["--bootstrap-server"]
    topology = [] if scene.state.evidence.topology else ["--topology"]
    needs = {_NEED_A_BROKER: cluster, _NEED_A_TOPOLOGY: topology, _NEED_BOTH: cluster + topology}
    return {check: " and ".join(flags) for checks, flags in needs.items() for check in checks if flags}


def _warnings(scene: Scene) -> Iterator[str]:
    stores = scene.state.layout.stores
    if all(task.id.is_global for task in scene.state.tasks):
        yield f"{scene.state.application_dir} holds no task, so the instance will restore all that it is given."
    on_disk = {store.name for task in scene.state.tasks for store in task.stores}
    if unplaced := [store.name for store in stores if store.subtopology.known is None and store.name not in on_disk]:
        yield (
            f"Not counted, as they have changelogs but no directory here: {listed(unplaced)}. "
            "They are in memory, on other instances, or orphans. --topology tells."
        )
    if scene.facts and (hidden := sorted(topic for topic, info in scene.facts.described.items() if not info.config)):
        yield f"The login may not read the settings of {listed(hidden, 3)}, so those are not checked."
