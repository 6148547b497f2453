"""Whether keys lie in tasks that no longer get their records. Streams starts all the same, and says nothing."""

from collections.abc import Iterator

from streamctl.application.placement.examiner import PlacementExaminer
from streamctl.application.placement.values import Placement
from streamctl.application.placement.wording import REMEDY, explain_placement
from streamctl.model.units import counted
from streamctl.operations.doctor.context import Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding


def check_placement(deployment: Deployment) -> Iterator[Finding]:
    """It concerns the whole application, so the changelog is sampled also for tasks that are on other instances."""
    cluster, topics = (facts.cluster, facts.topics) if (facts := deployment.facts) else (None, {})
    examiner = PlacementExaminer(
        deployment.application_id, deployment.evidence.topology, deployment.tasks, cluster, topics
    )
    for store in deployment.layout.stores:
        if store.is_global or not store.changelog.known or (store.partitions.value or 1) == 1:
            continue
        result, sample = examiner.judge_with_changelog(store, examiner.sample_state(store))
        if not result.is_suspect:
            continue
        reason = f"Store {store.name}: {explain_placement(store, result)}"
        if result.placement is Placement.MISPLACED:
            reason += f" That holds for {len(result.strays):,} of {counted(len(sample.keys), 'sampled key')}."
            fix = f"streamctl verify names the keys. {REMEDY} {deployment.rebuild_from_input()}"
            yield Finding(Check.MISPLACED_KEYS, Effect.RISK, reason, fix, store=store.name)
        else:
            fix = "Nothing is wrong unless partitions were added to the store's input. Find out whether any were."
            yield Finding(Check.MISPLACED_KEYS, Effect.WARNING, reason, fix, store=store.name)
