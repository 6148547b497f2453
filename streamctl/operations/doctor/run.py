"""Predicts an instance's next start, or what a deployment does to the state on the cluster."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from streamctl.application.discovery import discover_layout
from streamctl.application.evidence import Clues, Evidence, read_clues
from streamctl.application.saved import locate_state, read_saved_state
from streamctl.errors import AbsentError, UsageError
from streamctl.model.task import TaskId
from streamctl.model.version import Runtime
from streamctl.operations.doctor.app_settings import check_optimization, check_setting_values
from streamctl.operations.doctor.application_id import check_application_id, require_known
from streamctl.operations.doctor.context import ClusterFacts, Deployment, DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding, SkippedCheck
from streamctl.operations.doctor.host import check_space, check_state_dir
from streamctl.operations.doctor.orphans import check_directories, check_names, check_unprocessed, with_renumbered_tasks
from streamctl.operations.doctor.partitions import check_partitions, check_placement
from streamctl.operations.doctor.prediction import Prediction, checks_that_depend_on_guarantee, predict_tasks
from streamctl.operations.doctor.renames import check_renames, check_rollback
from streamctl.operations.doctor.repairs import check_unfinished_repair
from streamctl.operations.doctor.replay import ReplayCounter, check_replay
from streamctl.operations.doctor.skipped import find_skipped_checks, find_warnings
from streamctl.operations.doctor.topic_settings import check_topic_settings
from streamctl.operations.doctor.topology_change import read_change
from streamctl.settings.next_start import NextStart
from streamctl.state.lock import lock_holder

if TYPE_CHECKING:
    from streamctl.cluster.cluster import Cluster

_MOST_COUNTED = 1_000_000
"""Records that are read to tell exactly how many a start replays. It takes a few seconds."""


@dataclass(frozen=True, kw_only=True)
class DoctorRequest:
    state_dir: Path | None = None
    """Without one, a topology is checked against the cluster."""
    runtime: Runtime | None = None
    """Needed with a state directory."""
    guarantee_assumed: bool = False
    """Nothing states the guarantee of `runtime`, which is only a default."""
    settings: NextStart = field(default_factory=NextStart)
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
    """Only to be named in the fix commands."""
    scratch_dir: Path | None = None


@dataclass(frozen=True)
class Diagnosis:
    application_id: str
    runtime: Runtime | None
    is_running: bool
    tasks: tuple[Prediction, ...]
    findings: tuple[Finding, ...]
    """The most serious first."""
    ignored: frozenset[Check]
    skipped: tuple[SkippedCheck, ...]
    warnings: tuple[str, ...]
    guarantee_assumed: bool
    has_state_dir: bool

    @property
    def problems(self) -> list[Finding]:
        return [each for each in self.findings if each.effect is not Effect.WARNING and each.check not in self.ignored]

    @property
    def left_out(self) -> dict[Check, str]:
        """The checks that could not be made, or only in part, each with what it needs."""
        checks = dict.fromkeys(each.check for each in self.skipped)
        return {check: "; ".join(each.needs for each in self.skipped if each.check is check) for check in checks}


def diagnose(cluster: "Cluster | None", request: DoctorRequest) -> Diagnosis:
    ignored = frozenset(map(Check.named, request.ignore))
    if request.max_replay is not None and cluster is None:
        raise UsageError("--max-replay needs --bootstrap-server, since doctor counts the records in the changelogs.")
    state_dir = request.state_dir
    deployment = _read_instance(cluster, state_dir, request) if state_dir else _read_deployment(cluster, request)
    findings = [*_check_deployment(deployment, request)]
    skipped = [*find_skipped_checks(deployment, knows_version=request.runtime is not None)]
    tasks: list[Prediction] = []
    if isinstance(deployment, DoctorContext):
        of_instance = [*findings, *check_directories(deployment), *check_state_dir(deployment)]
        if request.guarantee_assumed:
            skipped += checks_that_depend_on_guarantee(deployment, of_instance, request.tasks)
        tasks, findings = _predict_start(deployment, of_instance, request)
    return Diagnosis(
        deployment.application_id,
        request.runtime,
        deployment.is_running,
        tuple(tasks),
        tuple(sorted(findings, key=lambda each: -list(Effect).index(each.effect))),
        ignored,
        tuple(skipped),
        tuple(find_warnings(deployment)) if isinstance(deployment, DoctorContext) else (),
        request.guarantee_assumed,
        request.state_dir is not None,
    )


def _read_deployment(cluster: "Cluster | None", request: DoctorRequest) -> Deployment:
    if not (cluster and request.clues.topology):
        raise UsageError(
            "doctor has nothing to check.",
            "To check an instance, pass --state-dir. To check a new topology, pass --bootstrap-server and --topology.",
        )
    if request.tasks or request.max_replay is not None:
        raise UsageError("--task and --max-replay need --state-dir, since they are about the tasks of one instance.")
    evidence = read_clues(request.application_id, request.clues, request.scratch_dir)
    layout = discover_layout(evidence, cluster, must_exist=False)
    return Deployment(
        evidence=evidence,
        layout=layout,
        application_dir=None,
        tasks=(),
        is_running=False,
        facts=ClusterFacts.read(cluster, layout, ()),
        settings=request.settings,
        clues=request.clues,
        settings_file=request.settings_file,
    )


def _read_instance(cluster: "Cluster | None", state_dir: Path, request: DoctorRequest) -> DoctorContext:
    if request.runtime is None:
        raise UsageError("doctor needs --kafka-version: the version of Kafka Streams that will open the state.")
    application_dir, evidence = _locate(state_dir, request, has_cluster=cluster is not None)
    is_running = lock_holder(application_dir) is not None
    state = with_renumbered_tasks(read_saved_state(application_dir, evidence, cluster).with_global_task())
    return DoctorContext(
        evidence=state.evidence,
        layout=state.layout,
        application_dir=application_dir,
        tasks=state.tasks,
        is_running=is_running,
        facts=ClusterFacts.read(cluster, state.layout, state.tasks) if cluster else None,
        settings=request.settings,
        clues=request.clues,
        settings_file=request.settings_file,
        runtime=request.runtime,
    )


def _locate(state_dir: Path, request: DoctorRequest, *, has_cluster: bool) -> tuple[Path, Evidence]:
    try:
        return locate_state(state_dir, request.application_id, request.clues, request.scratch_dir)
    except AbsentError as error:
        if has_cluster and request.clues.topology and not request.missing_ok:
            hint = f"{error.hint} To check the topology against the cluster alone, as in CI, pass --cluster-only."
            raise AbsentError(error.message, hint) from error
        if not (request.missing_ok and has_cluster and (request.application_id or request.clues.layout)):
            raise
    evidence = read_clues(request.application_id, request.clues, request.scratch_dir)
    return state_dir / evidence.application_id, evidence


def _check_deployment(deployment: Deployment, request: DoctorRequest) -> Iterator[Finding]:
    change = read_change(deployment)
    yield from check_renames(deployment, change)
    yield from check_names(deployment, change)
    yield from check_optimization(deployment)
    yield from check_placement(deployment)
    if runtime := request.runtime:
        yield from check_setting_values(deployment, runtime.version, exactly_once=runtime.exactly_once)
    if facts := deployment.facts:
        yield from check_unfinished_repair(facts)
        yield from (of_id := [*check_application_id(deployment, facts)])
        if not (of_id or request.state_dir or request.missing_ok):
            require_known(deployment, facts)
        yield from check_rollback(facts, change)
        yield from check_unprocessed(deployment, facts, change)
        yield from check_partitions(deployment, facts)
        yield from check_topic_settings(deployment, facts)


def _predict_start(
    context: DoctorContext, of_instance: Sequence[Finding], request: DoctorRequest
) -> tuple[list[Prediction], list[Finding]]:
    budget = max(_MOST_COUNTED, (request.max_replay or 0) + 1)
    counter = ReplayCounter(context, context.facts, budget) if context.facts else None
    tasks = predict_tasks(context, counter, of_instance, request.tasks)
    findings = [each for each in of_instance if not request.tasks or each.task in (None, *request.tasks)]
    findings += [each for task in tasks for each in task.findings]
    findings += check_space(context, counter.size() if counter else 0)
    if request.max_replay is not None:
        findings += check_replay([(task.records, task.is_exact) for task in tasks], request.max_replay, context)
    return tasks, findings
