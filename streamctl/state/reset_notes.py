"""What streamctl remembers of the resets of an application's directory."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from streamctl.state.directory import OWN_DIRECTORY
from streamctl.state.records import read_record, write_record

_VERSION = 1


@dataclass(frozen=True)
class ResetNotes:
    """Cleared state can no longer tell whose a topic is, and a rerun must judge as the first run did."""

    stores: list[str] = field(default_factory=list)
    topics_read: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    """Those for which --once has cleared."""


def read_reset_notes(application_dir: Path) -> ResetNotes:
    def parse(document: dict[str, list[str]]) -> ResetNotes:
        return ResetNotes(*(list(document[name]) for name in ("stores", "topics_read", "tokens")))

    return read_record(_path(application_dir), _VERSION, parse) or ResetNotes()


def write_reset_notes(application_dir: Path, notes: ResetNotes) -> None:
    write_record(_path(application_dir), _VERSION, asdict(notes))


def _path(application_dir: Path) -> Path:
    return application_dir / OWN_DIRECTORY / "reset.json"
