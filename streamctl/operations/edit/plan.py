"""Works out an edit. The changelog is the truth, so the old values are read there and not on a disk."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from streamctl.application.discovery import discover_layout
from streamctl.cluster.cluster import Cluster
from streamctl.errors import NotFoundError, UndecidedError, UsageError
from streamctl.formats.base import StoreFormat
from streamctl.formats.binary import MalformedError
from streamctl.log.encoding import encode_batch
from streamctl.model.names import changelog_topic
from streamctl.model.query import Entry
from streamctl.model.topics import Span, TopicInfo, TopicPartition, payload_size
from streamctl.model.units import counted, show_size
from streamctl.operations.edit.changes import Changes
from streamctl.operations.edit.encoding import has_schema, key_frames, possible_keys
from streamctl.operations.edit.rows_file import undo_rows
from streamctl.operations.edit.search import one_record_for_each_schema, search
from streamctl.operations.edit.spacings import stored_spacings
from streamctl.operations.edit.target import editable_format, keeps_duplicates, key_tail
from streamctl.operations.edit.values import EditAction, EditRequest, KeyEdit, Typed
from streamctl.operations.repair.draft import Draft
from streamctl.operations.repair.sources import Edits, KeyChange
from streamctl.operations.repair.values import RepairPlan, Undo, Write, WriteMethod
from streamctl.serdes.builtin import Serde
from streamctl.serdes.catalog import Frame
from streamctl.textfile import LARGEST_FILE

_UNDO_FILE = "undo.jsonl"
_LIMITS = (
    "An edit emits nothing: output topics, joins and downstream stores keep what they were sent.",
    "The key's next update passes the edited value on as the old value. A downstream aggregate of this table then "
    "subtracts a value that it never added, so edit that aggregate too.",
)


def plan_edit(cluster: Cluster, request: EditRequest) -> RepairPlan:
    draft = Draft(cluster, "edit", request, (request.store, tuple(request.edits)))
    if resumed := draft.resumed(may_supersede=_may_supersede(draft, request)):
        return resumed
    draft.read_tasks(watch=False)
    (store,) = discover_layout(draft.evidence, cluster, [request.store]).stores
    topic, counts = changelog_topic(draft.application_id, store.name), cluster.topics()
    store_format = editable_format(store, draft.application_id, set(counts))
    bounds = draft.watch([TopicPartition(topic, number) for number in range(counts[topic])])
    spans = [Span(partition, each.start, each.stable) for partition, each in bounds.items()]
    try:
        changes = _changes(cluster, request, store_format, spans, draft.warnings)
    except MalformedError as error:
        raise UndecidedError(
            f"Topic {topic} does not fit store {store.name} as a {store_format.shape} store: {error}.",
            "Check the store's kind with `streamctl discover`, and give the right `kind` in a --layout file.",
        ) from error
    _require_small_enough(changes, topic, cluster.describe([topic])[topic])
    writes = tuple(
        Write(topic, number, WriteMethod.APPEND, Edits(store_format.kind, tuple(some)), store.name, len(some), 0)
        for number, some in sorted(changes.items())
    )
    summary = f"of {counted(sum(map(len, changes.values())), 'key')} in store {store.name}"
    undo = _undo(draft, request, store_format, changes) if changes else None
    return draft.finish(summary, writes=writes, undo=undo, limits=_LIMITS)


def _may_supersede(draft: Draft, request: EditRequest) -> bool:
    """A revert that was planned anew would revert what its first try has written."""
    undo = draft.unfinished.undo if draft.unfinished else None
    is_undo = bool(undo and request.file and request.file.resolve() == Path(undo.directory, _UNDO_FILE).resolve())
    return is_undo or (draft.is_rerun and all(each.action is not EditAction.REVERT for each in request.edits))


def _changes(
    cluster: Cluster, request: EditRequest, store_format: StoreFormat, spans: Sequence[Span], warnings: list[str]
) -> dict[int, list[KeyChange]]:
    @cache
    def one_for_each_schema() -> list[Entry]:
        return [store_format.logged_entries(each)[0] for each in one_record_for_each_schema(cluster, spans)]

    @cache
    def frames_of(serde: Serde) -> list[Frame]:
        return key_frames(serde, one_for_each_schema()) if has_schema(serde) else []

    def keys_of(edit: KeyEdit) -> tuple[list[bytes], list[Frame]]:
        tail = key_tail(edit, request.store, store_format)
        if not isinstance(edit.key, Typed):
            return [edit.key + tail], []
        frames = frames_of(edit.key.serde)
        keys = dict.fromkeys([*possible_keys(edit.key, frames), *(() if frames else spacings.get(edit.key, ()))])
        return [key + tail for key in keys], frames

    spacings = stored_spacings(cluster, spans, store_format, request.edits)
    meant = [(edit, *keys_of(edit)) for edit in request.edits]
    wanted = {key: edit.until_offset for edit, keys, _ in meant for key in keys}
    found = {span.partition.partition: search(cluster, span, store_format, wanted) for span in spans}
    planner = Changes(request.store, store_format, found)
    if any(each.details.get("sequence") for each in planner.stored):
        raise keeps_duplicates(request.store)
    changes: dict[int, dict[bytes, KeyChange]] = defaultdict(dict)
    for edit, (number, change) in _placed(planner, meant, warnings, forgives_absence=request.file is not None):
        if changes[number].setdefault(change.key, change) != change:
            raise UsageError(f"Key {edit} is to be changed in two different ways.", "Keep one of its rows.")
    warnings += planner.warnings
    return {number: list(some.values()) for number, some in changes.items()}


def _placed(
    planner: Changes,
    meant: Sequence[tuple[KeyEdit, list[bytes], list[Frame]]],
    warnings: list[str],
    *,
    forgives_absence: bool,
) -> Iterator[tuple[KeyEdit, tuple[int, KeyChange]]]:
    """Among the many deletes of a file, one of a key that is absent is no mistake."""
    absent = []
    for edit, keys, frames in meant:
        try:
            if placed := planner.of(edit, keys, frames):
                yield edit, placed
        except NotFoundError:
            if not (forgives_absence and edit.action is EditAction.DELETE):
                raise
            absent.append(edit)
    if absent:
        warnings.append(f"The changelog has no record of {counted(len(absent), 'key')} to delete, such as {absent[0]}.")


def _require_small_enough(changes: Mapping[int, list[KeyChange]], topic: str, info: TopicInfo) -> None:
    if (largest := info.number("max.message.bytes")) is None:
        return
    records = (each.new.record(each.key) for some in changes.values() for each in some)
    for record in records:
        size = payload_size([record])
        if size > largest // 2 and len(encode_batch([record], (0, 0), 0, compress=True)) > largest:
            raise UsageError(
                f"A record of {show_size(size)} is too large for topic {topic}, whose max.message.bytes is {largest}."
            )


def _undo(
    draft: Draft, request: EditRequest, store_format: StoreFormat, changes: Mapping[int, list[KeyChange]]
) -> Undo:
    directory, clues = draft.backup_dir(), request.clues
    paths = [("--like", clues.like), ("--topology", clues.topology), ("--layout", clues.layout)]
    paths += [("--state-dir", path.parent) for path in draft.directories]
    evidence = [word for flag, path in paths if path for word in (flag, str(path.absolute()))]
    arguments = ("edit", "--application-id", draft.application_id, "--store", request.store, *evidence)
    rows = undo_rows(store_format, ((number, each) for number, some in changes.items() for each in some))
    if len(rows) > LARGEST_FILE:
        raise UsageError(
            f"The old records take {show_size(len(rows))} in {_UNDO_FILE}, and `edit` reads files of up to "
            f"{show_size(LARGEST_FILE)}, so this edit could not be undone.",
            "Edit fewer keys at a time.",
        )
    return Undo(str(directory), (*arguments, "--from-file", str(directory / _UNDO_FILE)), {_UNDO_FILE: rows})
