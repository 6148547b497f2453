"""Whether the cluster knows the application by this id: as the owner of its changelogs, and as a group."""

from collections import defaultdict
from collections.abc import Iterator

from streamctl.application.internal_topics import internal_name
from streamctl.application.topology import Topology
from streamctl.errors import AbsentError
from streamctl.model.names import changelog_topic, listed, suggestion
from streamctl.model.task import GLOBAL_SUBTOPOLOGY
from streamctl.operations.doctor.context import ClusterFacts, Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.state.directory import list_applications


def require_known(deployment: Deployment, facts: ClusterFacts) -> None:
    """Under a mistyped id, or on the wrong cluster, there would seem to be no state to lose."""
    own_id = deployment.application_id
    if facts.commits or any(internal_name(topic, own_id) for topic in facts.topics):
        return
    if own_id not in (groups := facts.cluster.group_ids()):
        raise AbsentError(
            f"Application {own_id} has neither internal topics nor a group in {facts.cluster.name}.",
            f"{suggestion(own_id, groups)} If this is the application's first deployment, pass --missing-ok.",
        )


def _has_run(deployment: Deployment, facts: ClusterFacts) -> bool:
    own = (changelog_topic(deployment.application_id, store.name) for store in deployment.layout.stores)
    return bool(facts.commits or facts.with_records(own))


def check_application_id(deployment: Deployment, facts: ClusterFacts) -> Iterator[Finding]:
    topology = deployment.evidence.topology
    if topology and not _has_run(deployment, facts):
        yield from _earlier_ids(deployment, topology, facts)
    if not (facts.commits or deployment.is_running):
        yield from _lost_commits(deployment, facts)


def _earlier_ids(deployment: Deployment, topology: Topology, facts: ClusterFacts) -> Iterator[Finding]:
    """Unrelated applications often have stores of the same names, but seldom the same inputs too."""
    stores = [name for name, subtopology in topology.stores().items() if subtopology != GLOBAL_SUBTOPOLOGY]
    changelogs: dict[str, set[str]] = defaultdict(set)
    for suffix in (changelog_topic("", store) for store in stores):
        for topic in facts.topics:
            if topic.endswith(suffix) and (other := topic.removesuffix(suffix)) not in ("", deployment.application_id):
                changelogs[other].add(topic)
    read = facts.cluster.committed_topics(changelogs) if changelogs else {}
    application_dir = deployment.application_dir
    neighbours = {path.name for path in list_applications(application_dir.parent)} if application_dir else set()
    for other, topics in sorted(changelogs.items()):
        if shared := topology.input_topics() & read.get(other, set()):
            sign = f"{other} also reads {listed(sorted(shared), 3)}"
        elif other in neighbours:
            sign = f"{other} has state in the same state.dir"
        elif not read.get(other) and len(topics) == len(stores):
            sign = f"{other} has a changelog for every store, and no commits on other input topics"
        else:
            continue
        if filled := facts.with_records(topics):
            yield _changed_id(deployment.application_id, other, sign, sorted(filled))


def _changed_id(own_id: str, other: str, sign: str, changelogs: list[str]) -> Finding:
    reason = (
        f"Application {own_id} has no state and no committed offsets. Its id seems to have been {other} until now: "
        f"{sign}. Under the new id every store starts empty, without the state in {listed(changelogs, 3)}."
    )
    fix = (
        f"To keep the state, keep application.id={other}. If {own_id} is meant to start afresh, run doctor with "
        f"--missing-ok --ignore {Check.APPLICATION_ID_CHANGED}."
    )
    return Finding(Check.APPLICATION_ID_CHANGED, Effect.RISK, reason, fix)


def _lost_commits(deployment: Deployment, facts: ClusterFacts) -> Iterator[Finding]:
    """A store's position shows that Streams has processed input into it. A store that was only restored has none."""
    stores = [store for task in deployment.tasks if not task.id.is_global for store in task.current_stores]
    logged = [store for store in stores if store.topic in facts.topics]
    if fed_from := sorted({topic for store in logged for topic, _ in store.position if topic in facts.topics}):
        reason = (
            f"The stores hold state computed from {listed(fed_from, 3)}, but group {deployment.application_id} has no "
            "committed offsets. They may have expired. Streams will follow auto.offset.reset, and by default process "
            "all input again on top of the present state."
        )
        fix = (
            "Commit the offsets at which the application stopped, with `streamctl reset --offsets-only --from-file "
            "FILE`. `streamctl checkpoint show` lists the last input offset that each store has seen."
        )
        yield Finding(Check.COMMITS_MISSING, Effect.RISK, reason, fix)
