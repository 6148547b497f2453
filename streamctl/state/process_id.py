"""The id by which Streams' assignor knows an instance, and orders it among the others."""

import json
import os
from pathlib import Path
from uuid import UUID, uuid4

from streamctl.state import files
from streamctl.textfile import LARGEST_FILE, read_at_most

_LOW_BITS = 96


def process_file(application_dir: Path) -> Path:
    return application_dir / "kafka-streams-process-metadata"


def has_process_file(application_dir: Path) -> bool:
    return os.path.lexists(process_file(application_dir))


def read_process_id(application_dir: Path) -> UUID | None:
    """None if no id can be read, in which case Streams makes one at random."""
    try:
        return UUID(json.loads(read_at_most(process_file(application_dir), LARGEST_FILE))["processId"])
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def rank_of(process_id: UUID) -> int:
    return process_id.int >> _LOW_BITS


def ensure_process_id(application_dir: Path, rank: int) -> UUID | None:
    """Needs the application's lock. A file that is there stays, whatever it holds."""
    if not has_process_file(application_dir):
        document = {"processId": str(_ranked_id(rank))}
        files.write_atomically(process_file(application_dir), json.dumps(document, separators=(",", ":")))
    return read_process_id(application_dir)


def _ranked_id(rank: int) -> UUID:
    """Java compares the upper halves first, as signed numbers, so the rank must stay below 2**31.

    The rest is random: Streams takes two instances with one id for one, as it would an old and a new shard 0.
    """
    return UUID(int=rank << _LOW_BITS | uuid4().int % (1 << _LOW_BITS))
