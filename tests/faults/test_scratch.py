"""A scratch directory that is full, or cannot be written."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.harness.cli import command_line
from tests.harness.logs import Workspace

pytestmark = pytest.mark.slow

LOGS = "--from-log-dir {logs} --layout {layout} --jobs 1"
READERS = [
    "inspect-store --state-dir {state} --store s",
    "checkpoint show --state-dir {state}",
    "checkpoint migrate --state-dir {state} --kafka-version 3.9 --dry-run",
    "doctor --state-dir {state} --kafka-version 4.4 --processing-guarantee at_least_once",
    "discover --like {state}",
    "verify --state-dir {state} --checksums",
    f"tombstones {LOGS} --state-dir {{state}} --key k",
    f"restore {LOGS} --state-dir {{state}}",
]
SORTERS = [
    f"verify {LOGS} --state-dir {{state}}",
    f"inspect-store {LOGS} --store s --count",
    f"compaction {LOGS}",
    f"tombstones {LOGS}",
]
NO_MORE_FILES = "cat /dev/zero > filler; touch $(seq 64)"
EACH_LINE = """
import sys
from streamctl.cli.main import run
from streamctl.workers import pool
from tests.harness.cli import capturing
pool.divide_memory = lambda *_: (1, 256 << 10)  # So that a small log has to be sorted on disk.
for line in sys.argv[1:]:
    with capturing() as (out, _):
        run(line.split())
    print(out.getvalue().replace("\\n", ""))
"""


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("scratch"))
    workspace.declare("s")
    workspace.write("s", [(os.urandom(500).hex(), "v" if n % 2 else None) for n in range(1_500)])
    workspace.restore()
    (workspace.home / "scratch").mkdir()
    return workspace


def errors_on_small_mount(space, preparation, lines):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("needs user namespaces, to mount a file system")
    scratch = space.home / "scratch"
    filled = [f"{line.format(**vars(space))} --scratch-dir {scratch} -o json" for line in lines]
    command = shlex.join([sys.executable, "-c", EACH_LINE, *filled])
    script = (
        f"mount -t tmpfs -o size=64k,nr_inodes=64 none {scratch} && cd {scratch} && ({preparation}; true) && {command}"
    )
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=True,
    )
    return dict(zip(lines, (json.loads(each).get("error") for each in done.stdout.splitlines()), strict=True))


def assert_names_the_scratch_directory(errors, space, cause):
    message = f"Cannot write temporary files in the scratch directory {space.home / 'scratch'}: {cause}."
    found = {line: error and (error["exit_code"], error["message"]) for line, error in errors.items()}
    assert found == dict.fromkeys(errors, (1, message))
    assert all("--scratch-dir" in error["hint"] for error in errors.values())


@pytest.mark.parametrize(
    ("preparation", "cause"),
    [
        (NO_MORE_FILES, "No space left on device"),
        (f"{NO_MORE_FILES}; rm 1 2", "No space left on device"),
        ('mount -o remount,ro "$PWD"', "Read-only file system"),
    ],
    ids=["full", "full after two files", "read-only"],
)
def test_sound_state_is_not_blamed_for_a_scratch_directory_that_takes_nothing(space, preparation, cause):
    assert_names_the_scratch_directory(errors_on_small_mount(space, preparation, READERS), space, cause)


def test_reading_state_takes_no_bytes_of_the_scratch_directory(space):
    assert errors_on_small_mount(space, "cat /dev/zero > filler", READERS) == dict.fromkeys(READERS)


@pytest.mark.usefixtures("fold_path")
def test_a_scratch_directory_that_fills_during_a_sort_is_named(space):
    errors = errors_on_small_mount(space, "true", SORTERS)

    assert_names_the_scratch_directory(errors, space, "No space left on device")


def test_a_full_disk_under_the_output_is_not_put_down_to_the_scratch_directory(space):
    line = command_line("inspect-store", store="s", from_log_dir=space.logs, layout=space.layout, output="jsonl")

    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, check=False)

    assert (done.returncode, done.stderr.splitlines()[0]) == (
        1,
        "error: Cannot write the output: No space left on device.",
    )
