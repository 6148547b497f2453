"""Marks in the metadata of commits, by which a rerun on any machine knows a reset that did not finish.

A finished reset commits once more, without them.
"""

import base64
import hashlib
import re
from typing import NamedTuple

from streamctl.model.topics import Commit
from streamctl.operations.reset.values import ResetRequest

_MARK = re.compile(rb"streamctl:1:([0-9a-f]+):([0-9]*)")


class Mark(NamedTuple):
    token: str
    previous: int | None
    """The commit before the reset."""

    def metadata(self) -> str:
        """Streams expects base64, and ignores what starts with a version byte that it does not know."""
        previous = "" if self.previous is None else self.previous
        return base64.b64encode(f"streamctl:1:{self.token}:{previous}".encode()).decode()


def read_mark(commit: Commit) -> Mark | None:
    try:
        match = _MARK.fullmatch(base64.b64decode(commit.metadata, validate=True))
    except ValueError:
        return None
    return Mark(match[1].decode(), int(match[2]) if match[2] else None) if match else None


def token_of(request: ResetRequest) -> str:
    """Of the target alone: a rerun may add a flag to get past what stopped it."""
    return hashlib.sha256(repr(request.target).encode()).hexdigest()[:16]
