"""Stores whose start depends on something that the evidence does not settle."""

from collections.abc import Iterator

from streamctl.application.questions import open_questions
from streamctl.application.saved import SavedStore, SavedTask
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import changelog_topic
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding
from streamctl.stores import guesses
from streamctl.stores.resumption import why_other_kind

_Problem = tuple[Check, Effect, str, str]


def check_guesses(task: SavedTask, context: DoctorContext) -> Iterator[Finding]:
    for store in task.stores:
        if (
            problem := _wrong_kind(store, context)
            or _unconfirmed(store, context)
            or _unused_changelog(task, store, context)
        ):
            yield Finding(*problem, task.id, store.name)


def _wrong_kind(store: SavedStore, context: DoctorContext) -> _Problem | None:
    if cause := _why_built_wrongly(store):
        reason = f"Store {store.name} was restored wrongly: {cause}. Streams will fail to open it, or miss its rows."
        fix = f"Give the store's kind and retention in a --layout file, and run: {context.restore()}"
        return Check.STORE_FORMAT, Effect.UNSAFE, reason, fix
    return None


def _why_built_wrongly(store: SavedStore) -> str | None:
    """By restore. What Streams built is of the right kind, whatever a layout file says."""
    task, name, built = store.task, store.name, store.form
    note, stated = task.note(name), FORMATS.get(store.layout.kind.known or "")
    if note is None or store.copy.damage or not store.copy.samples:
        return None
    if note.assumed and guesses.shows_everything(task, name):
        return why_other_kind(task, name, built, note.retention) if built else "Streams has added rows of another kind"
    if guesses.was_opened(task, name) or not (stated and built) or stated.in_memory:
        return None
    is_lazy_upgrade = stated.shape == built.shape and built.envelope in stated.envelopes[1:]
    return None if is_lazy_upgrade else why_other_kind(task, name, stated, store.layout.retention.known)


def _unconfirmed(store: SavedStore, context: DoctorContext) -> _Problem | None:
    if guesses.shows_everything(store.task, store.name):
        return None
    questions = open_questions(store.layout, has_records=bool(store.copy.samples))
    if not questions:
        return None
    reason = (
        f"Store {store.name} was restored with --assume-defaults, and nothing has confirmed the guess since. "
        f"Still open: {questions[0].text} If the guess is wrong, Streams fails to open the store, misses its rows, "
        "or replays the whole changelog."
    )
    fix = (
        "Answer the question in a layout file (streamctl discover --save starts one), and pass it as --layout. "
        f"To start on the guess all the same, pass --ignore {Check.UNCONFIRMED_GUESS}."
    )
    return Check.UNCONFIRMED_GUESS, Effect.UNSAFE, reason, fix


def _unused_changelog(task: SavedTask, store: SavedStore, context: DoctorContext) -> _Problem | None:
    changelog, topic = store.layout.changelog, changelog_topic(context.application_id, store.name)
    if changelog.value != UNLOGGED or changelog.settled or not (context.facts and topic in context.facts.topics):
        return None
    wipes = context.wipes(task)
    reason = (
        f"Store {store.name} may no longer have a changelog: {changelog.source}. If so, Streams keeps the rows, "
        f"and they are the only copy. If not, Streams {'wipes the task' if wipes else 'replays the topic over them'}."
    )
    fix = f'Say which in a --layout file: logged = false or logged = true, under [stores."{store.name}"].'
    return Check.CHANGELOG_UNUSED, Effect.UNSAFE, reason, fix
