"""What a rollback does beyond records and commits, to take back a rename or a clone."""

from collections.abc import Callable, Collection, Sequence

from streamctl.errors import UndecidedError
from streamctl.model.names import listed
from streamctl.model.topics import TopicPartition
from streamctl.operations.rename.local import Relocation, plan_relocation
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.local import log_of
from streamctl.operations.repair.reversal import Reversal, StorePlace, new_reversal
from streamctl.operations.repair.values import TaskUpdate
from streamctl.registry.client import Registry
from streamctl.registry.subjects import Subject, read_subject
from streamctl.settings.registry import RegistryAddress
from streamctl.state.notes import last_relocation
from streamctl.stores.local import LocalStore, LocalTask


def require_clone_unused(draft: Draft, reversal: Reversal) -> None:
    """Once a clone has run, its state is no longer a copy, and the original may be long gone."""
    if reversal.clone_commits is None:
        return
    given = {TopicPartition(topic, number): offset for topic, number, offset in reversal.clone_commits}
    inputs = {each: commit for each, commit in draft.commits.items() if each.topic not in reversal.created}
    if moved := sorted(each for each, commit in inputs.items() if commit.offset != given.get(each)):
        raise UndecidedError(
            f"This rollback would delete the topics and the group of {draft.application_id}, which has run since it "
            f"was cloned: it has committed offsets on {listed(moved, 3)}.",
            "To delete the clone all the same, add --discard-clone. Its changelogs and commits are saved first.",
        )


def move_back(
    draft: Draft, reversal: Reversal, tasks: Sequence[LocalTask], is_outdated: Callable[[LocalStore], bool]
) -> Relocation:
    """A disk that the rename did not finish may have either names, so its tasks with a name in question are cleared."""
    renamed = {path for path in draft.directories if last_relocation(path) == reversal.id}
    topics = {*reversal.created, *reversal.overwritten}
    places: dict[str, StorePlace | None] = {
        store.name: None for task in tasks for store in task.stores.values() if log_of(store).topic in topics
    }
    doubtful = [e for e in tasks if e.directory.application_dir not in renamed and places.keys() & e.stores.keys()]
    places |= {old.name: None for old, _ in reversal.stores} | {new.name: old for old, new in reversal.stores}
    found = plan_relocation(
        draft,
        [each for each in tasks if each.directory.application_dir in renamed],
        places,
        topics,
        lambda store: log_of(store).topic in topics or is_outdated(store),
    )
    reason = "it has a store whose name changes back"
    cleared = (
        TaskUpdate(str(each.directory.application_dir), str(each.id), (), why_cleared=reason) for each in doubtful
    )
    return found._replace(tasks=(*found.tasks, *cleared))


def subjects_back(draft: Draft, reversal: Reversal, registry: RegistryAddress | None) -> tuple[Subject, ...]:
    if reversal.subjects and registry is None:
        draft.warnings.append(
            f"These overwritten schema subjects stay as they are: {listed(e.name for e in reversal.subjects)}. "
            "To put them back, pass --schema-registry."
        )
    return reversal.subjects if registry else ()


def reverse(reversal: Reversal, created: Collection[str], registry: RegistryAddress | None) -> Reversal:
    """For the undo of the rollback itself."""
    return new_reversal(
        created=tuple(sorted(created)),
        overwritten=reversal.overwritten,
        stores=tuple((new, old) for old, new in reversal.stores),
        subjects=tuple(read_subject(Registry(registry), each.name) for each in reversal.subjects) if registry else (),
    )
