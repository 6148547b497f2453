"""Lays out the sample that ships with the package."""

import shutil
import tempfile
from importlib import resources
from pathlib import Path

from streamctl.errors import UsageError


def unpack_demo(directory: Path | None) -> Path:
    """Returns a directory with `logs`, which a real broker wrote, `layout.toml`, and two versions of the topology."""
    if directory is None:
        directory = Path(tempfile.mkdtemp(prefix="streamctl-demo-"))
    elif directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError(f"{directory} is not an empty directory.", "Choose another, or leave --dir out.")
    with resources.as_file(resources.files("streamctl") / "demo_data") as sample:
        shutil.copytree(sample, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return directory
