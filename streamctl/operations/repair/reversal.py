"""What a rename or a clone leaves in its backup for the rollback. These structs are a part of that format."""

import secrets
from typing import Any

from msgspec import Struct

from streamctl.registry.subjects import Subject


class StorePlace(Struct, frozen=True):
    name: str
    subtopology: int | None
    """None where it is not known, and stays what it is."""


class Reversal(Struct, frozen=True):
    """What a rollback needs, beyond the saved records, to take back a rename or a clone. It is kept in the backup."""

    id: str
    created: tuple[str, ...] = ()
    """The topics that did not exist."""
    overwritten: tuple[str, ...] = ()
    """The topics that got another topic's records and settings."""
    stores: tuple[tuple[StorePlace, StorePlace], ...] = ()
    """Where each store was, and where it went."""
    subjects: tuple[Subject, ...] = ()
    """Those that were overwritten, as they were."""
    clone_commits: tuple[tuple[str, int, int], ...] | None = None
    """Only of a clone: the input offsets that it was given, each with its topic and partition."""


def new_reversal(**parts: Any) -> Reversal:
    return Reversal(secrets.token_hex(8), **parts)
