"""State that restore built with --assume-defaults. It shows nothing but the guess until Streams has used it."""

from streamctl.state.openings import was_opened_by_streams
from streamctl.stores.local import TaskCopy


def is_guessed(task: TaskCopy, store: str) -> bool:
    note = task.note(store)
    return note is not None and note.assumed


def shows_kind(task: TaskCopy, store: str) -> bool:
    """Streams cannot open a database with the column families of another kind.

    The kinds that have only the default family differ in their rows alone, so Streams must have written some.
    """
    if not is_guessed(task, store):
        return True
    return was_opened(task, store) and (len(task.stores[store].families) > 1 or shows_everything(task, store))


def shows_everything(task: TaskCopy, store: str) -> bool:
    """Retention and the like show only in what Streams writes: it opens segments of a wrong size with no error."""
    note = task.note(store)
    if note is None or not note.assumed:
        return True
    saved = task.saved_offsets(store, note.topic)
    return was_opened(task, store) and bool(saved) and not note.describes(saved)


def was_opened(task: TaskCopy, store: str) -> bool:
    """By Streams."""
    return any(was_opened_by_streams(path) for _, path in task.stores[store].directory.databases)
