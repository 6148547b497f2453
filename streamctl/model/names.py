"""Names of applications, stores and topics."""

import difflib
import re
from collections.abc import Collection, Iterable

from streamctl.errors import UsageError

_LEGAL = re.compile(r"[A-Za-z0-9._-]{1,249}")


def is_legal_name(name: str) -> bool:
    """Kafka's rule for topic names. Streams applies it to the others, and it keeps paths from climbing out."""
    return _LEGAL.fullmatch(name) is not None and name not in (".", "..")


def checked_name(name: str, what: str) -> str:
    if not is_legal_name(name):
        raise UsageError(
            f"{name!r} is not a valid {what}.", "Use up to 249 letters, digits, dots, dashes and underscores."
        )
    return name


def changelog_topic(application_id: str, store: str) -> str:
    return f"{application_id}-{store}-changelog"


def store_of_changelog(application_id: str, topic: str) -> str | None:
    match = re.fullmatch(rf"{re.escape(application_id)}-(.+)-changelog", topic)
    return match[1] if match else None


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def listed_tasks(tasks: Collection[object]) -> str:
    return f"task{'s' * (len(tasks) > 1)} {listed(tasks)}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint for a name that was not found."""
    names = sorted(set(known))
    if close := difflib.get_close_matches(name, names, n=1, cutoff=0.7):
        return f"Did you mean {close[0]}?"
    return f"Found instead: {listed(names)}." if names else "Check the name."
