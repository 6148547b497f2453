"""Temporary files of the commands that only read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamctl.errors import NoSpaceError, StreamctlError, lack_of_space
from streamctl.state.directory import OWN_DIRECTORY


@contextmanager
def scratch_directory(parent: Path | None) -> Iterator[Path]:
    """A temporary directory. Nothing else is written while it lasts, so a lack of space is put down to `parent`."""
    made = None
    try:
        with tempfile.TemporaryDirectory(prefix="streamctl-", dir=parent) as made:
            yield Path(made)
    except (OSError, NoSpaceError) as error:
        is_staging = parent is not None and OWN_DIRECTORY in parent.parts
        cause = lack_of_space(error) or (None if made else getattr(error, "strerror", None))
        if is_staging or not cause:
            raise
        raise (NoSpaceError if lack_of_space(error) else StreamctlError)(
            f"Cannot write temporary files in the scratch directory {parent or tempfile.tempdir or '/tmp'}: {cause}.",
            "Name a writable directory that has free space with `--scratch-dir DIR`.",
        ) from error
