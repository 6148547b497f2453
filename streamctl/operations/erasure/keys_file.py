"""Files with a key on each line."""

from pathlib import Path

from streamctl.errors import UsageError
from streamctl.textfile import read_text


def read_keys(path: Path) -> list[str]:
    """Spaces around a key may be part of it or a slip, so such a line gives the key both ways."""
    # Files that were joined have a byte order mark at the start of each part.
    lines = [line.removeprefix("\ufeff") for line in read_text(path, "keys file").split("\n")]
    keys = [key for line in lines if line.strip() for key in (line.strip(), line)]
    if not keys:
        raise UsageError(f"The keys file {path} holds no key.", "Write one key on each line.")
    return list(dict.fromkeys(keys))
