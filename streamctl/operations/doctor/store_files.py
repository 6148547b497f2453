"""The first thing that Streams does with a task: it opens every store."""

from collections.abc import Iterator

from streamctl.application.questions import open_questions
from streamctl.errors import UnsupportedError
from streamctl.formats.kinds import FORMATS
from streamctl.model.layout import UNLOGGED
from streamctl.model.names import changelog_topic
from streamctl.operations.doctor.context import DoctorContext
from streamctl.operations.doctor.findings import Check, Effect, Finding, Problem
from streamctl.settings.next_start import STORE_FORMAT
from streamctl.state.directory import CHECKPOINT
from streamctl.state.failures import TornManifestError
from streamctl.state.tuning import next_table_formats
from streamctl.stores import health
from streamctl.stores.local import LocalStore, LocalTask
from streamctl.stores.resumption import why_other_kind


def check_store_files(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    if (damage := task.checkpoint_damage) and not context.is_running:
        yield Finding(Check.OFFSET_MALFORMED, Effect.FAIL, damage.message, context.fixes.restore(), task.id)
    if damage := task.notes_damage:
        reason = (
            f"{damage.message} Without these notes, doctor cannot tell whether `streamctl restore` built all of the "
            "task's stores, from this cluster and without guessing."
        )
        yield Finding(Check.NOTES_DAMAGED, Effect.RISK, reason, context.fixes.restore(), task.id)
    for store in task.current_stores:
        for check in (_damage, _format, _unclean_close):
            yield from (Finding(*problem, task.id, store.name) for problem in check(store, context))


def _damage(store: LocalStore, context: DoctorContext) -> Iterator[Problem]:
    damage, path = store.damage, store.damaged_path
    if isinstance(damage, UnsupportedError):
        hint = "doctor cannot predict the start of this store's task. To check the other tasks, name them with --task."
        raise UnsupportedError(damage.message, hint)
    if damage and path and not path.is_dir():
        is_read = context.runtime.version.is_from(*((4, 3) if path.name.startswith(CHECKPOINT) else (3, 2)))
        effect = Effect.FAIL if is_read else Effect.WARNING
        yield Check.OFFSET_MALFORMED, effect, damage.message, context.fixes.restore()
    elif damage:
        # Given a directory without its CURRENT, or a torn MANIFEST, RocksDB may well open an emptier database.
        opens = path and (not (path / "CURRENT").exists() or isinstance(damage, TornManifestError))
        yield Check.STORE_DAMAGED, Effect.UNSAFE if opens else Effect.FAIL, damage.message, context.fixes.restore()
    elif not context.is_running and (reason := health.why_incomplete(store)):
        yield Check.STORE_DAMAGED, Effect.RISK, f"Store {store.name} lacks rows: {reason}.", context.fixes.restore()


def _format(store: LocalStore, context: DoctorContext) -> Iterator[Problem]:
    version = context.runtime.version
    next_formats = [
        each for _, path in store.directory.databases if context.is_running for each in next_table_formats(path)
    ]
    if kind := health.kind_unknown_to(store, version):
        reason = f"Store {store.name} is of kind {kind}, which Kafka {version} cannot open."
        fix = f"In a layout file, give the kind that the store has on Kafka {version}. Then run: "
        yield Check.STORE_FORMAT, Effect.FAIL, reason, fix + context.fixes.restore()
    elif store.stored and not version.keeps_offsets_in_stores:
        reason = (
            f"Store {store.name} keeps its offsets inside RocksDB, as Kafka 4.3 and later do. Kafka {version} cannot "
            "open such a store."
        )
        yield Check.STORE_FORMAT, Effect.FAIL, reason, context.fixes.migrate()
    elif health.unreadable_databases(store, version) or not all(map(version.reads, next_formats)):
        reason = f"The RocksDB files of store {store.name} are too new for Kafka {version}."
        yield Check.STORE_FORMAT, Effect.FAIL, reason, context.fixes.migrate()
    elif store.has_more_levels_than(store.layout.levels.known):
        reason = f"Store {store.name} has more RocksDB levels than the application's config setter allows."
        yield Check.STORE_FORMAT, Effect.FAIL, reason, context.fixes.restore()
    elif store.store_format and store.store_format.needs_4_3 and context.settings.stores_headers is False:
        reason = (
            f"Store {store.name} keeps record headers. With {context.settings.describe(STORE_FORMAT)}, Streams fails "
            "to open the store, unless the code asks for a store with headers."
        )
        fix = f"Set {STORE_FORMAT}=HEADERS. If the code asks for headers, run doctor with -X {STORE_FORMAT}=HEADERS."
        yield Check.STORE_FORMAT, Effect.UNSAFE, reason, fix


def _unclean_close(store: LocalStore, context: DoctorContext) -> Iterator[Problem]:
    if context.is_running or store.damage:
        return
    runtime = context.runtime
    if runtime.exactly_once and store.is_open:
        yield _left_open(store, context)
    elif runtime.exactly_once and health.was_left_unclean(store):
        reason = (
            f"Store {store.name} has rows that were written after {CHECKPOINT}, as happens in a crash. Streams will "
            "treat the store as cleanly closed, though it may hold aborted writes. State that was copied without its "
            "file times looks the same."
        )
        yield Check.UNCLEAN_CLOSE, Effect.RISK, reason, context.fixes.restore()
    elif lagging := health.lagging_segments(store):
        reason = (
            f"Segment {lagging[0].name} was not flushed as far as the store's newest segment. Streams resumes from the "
            "offset of the newest segment, so the rows that the older segment lost will not be replayed."
        )
        yield Check.SEGMENTS_DISAGREE, Effect.RISK, reason, context.fixes.restore()


def _left_open(store: LocalStore, context: DoctorContext) -> Problem:
    if context.wipes(store.task, store.layout, is_open=True):
        effect, consequence = Effect.WIPE, "Under exactly-once, Streams wipes the task and restores it."
    elif store.task.id.is_global:
        effect, consequence = Effect.FAIL, "For a global store under exactly-once, that makes every start fail."
    else:
        effect = Effect.UNSAFE
        consequence = "With transactional stores, Streams may try for ever to open the store, and never wipe the task."
    reason = f"Store {store.name} was not closed cleanly. {consequence}"
    return Check.UNCLEAN_CLOSE, effect, reason, context.fixes.restore()


def check_guesses(task: LocalTask, context: DoctorContext) -> Iterator[Finding]:
    for store in task.current_stores:
        if (
            problem := _wrong_kind(store, context)
            or _unconfirmed(store, context)
            or _unused_changelog(task, store, context)
        ):
            yield Finding(*problem, task.id, store.name)


def _wrong_kind(store: LocalStore, context: DoctorContext) -> Problem | None:
    if cause := _why_built_wrongly(store):
        reason = (
            f"Store {store.name} was restored wrongly: {cause}. Streams will fail to open the store, or will not find "
            "its rows."
        )
        fix = f"Give the store's kind and retention in a --layout file, and run: {context.fixes.restore()}"
        return Check.STORE_FORMAT, Effect.UNSAFE, reason, fix
    return None


def _why_built_wrongly(store: LocalStore) -> str | None:
    """Only of a store that streamctl restored. What Streams built is of the right kind, whatever a layout file says."""
    built, note, stated = store.store_format, store.note, FORMATS.get(store.layout.kind.known or "")
    if note is None or store.damage or not store.samples:
        return None
    if note.assumed and health.shows_everything(store):
        return why_other_kind(store, built, note.retention) if built else "Streams has added rows of another kind"
    if health.was_opened(store) or not (stated and built) or stated.in_memory:
        return None
    is_lazy_upgrade = stated.shape == built.shape and built.envelope in stated.envelopes[1:]
    return None if is_lazy_upgrade else why_other_kind(store, stated, store.layout.retention.known)


def _unconfirmed(store: LocalStore, context: DoctorContext) -> Problem | None:
    if health.shows_everything(store):
        return None
    questions = open_questions(store.layout, has_records=bool(store.samples))
    if not questions:
        return None
    reason = (
        f"Store {store.name} was restored with --assume-defaults, and nothing has confirmed the guess since. This "
        f"question is still open: {questions[0].text} If the guess is wrong, Streams fails to open the store, does not "
        "find its rows, or replays the whole changelog."
    )
    fix = (
        "Answer the question in a layout file, and pass the file as --layout. `streamctl discover --save FILE` writes "
        f"one to start from. To accept the guess, run doctor with --ignore {Check.UNCONFIRMED_GUESS}."
    )
    return Check.UNCONFIRMED_GUESS, Effect.UNSAFE, reason, fix


def _unused_changelog(task: LocalTask, store: LocalStore, context: DoctorContext) -> Problem | None:
    changelog, topic = store.layout.changelog, changelog_topic(context.application_id, store.name)
    if changelog.value != UNLOGGED or changelog.settled or not (context.facts and topic in context.facts.topics):
        return None
    otherwise = "wipes the task" if context.wipes(task, store.layout) else "replays the changelog over the rows"
    reason = (
        f"Store {store.name} may no longer have a changelog: {changelog.source}. If logging is off, Streams keeps the "
        f"store's rows, and they are the only copy. If logging is on, Streams {otherwise}."
    )
    fix = (
        f'In a --layout file, write logged = false or logged = true under [stores."{store.name}"], and run doctor '
        "again."
    )
    return Check.CHANGELOG_UNUSED, Effect.UNSAFE, reason, fix
