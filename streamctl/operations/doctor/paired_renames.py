"""What becomes of each store's state, where the old topology is described too. rename-store pairs them the same way."""

from collections.abc import Iterator

from streamctl.application.candidates import Matches, Undecided
from streamctl.application.topology_pairs import TopologyPairs
from streamctl.operations.doctor.context import Deployment
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.operations.doctor.rename_fixes import carry_over, how_to_name, keep_names
from streamctl.operations.doctor.topology_change import TopologyChange, was_carried_over

_MAY_BE_DONE = (
    "rename-store has already copied this state to that name once. If that was for this change of the topology, "
    "nothing more needs doing: run doctor without --from-topology."
)


def check_pairs(deployment: Deployment, change: TopologyChange, pairs: TopologyPairs) -> Iterator[Finding]:
    stores, current = pairs.stores, pairs.new.stores()
    if _is_done(stores, change, deployment):
        return
    reasons, undecided = {each.old: each.reason for each in stores.pairs}, {each.old: each for each in stores.undecided}
    for store in sorted(change.rows.keys() & pairs.old.stores().keys()):
        passes_on = store in current
        if store in undecided:
            what, fix = _undecided(undecided[store], passes_on, deployment)
        elif store in stores.renamed:
            what = "would pass to another operator" if passes_on else "would be lost"
            what += f". The store's operator now has store {stores.renamed[store]}, because {reasons[store]}."
            fix = f"{carry_over(deployment)} {keep_names(store, stores.renamed)}"
        elif store in stores.reused:
            what = "would pass to another operator. The store's own operator is gone, and another now has its name."
            fix = f"{carry_over(deployment)} Or give the new operator's store a name of its own, with Materialized.as."
        else:
            continue
        if was_carried_over(store, stores.options.get(store, ()), deployment.facts):
            fix = f"{_MAY_BE_DONE} {fix}"
        check = Check.STATE_INHERITED if passes_on else Check.STATE_LOST
        yield Finding(check, Effect.RISK, f"The state of store {store} ({change.rows[store]}) {what}", fix, store=store)


def _undecided(store: Undecided[str], passes_on: bool, deployment: Deployment) -> tuple[str, str]:
    what = "may pass to another operator" if passes_on else "would be lost"
    what += f". The store's operator may now have store {' or '.join(store.candidates)}: {store.reason}."
    fix = (
        f"{carry_over(deployment, f'{store.old}=NEW')} NEW is the store that the operator has now, or nothing if the "
        f"operator was removed. Or keep the store's name with its operator, {how_to_name(store.old)}."
    )
    return what, fix


def _is_done(stores: Matches[str], change: TopologyChange, deployment: Deployment) -> bool:
    """Whether rename-store has made this change. Only old changelogs that it has left make that sure."""
    options = {old: news for old, news in stores.options.items() if old in change.dropped and old in change.rows}
    return bool(options) and all(was_carried_over(old, news, deployment.facts) for old, news in options.items())
