"""What an edit is asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from streamctl.operations.repair.values import RepairRequest
from streamctl.serdes.builtin import Serde


class EditAction(StrEnum):
    PUT = "put"
    DELETE = "delete"
    REVERT = "revert"


@dataclass(frozen=True)
class Typed:
    """A key or a value as someone has typed it, with the format that turns it into bytes."""

    text: str
    serde: Serde

    def __repr__(self) -> str:
        """The same in every run, since a rerun is known by it."""
        return f"Typed({self.text!r}, {self.serde.name})"


@dataclass(frozen=True)
class KeyEdit:
    """One key, or one window or session of a key. Bytes are written as they are."""

    key: bytes | Typed
    action: EditAction
    value: bytes | Typed | None = None
    window_start: int | None = None
    session_start: int | None = None
    session_end: int | None = None
    partition: int | None = None
    timestamp: int | None = None
    headers: tuple[tuple[str, bytes | None], ...] | None = None
    """This and the timestamp are by default those of the record that is replaced."""
    until_offset: int | None = None
    """A revert goes back to the key's last record up to this offset, and by default to its previous value."""

    def __str__(self) -> str:
        return repr(self.key.text) if isinstance(self.key, Typed) else f"0x{self.key.hex()}"


@dataclass(frozen=True, kw_only=True)
class EditRequest(RepairRequest):
    store: str
    edits: Sequence[KeyEdit]
    file: Path | None = None
    """Where the edits were read from. The undo file of an unfinished edit may take the place of that edit."""
